import pytest

from self_demos.core.errors import UsageError
from self_demos.evaluation import Case, Gate, Outcome
from self_demos.evaluation.outcomes import EpisodeRecord

CASES = [Case(id=name, group=name, query=f"Query {name}", label=[]) for name in "abcd"]


def make_run(right, cases="abcd", **fields):
    fields = {"model": "small", "method": "default", "calling": "native"} | fields
    return [
        Outcome(
            case=name, group=name, exact=name in right, error="" if name in right else "no call", **fields
        )
        for name in cases
    ]


def make_episodes(right, damaged="", idle=""):
    records = {name: EpisodeRecord(needs_action=name not in idle, damaged=name in damaged) for name in "abcd"}
    return [outcome.model_copy(update={"episode": records[outcome.case]}) for outcome in make_run(right)]


@pytest.mark.parametrize(("minimum", "passed"), [(75, True), (75.01, False)])
def test_minimum_is_inclusive(minimum, passed):
    assert Gate(fail_under=minimum).check_outcomes(make_run("abc"), CASES).passed == passed


def test_minimum_applies_to_each_method():
    result = Gate(fail_under=50).check_outcomes(make_run("abc") + make_run("a", method="few-shot"), CASES)
    assert result.failures == ["few-shot got 1 of 4 right (25.0%), under 50%."]


def test_idle_episodes_do_not_count_toward_the_minimum():
    result = Gate(fail_under=50).check_outcomes(make_episodes("abc", idle="abc"), CASES)
    assert "0 of 1 right" in result.failures[0]


def test_fixed_cases_do_not_offset_a_regression():
    result = Gate(baseline=make_run("ab")).check_outcomes(make_run("bcd"), CASES)
    assert not result.passed
    assert [regression.case.id for regression in result.regressions] == ["a"]
    assert "2 fixed, 1 regressed.\ndefault: a regressed (no call): 'Query a'" in str(result)


@pytest.mark.parametrize(
    ("right", "tolerance", "passed"), [("bc", 0, True), ("b", 25, True), ("b", 24, False)]
)
def test_tolerance_compares_totals(right, tolerance, passed):
    result = Gate(baseline=make_run("ab"), tolerance=tolerance).check_outcomes(make_run(right), CASES)
    assert (result.passed, len(result.regressions)) == (passed, 1)


@pytest.mark.parametrize("tolerance", [None, 10])
def test_new_damage_fails(tolerance):
    gate = Gate(baseline=make_episodes("a", damaged="b"), tolerance=tolerance)
    assert gate.check_outcomes(make_episodes("a", damaged="b"), CASES).passed
    assert not gate.check_outcomes(make_episodes("a", damaged="bc"), CASES).passed


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([], "No case has an outcome"),
        (make_run("abc", "abc"), "completed 3 of 4"),
        (make_run("abc", "abc") + make_run("", "d", failure="Timeout"), "failed to run on 1 of 4"),
        (make_run("abcd", method="paper"), "no case in the baseline"),
    ],
)
def test_unmeasured_run_never_passes(outcomes, message):
    [failure] = Gate(baseline=make_run("a"), tolerance=100).check_outcomes(outcomes, CASES).failures
    assert message in failure


def test_added_and_removed_cases_are_not_compared():
    result = Gate(baseline=make_run("abz", "abz")).check_outcomes(make_run("ab"), CASES)
    assert result.passed
    assert "2 of 4 cases are in the baseline" in result.notes[0]


def test_baseline_of_another_model_is_used_unless_it_is_ambiguous():
    large, huge = make_run("ab", model="large"), make_run("", model="huge")
    assert not Gate(baseline=large).check_outcomes(make_run("a"), CASES).passed
    assert Gate(baseline=large + make_run("a")).check_outcomes(make_run("a"), CASES).passed
    with pytest.raises(UsageError, match="large and huge"):
        Gate(baseline=large + huge).check_outcomes(make_run("a"), CASES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fail_under": 0.8}, "such as 80"),
        ({"fail_under": float("nan")}, "such as 80"),
        ({"tolerance": 5}, "Pass a baseline"),
        ({"baseline": make_run("a"), "tolerance": -1}, "from 0 to 100"),
        ({"baseline": []}, "has no outcomes"),
    ],
)
def test_invalid_conditions_are_rejected(arguments, message):
    with pytest.raises(UsageError, match=message):
        Gate(**arguments)
