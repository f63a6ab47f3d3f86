"""Score a reply against a label, and classify its error."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from self_demos.evaluation.case import Case
from self_demos.tools.calls import Call

BFCL_IGNORED_CHARACTERS = " ,./-_*^"
LOOSE_IGNORED_CHARACTERS = " /,"


class Score(NamedTuple):
    exact: bool
    partial: float
    """1 if exact, 0.5 if the reply contains at least one labelled call, else 0."""
    loose: bool
    """The authors' rule: each labelled call, or the labelled number, is a substring of the reply."""
    error: str
    """The error category, or "" if exact."""


def score(case: Case, reply: Sequence[Call] | str) -> Score:
    """Score `reply`, which is calls or the final answer to a math problem, against `case.label`.

    Math answers must be scored on the main thread, because math-verify uses signals.
    """
    if isinstance(case.label, str):
        return _score_answer(case, case.label, str(reply))
    calls = [] if isinstance(reply, str) else list(reply)
    label, is_bfcl = case.label, case.rules == "bfcl"
    # The authors' rule compares text, so it gets the calls as they were written.
    is_loose = _is_loose_match(label, calls)
    if not is_bfcl:
        label, calls = ([_normalize_call(case, call) for call in side] for side in (label, calls))
    arguments_match = _is_bfcl_accepted if is_bfcl else _is_json_equal

    def is_match(expected: Call, actual: Call) -> bool:
        return expected["name"] == actual["name"] and arguments_match(expected["args"], actual["args"])

    eligible_calls = [call for call in calls if not is_bfcl or _satisfies_bfcl_schema(case, call)]
    match_count = _count_matches(label, eligible_calls, is_match)
    is_exact = match_count == len(label) == len(calls)
    is_loose = is_exact if is_bfcl else is_loose
    if is_exact:
        return Score(True, 1.0, is_loose, "")
    return Score(False, 0.5 if match_count else 0.0, is_loose, _classify_error(case, label, calls))


def count_equal_calls(expected: list[Call], actual: list[Call]) -> int:
    """Return the number of calls that both lists contain, in any order and counting duplicates."""
    return _count_matches(expected, actual, _is_json_equal)


