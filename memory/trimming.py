"""Reducing a tool's result to what a demo needs."""

import re
from collections.abc import Collection
from typing import Any

from self_demos.tools.results import find_longest_list

MAX_FIELDS = 6
MAX_TEXT_CHARS = 200
"""Of a stored result that is not JSON, or of one string within a result."""

SECRET_KEY = re.compile("(?i)pass(word|wd)|secret|token|credential|(api|private|access).?key")


def trim_result(result: Any, kept_keys: Collection[str] | None, max_items: int) -> Any:
    """Return `result` in its own shape, with up to `max_items` records that have only `kept_keys`.

    If `kept_keys` is None, an object keeps its first `MAX_FIELDS` scalar fields.
    """
    if isinstance(result, list):
        return [trim_result(item, kept_keys, max_items) for item in result[:max_items]]
    if isinstance(result, dict):
        scalar_keys = [key for key, value in result.items() if not isinstance(value, dict | list)]
        keys = scalar_keys[:MAX_FIELDS] if kept_keys is None else result.keys() & kept_keys
        # A wrapper keeps the path to its records.
        items = find_longest_list(result) if kept_keys is None or not keys else []
        return {
            key: trim_result(value, kept_keys, max_items)
            for key, value in result.items()
            if (key in keys or (items and find_longest_list(value) is items)) and not SECRET_KEY.search(key)
        }
    return result[:MAX_TEXT_CHARS] if isinstance(result, str) else result
