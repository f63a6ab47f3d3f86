"""Reducing a turn's calls to those that led to its outcome, and grouping them into steps."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import cache

from self_demos.core.hashing import compute_digest
from self_demos.memory.traces.turns import Execution
from self_demos.memory.traces.values import DATE, MIN_EMBEDDED_CHARS, contains_value, list_values

MIN_RETRY_SIMILARITY = 0.6
"""Of the arguments of a rejected call and of its correction."""
MAX_COMPARED_CHARS = 200

_PAGE_PARAMETER = re.compile("page|offset|cursor|skip|start_?(at|index)", re.I)
_PROGRAM_PARAMETERS = {"command", "cmd", "code", "script", "sql"}


class DataFlow:
    """Which arguments of a turn come from its query, and which from which result."""

    def __init__(self, query: str, executions: Sequence[Execution]) -> None:
        self.query = query.casefold()
        self.executions = executions
        self.find_grounded_values = cache(self._find_grounded_values)

    def find_stated_values(self, execution: Execution) -> set[str]:
        """Return the arguments that the query states."""
        return {value for value in execution.values if contains_value(self.query, value)}

    def find_supplied_values(self, supplier: Execution, consumers: Iterable[Execution]) -> set[str]:
        """Return the arguments of later `consumers` that `supplier` returned without being given them."""
        return {
            value
            for consumer in consumers
            if consumer.reply_index > supplier.reply_index
            for value in consumer.values - supplier.values
            if value in supplier.result_index
            # "2" in "order 2 of them" is not the id 2.
            and (len(value) < 3 or not contains_value(self.query, value))
        }

    def _find_grounded_values(self, execution: Execution) -> set[str]:
        """Return the arguments that are not constants."""
        supplied = (self.find_supplied_values(supplier, [execution]) for supplier in self.executions)
        return self.find_stated_values(execution).union(*supplied)


def prune_executions(query: str, executions: Sequence[Execution], answer: str) -> list[Execution]:
    """Return `executions` without repeated calls, dead ends, and calls that a later one corrected."""
    unique: dict[str, Execution] = {}
    for execution in executions:
        unique.setdefault(compute_digest(execution.call, execution.result), execution)
    flow = DataFlow(query, list(unique.values()))
    kept: list[Execution] = []
    for execution in reversed(flow.executions):  # A lookup that only a dead end used is one too.
        later = [other for other in kept if other.reply_index > execution.reply_index]
        if not (later and execution.has_result) or _is_needed(execution, later, flow, answer.casefold()):
            kept.insert(0, execution)
    return kept


def group_steps(query: str, executions: Sequence[Execution]) -> list[list[Execution]]:
    """Group calls by reply, and merge consecutive replies whose calls to one tool are independent.

    A small model that is shown such calls one by one stops after the first.
    """
    flow = DataFlow(query, executions)
    replies: dict[int, list[Execution]] = {}
    for execution in executions:
        replies.setdefault(execution.reply_index, []).append(execution)
    steps: list[list[Execution]] = []
    for reply in replies.values():
        if steps and all(_are_independent(first, second, flow) for first in steps[-1] for second in reply):
            steps[-1] += reply
        else:
            steps.append(reply)
    return steps


def _are_independent(first: Execution, second: Execution, flow: DataFlow) -> bool:
    return (
        first.name == second.name
        and first.call != second.call
        and not _PROGRAM_PARAMETERS & first.call["args"].keys()  # Each may need the last one's effects.
        and not _is_next_page(first, second)
        and not flow.find_supplied_values(first, [second]) - first.values
    )


def _is_needed(execution: Execution, later: Sequence[Execution], flow: DataFlow, answer: str) -> bool:
    retries = [other for other in later if other.name == execution.name]
    rivals = [retry for retry in retries if not _are_siblings(execution, retry, flow)]
    if not execution.is_lookup and not any(retry.is_lookup for retry in retries):
        return not any(_is_correction(execution, retry) for retry in rivals)
    # What a retry returned as well is no reason to keep the first attempt.
    supplied = flow.find_supplied_values(execution, [other for other in later if other not in rivals])
    if any(all(value not in retry.result_index for retry in rivals) for value in supplied):
        return True
    if retries:
        return not any(_is_replacement(execution, retry, later, flow) for retry in rivals)
    return _informs_outcome(execution, later, flow, answer)


def _are_siblings(first: Execution, second: Execution, flow: DataFlow) -> bool:
    """Return whether two calls of one tool do different parts of the work, so that neither is a retry."""
    first_values, second_values = flow.find_grounded_values(first), flow.find_grounded_values(second)
    return bool(first_values - second_values and second_values - first_values) or _is_next_page(first, second)


def _is_next_page(first: Execution, second: Execution) -> bool:
    before, after = first.call["args"], second.call["args"]
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return bool(changed) and all(_PAGE_PARAMETER.search(n) and "size" not in n.lower() for n in changed)


def _is_correction(attempt: Execution, retry: Execution) -> bool:
    """Return whether a nearly equal call got another kind of reply, which marks an error in any language."""
    if not attempt.status_text or _PROGRAM_PARAMETERS & attempt.call["args"].keys():
        return False
    before, after = (" ".join(list_values(e.call["args"]))[:MAX_COMPARED_CHARS] for e in (attempt, retry))
    return (
        _get_template(attempt) != _get_template(retry)
        and SequenceMatcher(None, before, after).ratio() >= MIN_RETRY_SIMILARITY
        and retry.has_result
    )


def _get_template(execution: Execution) -> str:
    """Return a result's status text without the parts that vary with the call."""
    text = execution.status_text.casefold()
    for value in sorted(execution.values, key=len, reverse=True):
        text = text.replace(value, "")
    return " ".join(word for word in text.split() if not re.search(r"\d", word))


def _is_replacement(lookup: Execution, retry: Execution, later: Sequence[Execution], flow: DataFlow) -> bool:
    """Return whether `retry` was made because `lookup` was of no use, and not to look up something else."""
    return (
        lookup.is_empty
        or type(lookup.result) is not type(retry.result)
        or lookup.call == retry.call
        or lookup.call["args"].keys() != retry.call["args"].keys()
        or bool(flow.find_supplied_values(retry, later))
    )


def _informs_outcome(lookup: Execution, later: Sequence[Execution], flow: DataFlow, answer: str) -> bool:
    """Return whether a lookup mattered although no later argument is a value of its result."""
    actions = [execution for execution in later if not execution.is_lookup]
    action_values = {value for action in actions for value in action.values}
    # It checked a condition on the record that an action then changed.
    if flow.find_grounded_values(lookup) & action_values:
        return True
    # An action's time, such as a free slot, was derived from it.
    derived = action_values.difference(*map(flow.find_grounded_values, actions))
    if any(map(DATE.match, derived)) and any(map(DATE.match, lookup.values | lookup.result_index.values)):
        return True
    is_own_request = flow.find_stated_values(lookup).difference(*(execution.values for execution in later))
    if lookup.is_empty:  # It may be the reason that nothing was done.
        return bool(is_own_request) and not actions
    # It was the last lookup before an action whose input, such as a summary, the model composed.
    if derived and len(actions) == len(later):
        return True
    is_embedded = any(
        len(field) >= MIN_EMBEDDED_CHARS and contains_value(value, field) and field not in flow.query
        for field in lookup.result_index.values
        for value in action_values
    )
    return bool(is_own_request) or is_embedded or lookup.result_index.is_quoted_in(answer)