def remove_defaults(value: Any, schema: Any) -> Any:
    """Return `value` without the optional properties, at any depth, that equal their default in `schema`."""
    if not isinstance(schema, dict):
        return value
    for variant in schema.get("anyOf", []):
        value = remove_defaults(value, variant)
    if isinstance(value, list):
        return [remove_defaults(item, schema.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    defaults = {
        name: subschema["default"]
        for name, subschema in properties.items()
        if isinstance(subschema, dict) and "default" in subschema and name not in schema.get("required", [])
    }
    return {
        name: remove_defaults(item, properties.get(name))
        for name, item in value.items()
        if name not in defaults or not _is_json_equal(defaults[name], item)
    }


def _get_parameters(case: Case, call: Call) -> dict[str, Any]:
    functions = (tool["function"] for tool in case.tools)
    return next((spec.get("parameters", {}) for spec in functions if spec["name"] == call["name"]), {})


def _normalize_call(case: Case, call: Call) -> Call:
    arguments = remove_defaults(call["args"], _get_parameters(case, call))
    return Call(name=call["name"], args=_fold_strings(arguments) if case.rules == "caseless" else arguments)


def _score_answer(case: Case, label: str, answer: str) -> Score:
    from math_verify import parse, verify

    is_exact = bool(answer) and bool(verify(parse(f"\\boxed{{{label}}}"), parse(f"\\boxed{{{answer}}}")))
    is_loose = is_exact or (case.rules == "gsm8k" and label in re.sub(r"[^\d.-]", "", answer))
    error = "" if is_exact else "wrong answer" if answer else "no answer"
    return Score(is_exact, float(is_exact), is_loose, error)


def _count_matches(label: list[Call], calls: list[Call], is_match: Callable[[Call, Call], bool]) -> int:
    """Return the size of a maximum bipartite matching between `label` and `calls`.

    A greedy matching would be too small where the accepted values of two labelled calls overlap.
    """
    assignments: dict[int, Call] = {}

    def find_augmenting_path(expected: Call, visited: set[int]) -> bool:
        for index, call in enumerate(calls):
            if index not in visited and is_match(expected, call):
                visited.add(index)
                if index not in assignments or find_augmenting_path(assignments[index], visited):
                    assignments[index] = expected
                    return True
        return False

    return sum(find_augmenting_path(expected, set()) for expected in label)


def _is_json_equal(expected: Any, actual: Any) -> bool:
    """Compare as JSON values: 1 equals 1.0, but neither equals true or "1"."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(
            _is_json_equal(expected[key], actual[key]) for key in expected
        )
    if isinstance(expected, list) and isinstance(actual, list | tuple):
        return len(expected) == len(actual) and all(map(_is_json_equal, expected, actual, strict=True))
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def _fold_strings(value: Any) -> Any:
    """Return `value` with each string in lower case and without whitespace. Keys are unchanged."""
    match value:
        case str():
            return "".join(value.casefold().split())
        case dict():
            return {key: _fold_strings(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_fold_strings, value))
    return value


def _is_bfcl_accepted(expected: Any, actual: Any) -> bool:
    """Compare by BFCL's rules: an object lists the accepted values of each key, and "" makes it optional."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        accepted = {key: values if isinstance(values, list) else [values] for key, values in expected.items()}
        return actual.keys() <= accepted.keys() and all(
            any(_is_bfcl_accepted(value, actual[key]) for value in values) if key in actual else "" in values
            for key, values in accepted.items()
        )
    if isinstance(expected, list) and isinstance(actual, list | tuple):
        return len(expected) == len(actual) and all(map(_is_bfcl_accepted, expected, actual, strict=True))
    if isinstance(expected, str) and isinstance(actual, str):
        ignored = BFCL_IGNORED_CHARACTERS
        return _normalize_text(expected, ignored) == _normalize_text(actual, ignored)
    return _is_json_equal(expected, actual)


def _satisfies_bfcl_schema(case: Case, call: Call) -> bool:
    """Apply BFCL's schema checks: required and declared parameters, and no float for an integer."""
    schema, arguments = _get_parameters(case, call), call["args"]
    types = {name: subschema.get("type") for name, subschema in schema.get("properties", {}).items()}
    return {*schema.get("required", [])} <= arguments.keys() <= types.keys() and not any(
        isinstance(value, float) and types[name] == "integer" for name, value in arguments.items()
    )


def _normalize_text(text: str, ignored_characters: str) -> str:
    return text.translate(str.maketrans('"', "'", ignored_characters)).lower()


def _is_loose_match(label: list[Call], calls: list[Call]) -> bool:
    def serialize_call(call: Call) -> str:
        arguments = "".join(f"{name}={value!r}" for name, value in call["args"].items())
        return _normalize_text(f"{call['name']}({arguments})", LOOSE_IGNORED_CHARACTERS)

    reply_text = "".join(map(serialize_call, calls))
    return all(serialize_call(expected) in reply_text for expected in label) if label else not calls


def _classify_error(case: Case, label: list[Call], calls: list[Call]) -> str:
    """Return the first error category that applies, from the coarsest to the finest.

    The categories are stored in outcome files, so they keep the word "function".
    """
    expected_names = Counter(call["name"] for call in label)
    actual_names = Counter(call["name"] for call in calls)
    if not calls:
        return "no call"
    if not actual_names.keys() <= {tool["function"]["name"] for tool in case.tools} | expected_names.keys():
        return "unknown function"
    if expected_names < actual_names:
        return "extra call"
    if actual_names < expected_names:
        return "missing call"
    if actual_names != expected_names:
        return "wrong function"

    def has_same_parameters(expected: Call, actual: Call) -> bool:
        arguments = expected["args"]
        required = {name for name in arguments if case.rules != "bfcl" or "" not in arguments[name]}
        return expected["name"] == actual["name"] and required <= actual["args"].keys() <= arguments.keys()

    parameters_match = _count_matches(label, calls, has_same_parameters) == len(label)
    return "wrong value" if parameters_match else "wrong parameters"
