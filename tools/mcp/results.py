"""Formatting the result of an MCP call as text for the model. This imports the MCP libraries."""

import json
from collections.abc import Collection
from typing import Any

from mcp import types

from self_demos.tools.remote import redact_secrets


def format_result(result: types.CallToolResult, secrets: Collection[str]) -> str:
    """Return the content of `result` with `secrets` redacted.

    If `structuredContent` adds to the text, both are returned in one JSON object, so that a long result can
    still be shortened by whole records.
    """
    blocks = list(map(_format_block, result.content))
    text = "\n".join(blocks)
    structured = result.structured_content
    if structured is None or (text and _is_redundant(structured, blocks)):
        return redact_secrets(text, secrets)
    # The text is redacted first, because encoding it as JSON would escape its escapes.
    combined = (
        {"text": redact_secrets(text, secrets), "structuredContent": structured} if text else structured
    )
    return redact_secrets(json.dumps(combined, ensure_ascii=False), secrets)


def _format_block(block: types.ContentBlock) -> str:
    # Most providers accept only text in a tool result, so other content becomes a placeholder.
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextContent | types.TextResourceContents):
        return content.text
    if isinstance(content, types.ResourceLink):
        return f"{content.name}: {content.uri}"
    return f"[{content.mime_type or 'Binary'} content is not shown.]"


def _is_redundant(structured: Any, blocks: list[str]) -> bool:
    """Return whether the text `blocks` already contain all of `structured`."""
    compact_json = _remove_whitespace(json.dumps(structured, ensure_ascii=False))
    if isinstance(structured, dict | list) and compact_json in _remove_whitespace("".join(blocks)):
        return True  # It is embedded in prose or a code fence.
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        # Server SDKs wrap a return value that is not an object, as in {"result": 5}.
        values += structured.values()
    return structured == {} or any(_contains_value(blocks, value) for value in values)


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _contains_value(blocks: list[str], value: Any) -> bool:
    if any(_is_serialization(block, value) for block in blocks):
        return True
    # The Python SDK sends a list as one block for each item.
    has_block_per_item = isinstance(value, list) and len(value) == len(blocks)
    return has_block_per_item and all(map(_is_serialization, blocks, value, strict=True))


def _is_serialization(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except ValueError, RecursionError:
        return False
