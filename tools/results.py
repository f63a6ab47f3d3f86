"""Tool results of bounded size."""

import json
from bisect import bisect_right
from contextlib import suppress
from typing import Any

from langchain_core.messages import InvalidToolCall, ToolCall, ToolMessage

NOT_RUN = "The call was not run."
"""Opens the error of a call that failed a check."""


def create_error_result(call: ToolCall | InvalidToolCall, reason: str) -> ToolMessage:
    return ToolMessage(f"Error: {reason}", name=call["name"], tool_call_id=call["id"], status="error")


def parse_result(text: str) -> Any:
    """Return the JSON value of a result, or else its text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def find_longest_list(value: Any) -> list[Any]:
    """Return the records of a parsed result: itself if it is a list, or the longest list within it."""
    if isinstance(value, dict):
        return max(map(find_longest_list, value.values()), key=len, default=[])
    return value if isinstance(value, list) else []


def truncate_result(message: ToolMessage, max_chars: int) -> ToolMessage:
    """Return `message` with at most `max_chars` of text, plus a notice of what was omitted.

    JSON stays valid, and loses whole records. Content blocks other than text are kept.
    """
    if len(text := message.text) <= max_chars:
        return message
    truncated = _truncate_json(text, max_chars) or (
        f"{text[:max_chars]}\n"
        f"[Truncated to the first {max_chars:,} of {len(text):,} characters. Request less to see the rest.]"
    )
    blocks = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
    content = [{"type": "text", "text": truncated}, *blocks] if blocks else truncated
    return message.model_copy(update={"content": content})


def _truncate_json(text: str, max_chars: int) -> str | None:
    """Return JSON that fits, with the same limit on the length of every outermost list, or else None."""
    with suppress(ValueError, RecursionError):
        # A server may put a line of summary before the JSON.
        summary, _, body = ("", "", text) if text.lstrip().startswith(("[", "{")) else text.rpartition("\n")
        value = json.loads(body)
        for depth in (1, 2, 3):  # If not even one record fits, the lists within records are limited too.

            def render(max_records: int, depth: int = depth) -> str:
                limited = _limit_lists(value, max_records, depth)
                return f"{summary}\n{json.dumps(limited, ensure_ascii=False, separators=(',', ':'))}".lstrip()

            # A record takes at least two characters, so the search is bounded by `max_chars`.
            if count := bisect_right(range(1, max_chars), max_chars, key=lambda n: len(render(n))):
                return render(count)
    return None


def _limit_lists(value: Any, max_records: int, depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _limit_lists(item, max_records, depth) for key, item in value.items()}
    if isinstance(value, list) and depth:
        records = [_limit_lists(item, max_records, depth - 1) for item in value[:max_records]]
        omitted_count = len(value) - len(records)
        notice = f"{omitted_count} more of {len(value)} records omitted. Request fewer, or filter them."
        return [*records, notice] if omitted_count else records
    return value
