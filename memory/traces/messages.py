"""Conversion of every supported form of message to LangChain's.

`convert_to_messages` alone would reject a whole conversation for one call's malformed arguments, and reads
neither Anthropic's results, the Responses API's items nor OpenTelemetry's parts.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from pydantic import BaseModel

from self_demos.core.errors import UsageError
from self_demos.memory.sql.names import MAX_NAME_BYTES
from self_demos.tools.results import parse_result

MESSAGE_TYPES = ("human", "user", "ai", "assistant", "system", "tool", "function", "AIMessageChunk")
TEXT_TYPES = ("text", "input_text", "output_text")


def convert_messages(items: Iterable[Any]) -> list[BaseMessage]:
    """Convert messages of LangChain, OpenAI, Anthropic or OpenTelemetry, given as objects or as plain data.

    The result holds text, calls and results only. A call whose arguments are malformed is left out.

    Raises:
        UsageError: An item is not a message.
    """
    messages: list[BaseMessage] = []
    for number, item in enumerate(items, 1):
        try:
            messages += _convert_item(item)
        except ValueError, TypeError, LookupError, AttributeError, NotImplementedError:
            raise UsageError(
                f'message {number} is malformed. A message is like {{"role": "user", "content": "..."}}'
            ) from None
    return messages


def is_message(item: object) -> bool:
    """Return whether plain data is one message, as opposed to a record that holds messages."""
    return isinstance(item, dict) and ("role" in item or "lc" in item or item.get("type") in MESSAGE_TYPES)


def get_text(content: Any) -> str:
    """Return the text of a string or of content blocks, without reasoning, images and files."""
    if isinstance(content, str | None):
        return content or ""
    return "\n".join(
        block if isinstance(block, str) else block.get("text", block.get("content")) or ""
        for block in content
        if isinstance(block, str) or block.get("type") in TEXT_TYPES
    )


def _convert_item(item: Any) -> Iterator[BaseMessage]:
    match item:
        case BaseModel():  # A message of LangChain's or of a provider's SDK.
            yield from _convert_item(dict(item) if isinstance(item, BaseMessage) else item.model_dump())
        case str() | [str(), _]:
            yield from convert_to_messages([item])
        case {"lc": 1, "id": [*_, str(class_name)], "kwargs": dict(fields)}:  # From `dumpd`.
            yield from _convert_item({"type": class_name.partition("Message")[0].lower()} | fields)
        case {"type": str(), "data": dict(fields)}:  # From `messages_to_dict`.
            yield from _convert_item(fields | {"type": item["type"]})
        case {"type": "function_call", "name": name, "arguments": arguments}:
            yield AIMessage("", tool_calls=_build_calls([(item.get("call_id"), name, arguments)]))
        case {"type": "function_call_output", "output": output}:
            yield _build_result(item.get("call_id"), output)
        case {"role": str(role)}:
            yield from _convert_message(role, item)
        case {"type": str(role)} if role in MESSAGE_TYPES:
            yield from _convert_message(role, item)
        case {"type": str()}:  # The Responses API's reasoning, and the tools that its server runs.
            pass
        case _:
            raise TypeError


def _convert_message(role: str, fields: dict[str, Any]) -> Iterator[BaseMessage]:
    content = fields.get("content") or fields.get("parts") or ""
    blocks = [_dump_model(block) for block in content] if isinstance(content, list) else []
    results = list(_find_results(blocks))
    yield from results
    if role in ("tool", "function"):
        if not results:
            yield _build_result(fields.get("tool_call_id"), content, fields.get("status") == "error")
    elif role in ("assistant", "ai", "model", "AIMessageChunk"):
        # LangChain's messages repeat their calls in the provider's own form.
        calls = fields.get("tool_calls") or (fields.get("additional_kwargs") or {}).get("tool_calls")
        found = _find_calls(map(_dump_model, calls or [*blocks, fields.get("function_call")]), bool(calls))
        yield AIMessage(get_text(blocks or content), tool_calls=_build_calls(found))
    elif (text := get_text(blocks or content)) or not results:
        extras = fields.get("additional_kwargs") or {}
        yield from convert_to_messages([{"role": role, "content": text, "additional_kwargs": extras}])


def _dump_model(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else value


def _find_calls(blocks: Iterable[Any], are_all_calls: bool) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the id, the name and the arguments of each block that is a call of the app's own tools."""
    for block in blocks:
        match block:
            case {"function": dict(function)}:
                yield block.get("id"), function["name"], function.get("arguments")
            case {"type": "tool_use", "name": name}:
                yield block.get("id"), name, block.get("input")
            case {"name": name} if are_all_calls or block.get("type") in (None, "tool_call", "function_call"):
                yield block.get("call_id") or block.get("id"), name, block.get("args", block.get("arguments"))


def _find_results(blocks: Iterable[Any]) -> Iterator[ToolMessage]:
    for block in blocks:
        match block:
            case {"type": "tool_result"}:
                yield _build_result(block.get("tool_use_id"), block.get("content"), block.get("is_error"))
            case {"type": "tool_call_response"}:
                yield _build_result(block.get("id"), block.get("response", block.get("result")))


def _build_calls(calls: Iterable[tuple[Any, Any, Any]]) -> list[dict[str, Any]]:
    well_formed = []
    for call_id, name, arguments in calls:
        args = parse_result(arguments) if arguments and isinstance(arguments, str) else arguments or {}
        if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
            raise ValueError(name)
        if isinstance(args, dict):
            well_formed.append({"id": str(call_id or ""), "name": name, "args": args})
    return well_formed


def _build_result(call_id: Any, content: Any, is_error: object = False) -> ToolMessage:
    match content:
        case str() | None:
            text = content or ""
        case [{"type": str(block_type)}, *_] if block_type in (*TEXT_TYPES, "image", "input_image"):
            text = get_text(content)
        case _:
            text = json.dumps(content, ensure_ascii=False, default=str)
    return ToolMessage(text, tool_call_id=str(call_id or ""), status="error" if is_error else "success")
