import random

import pytest

from self_demos.evaluation import Case, score
from self_demos.evaluation.reporting.intervals import compute_paired_interval
from self_demos.tools.syntax import parse_calls

PARAMETERS = {"properties": {"city": {}, "unit": {}, "box": {}, "xs": {}, "x": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in "fgh"]


def make_case(label, rules="calls"):
    return Case(id="c", group="g", query="q", label=label, rules=rules, tools=TOOLS)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('[f(a=1, b="x"), g()]', (True, 1, True, "")),
        ('[g(), f(b="x", a=1.0)]', (True, 1, False, "")),
        ('[f(a=1, b="x"), g(), g()]', (False, 0.5, True, "extra call")),
        ("[g()]", (False, 0.5, False, "missing call")),
        ("[h()]", (False, 0, False, "wrong function")),
        ("[z()]", (False, 0, False, "unknown function")),
        ("[f(a=1), g()]", (False, 0.5, False, "wrong parameters")),
        ('[f(a=1, b="X"), g()]', (False, 0.5, True, "wrong value")),
        ('[f(a=true, b="x"), g()]', (False, 0.5, False, "wrong value")),
        ('[f(a="1", b="x"), g()]', (False, 0.5, False, "wrong value")),
        ("I cannot.", (False, 0, False, "no call")),
    ],
)
def test_call_scoring(reply, expected):
    assert score(make_case(parse_calls('[f(a=1, b="x"), g()]')), parse_calls(reply)) == expected


@pytest.mark.parametrize(
    ("label", "reply", "expected"),
    [
        ('[f(city=["New York, NY"], unit=["", "km"])]', '[f(city="new york ny")]', True),
        ('[f(city=["Oslo"], unit=["km"])]', '[f(city="Oslo")]', False),
        ('[f(city=["Oslo"])]', '[f(city="Oslo", unit="km")]', False),
        ('[f(box=[{"w": [1], "h": ["", 2]}])]', '[f(box={"w": 1})]', True),
        ("[f(xs=[[1, 2]])]", "[f(xs=[2, 1])]", False),
        ("[f(x=[1, 2]), f(x=[1])]", "[f(x=1), f(x=2)]", True),
        ("[f(x=[1])]", "[f(x=1.0)]", False),
        ("", "No tool fits.", True),
        ("", "[f()]", False),
    ],
)
def test_bfcl_accepted_values(label, reply, expected):
    assert score(make_case(parse_calls(label), "bfcl"), parse_calls(reply)).exact is expected


@pytest.mark.parametrize(
    ("rules", "label", "answer", "exact", "loose"),
    [
        ("gsm8k", "18", r"\$18.00", True, True),
        ("gsm8k", "18", "180", False, True),
        ("math", "18", "180", False, False),
        ("math", r"\frac{1}{2}", "0.5", True, True),
        ("math", "2", "", False, False),
    ],
)
def test_answer_scoring(rules, label, answer, exact, loose):
    result = score(make_case(label, rules), answer)
    assert (result.exact, result.loose) == (exact, loose)


@pytest.mark.parametrize("group_count", [6, 40])
def test_interval_coverage_with_correlated_groups(group_count):
    generator, covered_count = random.Random(0), 0
    for _ in range(1000):
        effects = [generator.choice([-1, 1]) for _ in range(group_count)]
        differences = [effect * (generator.random() < 0.5) for effect in effects for _ in range(5)]
        lower, upper = compute_paired_interval(differences, [str(i // 5) for i in range(len(differences))])
        covered_count += lower <= 0 <= upper
    assert 930 <= covered_count <= 990


def test_interval_has_minimum_width():
    assert compute_paired_interval([0] * 10, list("abcdefghij")) == pytest.approx((-0.163, 0.163), abs=0.001)


@pytest.mark.parametrize(
    ("label", "reply", "is_exact"),
    [
        ("[f(a=1)]", "[f(a=1, days=1, note=None)]", True),
        ("[f(a=1, days=1)]", "[f(a=1)]", True),
        ('[f(a=1, rows=[{"n": 2}])]', '[f(a=1, rows=[{"n": 2, "unit": "kg"}])]', True),
        ("[f(a=1)]", "[f(a=1, days=2)]", False),
        ("[f(a=1)]", "[f(a=1, days=True)]", False),
        ("[f(a=1)]", "[f()]", False),
    ],
)
def test_optional_argument_at_its_default_counts_as_omitted(label, reply, is_exact):
    rows = {"anyOf": [{"items": {"properties": {"unit": {"default": "kg"}}}}, {"type": "null"}]}
    properties = {"a": {"default": 1}, "days": {"default": 1}, "note": {"default": None}, "rows": rows}
    tool = {"function": {"name": "f", "parameters": {"properties": properties, "required": ["a"]}}}
    case = make_case(parse_calls(label)).model_copy(update={"tools": [tool]})
    assert score(case, parse_calls(reply)).exact == is_exact
