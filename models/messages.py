"""Edits to a model's reply that keep the provider's own content blocks consistent with it."""

import json
import secrets
import string
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, InvalidToolCall, ToolCall

CALL_ID_LENGTH = 9
"""Mistral's tokenizers require exactly nine letters or digits, which every other provider accepts."""

_GEMINI_SIGNATURES_KEY = "__gemini_function_call_thought_signatures__"
_CLAUDE_PROVIDERS = ("anthropic", "bedrock", "bedrock_converse")


def create_call_id() -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(CALL_ID_LENGTH))


def replace_tool_calls(message: AIMessage, calls: Sequence[ToolCall | InvalidToolCall]) -> AIMessage:
    """Return a copy of `message` that makes `calls`.

    Args:
        calls: One replacement for each of `tool_calls` and then each of `invalid_tool_calls`, in order.
            Any further calls are new.
    """
    previous_calls = [*message.tool_calls, *message.invalid_tool_calls]
    if list(calls) == previous_calls:
        return message
    replacements: dict[str | None, list[ToolCall | InvalidToolCall]] = defaultdict(list)
    for previous, call in zip(previous_calls, calls, strict=False):
        replacements[previous.get("id")].append(call)

    def update_block(block: str | dict[str, Any]) -> str | dict[str, Any]:
        if isinstance(block, str) or not (queue := replacements.get(block.get("call_id") or block.get("id"))):
            return block
        call = queue.pop(0)
        args = call["args"] if isinstance(call["args"], dict) else {}
        match block.get("type"):
            case "tool_use":
                block = {key: value for key, value in block.items() if key != "partial_json"}
                return block | {"id": call["id"], "name": call["name"], "input": args}
            case "function_call":
                return block | {"call_id": call["id"], "name": call["name"], "arguments": json.dumps(args)}
            case "tool_call" | "tool_call_chunk" | "invalid_tool_call" if isinstance(call["args"], dict):
                block = {key: value for key, value in block.items() if key != "error"}
                return block | {"type": "tool_call", "id": call["id"], "name": call["name"], "args": args}
            case "tool_call" | "tool_call_chunk" | "invalid_tool_call":
                return block | {"id": call["id"]}
        return block

    # Some clients keep a raw copy of the calls here, and would send it instead.
    extras = {key: value for key, value in message.additional_kwargs.items() if key != "tool_calls"}
    if signatures := extras.get(_GEMINI_SIGNATURES_KEY):
        extras[_GEMINI_SIGNATURES_KEY] = {
            replacements[call_id][0]["id"] if call_id in replacements else call_id: signature
            for call_id, signature in signatures.items()
        }
    content = message.content
    return message.model_copy(
        update={
            "content": content if isinstance(content, str) else list(map(update_block, content)),
            "tool_calls": [call for call in calls if isinstance(call["args"], dict)],
            "invalid_tool_calls": [call for call in calls if not isinstance(call["args"], dict)],
            "additional_kwargs": extras,
        }
    )


def remove_thinking(message: AIMessage) -> AIMessage:
    """Return `message` without Claude's thinking blocks, which are invalid once their prefix changes."""
    block_types = {"thinking", "redacted_thinking", "reasoning_content"}
    if message.response_metadata.get("model_provider") in _CLAUDE_PROVIDERS:
        block_types.add("reasoning")  # The standard block. OpenAI requires its own back beside its calls.
    return _remove_blocks(message, block_types)


def remove_text(message: AIMessage) -> AIMessage:
    """Return `message` without its text, and with its calls and other content blocks."""
    if isinstance(message.content, str):
        return message.model_copy(update={"content": ""})
    return _remove_blocks(message, {"text"})


def _remove_blocks(message: AIMessage, block_types: set[str]) -> AIMessage:
    if isinstance(message.content, str):
        return message
    blocks = [block for block in message.content if _get_block_type(block) not in block_types]
    return message.model_copy(update={"content": blocks})


def _get_block_type(block: str | dict[str, Any]) -> object:
    if isinstance(block, str):
        return "text"
    return block["value"].get("type") if block.get("type") == "non_standard" else block.get("type")
