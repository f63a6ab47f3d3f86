"""A thread's messages in the form that providers accept.

Each message's form depends only on itself and its results, so that requests stay append-only.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    InvalidToolCall,
    ToolCall,
    ToolMessage,
)
from langchain_core.messages.tool import tool_call
from langchain_core.utils.json import parse_partial_json

from self_demos.models.messages import remove_text, replace_tool_calls
from self_demos.runtime.conversation import Round, iterate_rounds
from self_demos.tools import Toolset
from self_demos.tools.calls import Call, get_calls
from self_demos.tools.markup import find_malformed_call, parse_markup
from self_demos.tools.results import create_error_result
from self_demos.tools.syntax import format_calls

NO_RESULT = "The run ended before a result was recorded, so the outcome of this call is unknown."


def build_native_history(messages: Sequence[AnyMessage], toolset: Toolset) -> list[AnyMessage]:
    """Return `messages` with well-formed calls under their wire names, each followed by one result."""
    rounds = {id(round_.reply): round_ for round_ in iterate_rounds(messages)}
    history: list[AnyMessage] = []
    answered_ids: set[str | None] = set()
    for message in messages:
        if round_ := rounds.get(id(message)):
            history += _format_round(round_, toolset)
            answered_ids = {call["id"] for call in list_calls(round_.reply)}
        elif not (isinstance(message, ToolMessage) and message.tool_call_id in answered_ids):
            history.append(message)
    return history


def build_text_history(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return `messages` with calls and results as text, for a model without native tool calling."""
    history: list[AnyMessage] = []
    native_history = build_native_history(messages, Toolset([]))
    for are_results, group in groupby(native_history, lambda message: isinstance(message, ToolMessage)):
        if are_results:
            history.append(
                HumanMessage("\n".join(f"Result of {m.name or 'the call'}: {m.text}" for m in group))
            )
        else:
            history += [
                AIMessage(format_calls(get_calls(m))) if isinstance(m, AIMessage) and m.tool_calls else m
                for m in group
            ]
    return history


def list_calls(reply: AIMessage) -> list[ToolCall | InvalidToolCall]:
    """Return every call of `reply`: the well-formed ones, then the others."""
    return [*reply.tool_calls, *reply.invalid_tool_calls]


def read_calls(reply: AIMessage) -> list[Call]:
    """Return every call of `reply` as well-formed data. Servers reject a history with malformed calls."""
    return [Call(name=call["name"] or "unknown", args=_read_arguments(call)) for call in list_calls(reply)]


def _format_round(round_: Round, toolset: Toolset) -> list[AnyMessage]:
    reply, results = round_
    if reply.text and (parse_markup(reply.text, toolset) or find_malformed_call(reply.text, toolset)):
        reply = remove_text(reply)  # Otherwise the model would see each call twice.
    wire_calls, wire_results = [], []
    for call, data in zip(list_calls(reply), read_calls(reply), strict=True):
        name = toolset[data["name"]].wire_name if data["name"] in toolset else data["name"]
        wire_calls.append(tool_call(name=name, args=data["args"], id=call["id"]))
        result = results.get(call["id"]) or create_error_result(call, str(call.get("error") or NO_RESULT))
        wire_results.append(
            result if result.name in (None, name) else result.model_copy(update={"name": name})
        )
    return [replace_tool_calls(reply, wire_calls), *wire_results]


def _read_arguments(call: ToolCall | InvalidToolCall) -> dict[str, Any]:
    try:
        args = parse_partial_json(call["args"]) if isinstance(call["args"], str) else call["args"]
    except ValueError, RecursionError:
        return {}
    return args if isinstance(args, dict) else {}
