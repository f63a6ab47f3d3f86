"""Markers within messages: the tags that open models write, and the one on the library's follow-ups."""

import json
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

CALL_START_TAG, CALL_END_TAG = "<tool_call>", "</tool_call>"
REASONING_START_TAG, REASONING_END_TAG = "<think>", "</think>"
FOLLOW_UP_MARKER = {"lc_source": "self_demos"}
"""In the `additional_kwargs` of a user-role message that the library wrote."""


def split_call_blocks(text: str) -> tuple[list[str], str]:
    """Return the non-empty `<tool_call>` blocks of `text`, and the text outside them.

    Either tag ends a block, since some models close a call with the start tag.
    """
    prefix, *sections = text.split(CALL_START_TAG)
    parts = [section.partition(CALL_END_TAG) for section in sections]
    blocks = [block.strip() for block, _, _ in parts if block.strip()]
    return blocks, prefix + "".join(suffix for _, _, suffix in parts)


def strip_reasoning(text: str) -> str:
    """Return `text` without the `<think>` block that it starts with. An unclosed block is all reasoning.

    Some chat templates put the start tag in the prompt, so an end tag on a line of its own counts too.
    """
    if text.lstrip().startswith(REASONING_START_TAG):
        return text.partition(REASONING_END_TAG)[2].lstrip()
    end = re.search(rf"(?m)^{REASONING_END_TAG}|{REASONING_END_TAG}$", text)
    if end and REASONING_START_TAG not in text[: end.start()]:
        return text[end.end() :].lstrip()
    return text


def is_follow_up(message: BaseMessage) -> bool:
    return FOLLOW_UP_MARKER.items() <= message.additional_kwargs.items()


def find_json_object(text: str) -> dict[str, Any]:
    """Return the JSON object at the first brace of a model's reply, or {} if there is none."""
    try:
        value: dict[str, Any] = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except ValueError, RecursionError:
        return {}
    return value
