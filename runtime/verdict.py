"""The rules for responses: what follows a model's reply, in the graph and in the middleware alike."""

import json
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call

from self_demos.core.markup import strip_reasoning
from self_demos.memory import Demo
from self_demos.models.finish_reasons import get_refusal, is_truncated
from self_demos.runtime.conversation import Conversation, Round
from self_demos.runtime.follow_ups import create_follow_up
from self_demos.runtime.grounding import GroundingCheck
from self_demos.runtime.history import list_calls
from self_demos.runtime.plan import FINISH_TOOL
from self_demos.runtime.prompt_log import attach_record, get_active_records, get_record
from self_demos.runtime.settings import Settings
from self_demos.tools import Toolset
from self_demos.tools.calls import Call
from self_demos.tools.results import NOT_RUN, create_error_result

StopReason = Literal[
    "answered", "tool_calls", "needs_approval", "invalid_calls", "empty", "cut", "refused", "limit"
]

SCHEMA_ADVICE = "Correct the call, or ask the user for what is missing."


class Verdict(NamedTuple):
    messages: list[AnyMessage]
    """To append to the thread: the reply, an error for each call that must not run, and any notice."""
    stop_reason: StopReason | None = None
    """None if the turn continues, with the calls that have no result yet or else with another request."""
    answer: str = ""
    follow_up: HumanMessage | None = None
    """To append after `messages`."""


def evaluate_reply(
    reply: AIMessage,
    conversation: Conversation,
    toolset: Toolset,
    settings: Settings,
    demos: Sequence[Demo],
    unchecked_tools: Collection[str] = (),
) -> Verdict:
    """Decide what follows `reply`, which is not yet part of `conversation`.

    Args:
        demos: This turn's demos, nearest first.
        unchecked_tools: Names outside `toolset` whose calls the caller handles.
    """
    calls, text = list_calls(reply), strip_reasoning(reply.text)
    if refusal := get_refusal(reply):
        return (
            Verdict([reply], "refused", refusal)
            if text and not calls
            else stop_turn("refused", refusal, reply)
        )
    if is_truncated(reply):  # Its calls may parse, and still lack their last arguments.
        notice = "The reply was truncated at the model's token limit, so nothing was run."
        return (
            Verdict([reply], "cut", text) if text.strip() and not calls else stop_turn("cut", notice, reply)
        )
    if calls:
        errors = _check_calls(reply, conversation, toolset, demos, unchecked_tools)
        return _evaluate_calls(reply, errors, conversation, toolset, settings)
    if not text.strip():
        return stop_turn("empty", "The model gave no answer. Please try again.", reply)
    if settings.max_repairs and (follow_up := create_follow_up(reply, conversation, toolset, demos)):
        return Verdict([reply], follow_up=follow_up)
    return Verdict([reply], "answered", text)


def stop_turn(reason: StopReason, notice: str, reply: AIMessage | None = None) -> Verdict:
    """End the turn with `notice` as its answer. None of the calls of `reply` runs."""
    if reply is None:
        return Verdict([AIMessage(notice)], reason, notice)
    if not (calls := list_calls(reply)) and not reply.text.strip():  # Providers reject an empty message.
        return Verdict([attach_record(AIMessage(notice), get_record(reply))], reason, notice)
    errors = [create_error_result(call, f"{NOT_RUN} {notice}") for call in calls]
    return Verdict([reply, *errors, AIMessage(notice)], reason, notice)


def _evaluate_calls(
    reply: AIMessage,
    errors: dict[str | None, str],
    conversation: Conversation,
    toolset: Toolset,
    settings: Settings,
) -> Verdict:
    runnable_calls = [call for call in reply.tool_calls if call["id"] not in errors]
    if not runnable_calls:
        repair_count = len(list(takewhile(_is_rejected, reversed(conversation.rounds))))
        if repair_count >= settings.max_repairs:
            return stop_turn(
                "invalid_calls",
                f"I could not make a valid call. {' '.join(errors.values())}".replace(
                    f" {SCHEMA_ADVICE}", ""
                ),
                reply,
            )
    elif any(call["name"] in toolset and toolset[call["name"]].tool is None for call in runnable_calls):
        return Verdict([_demote_failed_calls(reply, errors)], "tool_calls")
    elif sum(not _is_rejected(round_) for round_ in conversation.rounds) >= settings.max_rounds:
        notice = (
            f"I stopped after {settings.max_rounds} rounds of tool calls (max_rounds), without an answer."
        )
        return stop_turn("limit", notice, reply)
    failed_calls = (call for call in list_calls(reply) if call["id"] in errors)
    results = [create_error_result(call, f"{NOT_RUN} {errors[call['id']]}") for call in failed_calls]
    return Verdict([reply, *results])


def _check_calls(
    reply: AIMessage,
    conversation: Conversation,
    toolset: Toolset,
    demos: Sequence[Demo],
    unchecked_tools: Collection[str],
) -> dict[str | None, str]:
    """Return the error of each call that must not run, by call id."""
    records = get_active_records([*conversation.messages, reply])
    grounding = GroundingCheck(
        conversation, toolset, {value for r in records for value in r["invented_values"]}, demos
    )
    errors = {call["id"]: f"{call['error']} {SCHEMA_ADVICE}" for call in reply.invalid_tool_calls}
    for tool_call in reply.tool_calls:
        call = Call(name=tool_call["name"], args=tool_call["args"])
        if call["name"] == FINISH_TOOL.name and call["name"] not in toolset:
            errors[tool_call["id"]] = f"Call {FINISH_TOOL.name} alone, after the other calls have returned."
        elif call["name"] in toolset or call["name"] not in unchecked_tools:
            schema_errors = toolset.find_blocking_errors(call)
            if found := [*schema_errors, SCHEMA_ADVICE] if schema_errors else grounding.find_errors(call):
                errors[tool_call["id"]] = " ".join(f"{error.rstrip('.')}." for error in found)
    return errors


def _demote_failed_calls(reply: AIMessage, errors: dict[str | None, str]) -> AIMessage:
    """Move failed calls to `invalid_tool_calls`, for a caller who runs whatever the last message calls."""
    failed_calls = [
        invalid_tool_call(
            name=call["name"], args=json.dumps(call["args"]), id=call["id"], error=errors[call["id"]]
        )
        for call in reply.tool_calls
        if call["id"] in errors
    ]
    valid_calls = [call for call in reply.tool_calls if call["id"] not in errors]
    update = {"tool_calls": valid_calls, "invalid_tool_calls": [*failed_calls, *reply.invalid_tool_calls]}
    return reply.model_copy(update=update)


def _is_rejected(round_: Round) -> bool:
    """Return whether every call of a round failed its checks."""
    results = (round_.results.get(call["id"]) for call in list_calls(round_.reply))
    return all(result and result.text.startswith(f"Error: {NOT_RUN}") for result in results)


def get_direct_result(conversation: Conversation, toolset: Toolset) -> str | None:
    """Return the last result if the round that just ran called only `return_direct` tools, without error."""
    if not conversation.rounds or not isinstance(last_message := conversation.messages[-1], ToolMessage):
        return None
    reply, results = conversation.rounds[-1]
    tools = [toolset[call["name"]].tool if call["name"] in toolset else None for call in reply.tool_calls]
    is_direct = all(tool and tool.return_direct for tool in tools)
    has_errors = any(result.status == "error" for result in results.values())
    return last_message.text if is_direct and not has_errors else None
