"""Native and text tool calling. With either, the rest of the graph sees `AIMessage.tool_calls`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

from langchain_core.messages import AIMessage, AnyMessage, InvalidToolCall, ToolCall
from langchain_core.messages.tool import invalid_tool_call, tool_call

from self_demos.models.messages import create_call_id, replace_tool_calls
from self_demos.runtime.history import build_native_history, build_text_history, list_calls
from self_demos.runtime.text_model import TextCallingModel
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.markup import find_malformed_call, parse_markup
from self_demos.tools.syntax import MalformedCallError


class Calling(Protocol):
    """How tools and calls are sent to a model."""

    is_native: ClassVar[bool]

    def build_history(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Return the thread as the model reads it."""

    def build_options(self, tools: Sequence[ToolDefinition]) -> dict[str, Any]:
        """Return the options of `Sampler.sample` for a request that offers `tools`."""


@dataclass(frozen=True)
class NativeCalling:
    """Tools go in the provider's own field."""

    toolset: Toolset
    is_native: ClassVar[bool] = True

    def build_history(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        return build_native_history(messages, self.toolset)

    def build_options(self, tools: Sequence[ToolDefinition]) -> dict[str, Any]:
        return {"tools": [definition.wire_schema for definition in tools]}


@dataclass(frozen=True)
class TextCalling:
    """Tools are described in the prompt, and the model replies with a call list."""

    toolset: Toolset
    is_native: ClassVar[bool] = False

    def build_history(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        return build_text_history(messages)

    def build_options(self, tools: Sequence[ToolDefinition]) -> dict[str, Any]:
        parse = partial(parse_text_calls, toolset=self.toolset, offered_tools=tools)
        return {"wrap_model": lambda model: TextCallingModel(model=model, parse_calls=parse)}


def normalize_calls(reply: AIMessage, toolset: Toolset, offered_tools: Sequence[ToolDefinition]) -> AIMessage:
    """Return `reply` with a unique id and the tool's own name on each call, including calls in markup."""
    calls: list[ToolCall | InvalidToolCall] = []
    for call in list_calls(reply) or parse_text_calls(reply.text, toolset, offered_tools):
        is_id_usable = call["id"] and all(call["id"] != other["id"] for other in calls)
        call_id = call["id"] if is_id_usable else create_call_id()
        name = toolset[call["name"] or ""].name if call["name"] in toolset else call["name"]
        if name and isinstance(args := _decode_arguments(call["args"]), dict):
            calls.append(tool_call(name=name, args=args, id=call_id))
        else:
            error = (
                f"The arguments are not a JSON object: {call['args']!s:.300} {call.get('error') or '':.200}"
            )
            calls.append(
                invalid_tool_call(name=name, args=str(call["args"]), id=call_id, error=error.strip())
            )
    return replace_tool_calls(reply, calls)


def parse_text_calls(
    text: str, toolset: Toolset, offered_tools: Sequence[ToolDefinition]
) -> list[ToolCall | InvalidToolCall]:
    """Return the calls of a reply that is wholly call markup, or one invalid call if that is malformed."""
    names = {name for definition in toolset for name in (definition.name, definition.wire_name)}
    names |= {definition.name for definition in offered_tools}  # The library's own tools too.
    if calls := parse_markup(text, names):
        return [tool_call(name=call["name"], args=call["args"], id=create_call_id()) for call in calls]
    if name := find_malformed_call(text, names):
        # The prefix keeps LangChain from completing truncated JSON into a call that the model never made.
        args = f"(unparsed) {text}"
        return [invalid_tool_call(name=name, args=args, id=create_call_id(), error=str(MalformedCallError()))]
    return []


def _decode_arguments(args: object) -> object:
    """Return arguments that a model encoded as JSON once too often, decoded."""
    with suppress(ValueError, RecursionError):
        while isinstance(args, str):
            args = json.loads(args)
    return args
