"""From the turns of one conversation to demos."""

import datetime
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo, Step
from self_demos.memory.files import MAX_DEPTH, check_depth
from self_demos.memory.traces.context import add_context, is_correction
from self_demos.memory.traces.messages import convert_messages
from self_demos.memory.traces.pruning import DataFlow, group_steps, prune_executions
from self_demos.memory.traces.redaction import Redactor
from self_demos.memory.traces.results import ResultTrimmer
from self_demos.memory.traces.turns import Execution, Turn, split_turns
from self_demos.tools.calls import Call
from self_demos.tools.coercion import coerce_tool_call
from self_demos.tools.definition import ToolLike
from self_demos.tools.toolset import Toolset

MAX_ANSWER_CHARS = 300
MAX_TURN_CALLS = 100
MAX_DEMO_CHARS = 8_000
"""As JSON. A longer demo would crowd out the conversation in a small model's prompt."""

# Such as "kim@example.com", "from:kim" or "open,closed", but not a date or a word.
_ADDRESS_OR_OPERATOR = re.compile(r"\w@\w|[a-z]{2}[:,=]\w")


class SkipReason(StrEnum):
    """Why a record or a turn gave no demo."""

    UNREADABLE = "unreadable"
    FILTERED = "filtered out"
    NO_CONVERSATION = "no conversation"
    NO_CALLS = "no tool calls"
    FAILED = "calls failed"
    OUTDATED = "calls do not fit the tools"
    CORRECTED = "corrected by the user"
    GUESSED = "found nothing with a made-up value"
    TOO_LONG = "too long"
    DUPLICATE = "duplicate"


def extract_demos(
    messages: Iterable[Any], *, tools: Iterable[ToolLike] | None = None, date: datetime.date | None = None
) -> list[Demo | None]:
    """Return a pruned, trimmed and redacted demo for each user turn, or None for a turn that gives none.

    Args:
        messages: Messages of LangChain, OpenAI, Anthropic or OpenTelemetry, as objects or plain data.
        tools: If given, calls that do not fit them are left out.
        date: The day of the conversation.

    Raises:
        UsageError: An item of `messages` is not a message.
    """
    toolset = None if tools is None else Toolset(tools)
    outcomes = convert_turns(split_turns(convert_messages(messages)), toolset, date)
    return [outcome if isinstance(outcome, Demo) else None for outcome in outcomes]


def extract_last_demo(messages: Iterable[Any], date: datetime.date | None) -> Demo:
    """Return the demo of the last turn that gives one, or raise `UsageError` with the reasons."""
    outcomes = list(convert_turns(split_turns(convert_messages(messages)), None, date))
    if demos := [outcome for outcome in outcomes if isinstance(outcome, Demo)]:
        return demos[-1]
    reasons = ", ".join(dict.fromkeys(map(str, outcomes))) or "no user message"
    raise UsageError(f"The messages give no demo ({reasons}). Pass a user message and a successful call.")


def convert_turns(
    turns: Sequence[Turn], toolset: Toolset | None, date: datetime.date | None
) -> Iterator[Demo | SkipReason]:
    """Yield, for each of a conversation's turns, its demo or the reason that it has none.

    Raises:
        UsageError: A call or a result is nested too deeply.
    """
    try:
        check_depth([[e.call, e.result] for turn in turns for e in turn.executions])
    except RecursionError:
        raise UsageError(f"a call or a result is nested more than {MAX_DEPTH} deep") from None
    turns = _redact_turns(turns)
    usable_turns: list[Turn] = []
    for turn, following in zip(turns, [*turns[1:], None], strict=False):
        usable = replace(turn, executions=_select_usable(turn.executions[:MAX_TURN_CALLS], toolset))
        if not turn.executions or not turn.query:
            yield SkipReason.NO_CALLS if turn.query else SkipReason.NO_CONVERSATION
        elif len(turn.executions) > MAX_TURN_CALLS:
            yield SkipReason.TOO_LONG
        elif following and is_correction(following, turn):
            yield SkipReason.CORRECTED
        else:
            yield _find_gap(turn, usable.executions) or _build_demo(turn, usable, usable_turns, date)
        usable_turns.append(usable)


