"""Reading the final answer to a math problem."""

import pytest

from self_demos.demos.tasks.math import MathTask


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\boxed{3}, no: \boxed{\{1, \frac{1}{2}\}}.", r"\{1, \frac{1}{2}\}"),
        ("She pays $1,250.50.", "1250.50"),
        ("It falls to -4 degrees", "-4"),
        (r"So 10-4 is \boxed{6", "6"),
    ],
)
def test_final_answer_is_extracted(text, answer):
    assert MathTask().read(text) == answer
