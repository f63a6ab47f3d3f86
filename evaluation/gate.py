"""Decide whether an evaluation passes a build: by a minimum score, and by comparison with a baseline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.outcomes import Outcome
from self_demos.evaluation.reporting.tables import group_outcomes

MAX_LISTED_CASES = 20

type OutcomePair = tuple[Outcome, Outcome]
"""The outcome of one case in the baseline, and in the run."""


class Regression(NamedTuple):
    """A case that was right in the baseline and is now wrong, or an episode that now does damage."""

    run: str
    case: Case
    before: Outcome
    after: Outcome

    def __str__(self) -> str:
        error = f"{self.after.error}, damaged" if self.after.is_damaged else self.after.error
        return f"{self.run}: {self.case.id} regressed ({error}): {self.case.query!r:.100}"


@dataclass(frozen=True)
class GateResult:
    failures: list[str]
    """Why the gate failed. It is empty if the gate passed."""
    regressions: list[Regression]
    notes: list[str]
    """How each run compares with the baseline."""

    @property
    def passed(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        lines = [*self.notes, *map(str, self.regressions[:MAX_LISTED_CASES])]
        if (unlisted_count := len(self.regressions) - MAX_LISTED_CASES) > 0:
            lines.append(f"{unlisted_count} more cases regressed.")
        verdicts = [f"Gate failed: {failure}" for failure in self.failures] or ["Gate passed."]
        return "\n".join([*lines, *verdicts])


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The conditions that every run of an evaluation must meet. A run is one method with one model.

    A run always fails if it lacks the outcome of a case, or if a case failed to run.

    Args:
        fail_under: The lowest passing accuracy, in percent. Episodes that need no action do not count.
        baseline: The outcomes of an earlier evaluation. A single regression from them fails.
        tolerance: Compare totals with the baseline instead, for a model whose answers vary between runs:
            accuracy may fall, and damage may rise, by this many percentage points.

    Raises:
        UsageError: An argument is out of range, or `tolerance` has no `baseline`.
    """

    fail_under: float | None = None
    baseline: Sequence[Outcome] | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        # A fraction such as 0.8 would let almost every run pass.
        if self.fail_under is not None and not (self.fail_under == 0 or 1 < self.fail_under <= 100):
            raise UsageError(f"fail_under is a percentage above 1, such as 80, not {self.fail_under:g}.")
        if self.tolerance is not None and not 0 <= self.tolerance <= 100:
            raise UsageError(f"tolerance is in percentage points, from 0 to 100, not {self.tolerance:g}.")
        if self.tolerance is not None and self.baseline is None:
            raise UsageError("tolerance applies to a comparison. Pass a baseline too.")
        if self.baseline is not None and not self.baseline:
            raise UsageError("The baseline has no outcomes. Save some with --out, or `out=` in Python.")

    def check_outcomes(self, outcomes: Iterable[Outcome], cases: Iterable[Case]) -> GateResult:
        """Apply the conditions to `outcomes`, which must cover `cases`. Those of other cases are ignored."""
        cases_by_id = {case.id: case for case in cases}
        runs = group_outcomes(outcome for outcome in outcomes if outcome.case in cases_by_id)
        result = GateResult([] if runs else ["No case has an outcome."], [], [])
        for name, run in runs.items():
            if problem := _find_incomplete_cases(run, len(cases_by_id)):
                result.failures.append(f"{name} {problem}")
                continue
            failures = [*self._check_accuracy(run)]
            if self.baseline is not None:
                pairs = _pair_with_baseline(run, self.baseline)
                regressions = [
                    Regression(name, cases_by_id[after.case], before, after)
                    for before, after in pairs
                    if before.exact > after.exact or before.is_damaged < after.is_damaged
                ]
                fixed_count = sum(before.exact < after.exact for before, after in pairs)
                result.regressions.extend(regressions)
                result.notes.append(
                    f"{name}: {len(pairs)} of {len(run)} cases are in the baseline. "
                    f"{fixed_count} fixed, {len(regressions)} regressed."
                )
                failures += self._check_pairs(pairs, len(regressions))
            result.failures.extend(f"{name} {failure}" for failure in failures)
        return result

    def _check_accuracy(self, run: list[Outcome]) -> Iterator[str]:
        # An agent that does nothing solves the episodes that need no action.
        scored = [outcome for outcome in run if not outcome.episode or outcome.episode.needs_action] or run
        correct_count = sum(outcome.exact for outcome in scored)
        if self.fail_under is not None and 100 * correct_count < self.fail_under * len(scored):
            accuracy = 100 * correct_count / len(scored)
            yield f"got {correct_count} of {len(scored)} right ({accuracy:.1f}%), under {self.fail_under:g}%."

    def _check_pairs(self, pairs: list[OutcomePair], regression_count: int) -> Iterator[str]:
        if not pairs:
            yield "has no case in the baseline. Save a baseline of this method and these cases with --out."
        elif self.tolerance is None:
            if regression_count:
                yield f"regressed on {regression_count} of {len(pairs)} cases."
        else:
            changes = {
                "lost {:.1f} points of accuracy": sum(old.exact - new.exact for old, new in pairs),
                "gained {:.1f} points of damage": sum(new.is_damaged - old.is_damaged for old, new in pairs),
            }
            for message, case_count in changes.items():
                if 100 * case_count > self.tolerance * len(pairs):
                    points = 100 * case_count / len(pairs)
                    yield f"{message.format(points)}, and the tolerance is {self.tolerance:g}."


def _find_incomplete_cases(run: list[Outcome], case_count: int) -> str:
    """Return why `run` does not measure all `case_count` cases, or "" if it does."""
    if len(run) < case_count:
        return f"completed {len(run)} of {case_count} cases. Run it to the end."
    if failed := [outcome for outcome in run if outcome.failure]:
        return f"failed to run on {len(failed)} of {case_count} cases, first on {failed[0].case}."
    return ""


def _pair_with_baseline(run: list[Outcome], baseline: Sequence[Outcome]) -> list[OutcomePair]:
    """Return the baseline's and the run's outcome of each case that both measured with the same method.

    The baseline's model may be another one, so that a change of model can be gated.

    Raises:
        UsageError: The baseline has several models, and none is that of the run.
    """
    first = run[0]
    outcomes_by_model = defaultdict(list)
    for outcome in baseline:
        is_comparable = (outcome.method, outcome.calling) == (first.method, first.calling)
        if is_comparable and bool(outcome.episode) == bool(first.episode) and not outcome.failure:
            outcomes_by_model[outcome.model].append(outcome)
    if first.model not in outcomes_by_model and len(outcomes_by_model) > 1:
        raise UsageError(
            f"The baseline has {first.method} with {' and '.join(outcomes_by_model)}, "
            f"but not with {first.model}. Pass a baseline of one model."
        )
    earlier = outcomes_by_model.get(first.model) or next(iter(outcomes_by_model.values()), [])
    # A default id is a row's position, which an inserted row changes. Older files have no digests.
    by_identity = {(outcome.case, outcome.digest): outcome for outcome in earlier}
    by_digest = {outcome.digest: outcome for outcome in earlier if outcome.digest}
    by_id = {outcome.case: outcome for outcome in earlier}

    def find_earlier(outcome: Outcome) -> Outcome | None:
        if not (by_digest and outcome.digest):
            return by_id.get(outcome.case)
        return by_identity.get((outcome.case, outcome.digest)) or by_digest.get(outcome.digest)

    return [(before, after) for after in run if (before := find_earlier(after))]