def _redact_turns(turns: Sequence[Turn]) -> list[Turn]:
    """Redact before trimming, which could cut a secret so that its format is no longer recognised."""
    parts = [[t.query, t.answer, [[e.call["args"], e.result] for e in t.executions]] for t in turns]
    redact = Redactor(parts).redact
    return [
        Turn(
            redact(turn.query),
            [
                replace(e, call=Call(name=e.name, args=redact(e.call["args"])), result=redact(e.result))
                for e in turn.executions
            ],
            redact(turn.answer),
        )
        for turn in turns
    ]


def _select_usable(executions: Iterable[Execution], toolset: Toolset | None) -> list[Execution]:
    """Return the calls that succeeded and fit `toolset`, after giving each what its definition knows."""
    usable = []
    for execution in executions:
        if toolset is not None:
            call = coerce_tool_call(execution.call, toolset)
            if toolset.validate_call(call):
                continue
            definition = toolset[call["name"]]
            execution.call = Call(name=definition.name, args=call["args"])
            if definition.read_only or definition.needs_approval:
                execution.is_read_only = definition.read_only
        if not execution.has_failed:
            usable.append(execution)
    return usable


def _find_gap(turn: Turn, usable: Sequence[Execution]) -> SkipReason | None:
    """Return a reason if the turn without its unusable calls would teach a model to guess or stop early."""
    removed = [execution for execution in turn.executions if execution not in usable]
    outdated = [execution for execution in removed if not execution.has_failed]
    flow = DataFlow(turn.query, usable)
    for execution in outdated:
        supplied = flow.find_supplied_values(execution, usable)
        if supplied.difference(*(flow.find_supplied_values(other, usable) for other in usable)):
            return SkipReason.OUTDATED
    last = turn.executions[-1]
    is_only_preparation = all(
        e.is_lookup and e.name != last.name and e.reply_index < last.reply_index for e in usable
    )
    if is_only_preparation:
        return SkipReason.OUTDATED if outdated else SkipReason.FAILED
    return None


def _build_demo(
    turn: Turn, usable: Turn, earlier_turns: Sequence[Turn], date: datetime.date | None
) -> Demo | SkipReason:
    # If the last call is not shown, the answer would report something that the demo lacks.
    answer = _shorten_answer(turn.answer) if turn.executions[-1] in usable.executions else ""
    executions = prune_executions(turn.query, usable.executions, turn.answer)
    query, executions = add_context(turn.query, executions, earlier_turns)
    flow = DataFlow(query, executions)
    if _has_stopped_on_guess(flow):
        return SkipReason.GUESSED
    steps = [
        Step(
            calls=[execution.call for execution in step],
            results=[_trim_result(e, flow, answer) for e in step] if any(e.has_result for e in step) else [],
        )
        for step in group_steps(query, executions)
    ]
    content = [query, answer, [[step.calls, step.results] for step in steps]]
    if len(json.dumps(content, ensure_ascii=False, default=str)) > MAX_DEMO_CHARS:
        return SkipReason.TOO_LONG
    return Demo(query=query, steps=steps, answer=answer, source="imported", date=date)


def _has_stopped_on_guess(flow: DataFlow) -> bool:
    """Return whether a turn changed nothing, after a search for a made-up value found nothing."""
    return all(execution.is_lookup for execution in flow.executions) and any(
        _ADDRESS_OR_OPERATOR.search(value)
        for execution in flow.executions
        if execution.has_result and execution.is_empty
        for value in execution.values - flow.find_grounded_values(execution)
    )


def _trim_result(execution: Execution, flow: DataFlow, answer: str) -> Any:
    later = [other for other in flow.executions if other.reply_index > execution.reply_index]
    return ResultTrimmer(
        call=execution.call,
        used_values=sorted(flow.find_supplied_values(execution, later)),
        whole_values=execution.result_index.values,
        later_calls=[other.call for other in later],
        query=flow.query,
        answer=answer.casefold(),
    ).trim(execution.result)


def _shorten_answer(answer: str) -> str:
    """Cut a long answer at the end of a sentence or a line, since a model imitates a broken one."""
    if len(answer) <= MAX_ANSWER_CHARS:
        return answer
    ends = [match.end() for match in re.finditer(r"(?<!\d)[.!?](?=\s)|[。।\n]", answer[:MAX_ANSWER_CHARS])]
    return answer[: ends[-1]].rstrip() if ends else f"{answer[: MAX_ANSWER_CHARS - 1]}…"
