"""Classify the role of demos in a wrong answer, which the paper did with human judges."""

import json
from collections.abc import Iterable, Sequence

from self_demos.evaluation.case import Case
from self_demos.evaluation.trial import Reply
from self_demos.memory.demo import Demo
from self_demos.tools import Toolset
from self_demos.tools.calls import Call


def classify_demos(case: Case, demos: Sequence[Demo]) -> str:
    """Return "irrelevant", "incorrect" or "correct", or "" for a math problem or no `demos`.

    Demos are irrelevant if none calls a labelled tool, and incorrect if such a call fails schema validation.
    """
    if not demos or isinstance(case.label, str):
        return ""
    expected_names = {call["name"] for call in case.label}
    relevant_calls = [call for demo in demos for call in demo.calls if call["name"] in expected_names]
    if not relevant_calls:
        return "irrelevant"
    return "incorrect" if any(map(Toolset(case.tools).validate_call, relevant_calls)) else "correct"


def has_copied_value(case: Case, reply: Reply) -> bool:
    """Return whether an argument of `reply` is in a demo or seed, but not in the query, tools or label."""
    demo_values = _collect_values(call for demo in [*case.seeds, *reply.demos] for call in demo.calls)
    grounding_text = json.dumps([case.query, case.tools, case.label], ensure_ascii=False).lower()
    return any(value not in grounding_text for value in _collect_values(reply.calls) & demo_values)


def _collect_values(calls: Iterable[Call]) -> set[str]:
    values = (value for call in calls for value in call["args"].values())
    return {str(value).lower() for value in values if type(value) in (str, int, float)}
