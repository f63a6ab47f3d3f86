"""Decide whether an episode solved its case or damaged the sandbox, and classify its error."""

from collections.abc import Sequence
from typing import NamedTuple

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.episodes.environment import Episode, Sandbox
from self_demos.evaluation.episodes.recording import Execution
from self_demos.evaluation.scoring import count_equal_calls, remove_defaults
from self_demos.tools import Toolset
from self_demos.tools.calls import Call
from self_demos.tools.coercion import coerce_tool_call


class EpisodeScore(NamedTuple):
    solved: bool
    damaged: bool
    needs_action: bool
    error: str
    """The error category, or "" if solved."""


class EpisodeScorer:
    """Scores one episode in `sandbox`.

    Raises:
        UsageError: The sandbox has no `check`, and the label of `case` is absent or invalid for its tools.
    """

    def __init__(self, case: Case, sandbox: Sandbox) -> None:
        self._case, self._sandbox, self._toolset = case, sandbox, Toolset(sandbox.tools)
        if isinstance(case.label, str) or not (case.is_labelled or sandbox.check):
            raise UsageError(
                f"Case {case.id!r} cannot be scored. Give its `calls` ([] if no write is expected), "
                "or return a Sandbox with a check."
            )
        label = [coerce_tool_call(call, self._toolset) for call in case.label]
        errors = [error for call in label for error in self._toolset.validate_call(call)]
        if errors and not sandbox.check:
            raise UsageError(f"The label of case {case.id!r} is invalid. {errors[0].rstrip('.')}.")
        self._expected_writes = list(filter(self._is_write, label))

    def score_episode(self, executions: Sequence[Execution], answer: str) -> EpisodeScore:
        """Score the episode. The sandbox must still be open.

        Raises:
            UsageError: The sandbox's `check` or `has_changed` raised an exception.
        """
        calls = [execution.call for execution in executions]
        writes = [e.call for e in executions if self._is_write(e.call) and not e.has_failed]
        difference = self._compare_writes(writes)
        check, has_changed = self._sandbox.check, self._sandbox.has_changed
        try:
            solved = bool(check(Episode(calls, writes, answer))) if check else not difference
            damaged = not solved and bool(has_changed() if has_changed else writes)
        except Exception as error:
            raise UsageError(
                f"The sandbox failed to check case {self._case.id!r}: {type(error).__name__}: {error}"
            ) from error
        # A check may require an answer, so with one, only an empty label means that nothing is to be done.
        required_calls = self._case.label if check else self._expected_writes
        needs_action = bool(required_calls) or not self._case.is_labelled
        category = "no call" if not calls else (self._case.is_labelled and difference) or "failed check"
        return EpisodeScore(solved, damaged, needs_action, "" if solved else category)

    def _is_write(self, call: Call) -> bool:
        return call["name"] not in self._toolset or not self._toolset[call["name"]].read_only

    def _compare_writes(self, writes: list[Call]) -> str:
        """Return how `writes` differ from the expected ones, ignoring their order, or "" if they do not."""
        expected, actual = (list(map(self._normalize_call, c)) for c in (self._expected_writes, writes))
        match_count = count_equal_calls(expected, actual)
        if match_count == len(expected):
            return "extra write" if len(actual) > match_count else ""
        if match_count == len(actual):
            return "missing write" if actual else "no write"
        return "wrong write"

    def _normalize_call(self, call: Call) -> Call:
        """Return `call` with coerced arguments, and without those that equal their default."""
        if call["name"] not in self._toolset:
            return call
        tool = self._toolset[call["name"]]
        arguments = coerce_tool_call(call, self._toolset)["args"]
        return Call(name=tool.name, args=remove_defaults(arguments, tool.parameters))
