"""Finding one part of a trace's values in another, whatever the language."""

import re
from collections.abc import Iterator
from typing import Any

from self_demos.tools.calls import iterate_scalars

MIN_EMBEDDED_CHARS = 3
"""A shorter value occurs within a longer one by chance."""

DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}|\d\d?:\d\d")
"""Matches the start of a date or a time."""


def normalize_value(value: object) -> str:
    """Return a scalar as text that ignores case and type, or "" if it identifies nothing."""
    if value is None or isinstance(value, bool):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip().casefold()


def list_values(data: Any) -> list[str]:
    """Return the normalised scalars within `data`."""
    return [text for _, value in iterate_scalars(data) if (text := normalize_value(value))]


def find_value(value: str, text: str) -> int | None:
    """Return the first index at which `value` is in `text`, other than as part of a word or a number."""
    index = text.find(value) if value else -1
    while index >= 0:
        end = index + len(value)
        if not (_is_joined(text[index - 1 : index], value[0]) or _is_joined(value[-1], text[end : end + 1])):
            return index
        index = text.find(value, index + 1)
    return None


def contains_value(text: str, value: str) -> bool:
    return find_value(value, text) is not None


def is_same_value(argument: str, field: str) -> bool:
    """Return whether an argument may come from a result's field: whole, or one within the other."""
    shorter, longer = sorted((argument, field), key=len)
    return argument == field or (len(shorter) >= MIN_EMBEDDED_CHARS and contains_value(longer, shorter))


class ValueIndex:
    """The values of one result, for membership tests."""

    def __init__(self, result: Any) -> None:
        self.values = {*list_values(result), *_iterate_keys_of_records(result)}
        self._text = "\n".join(self.values)
        self._min_embedded_chars = 1 if isinstance(result, str) else MIN_EMBEDDED_CHARS
        self._number = self._text if isinstance(result, int | float) else ""

    def __contains__(self, value: str) -> bool:
        return (
            value in self.values
            or (len(value) >= self._min_embedded_chars and contains_value(self._text, value))
            or contains_value(value, self._number)  # As in an expression that goes on from it.
        )

    def is_quoted_in(self, text: str) -> bool:
        """Return whether normalised `text`, such as an answer, holds one of the values."""
        return any(len(value) > 1 and contains_value(text, value) for value in self.values)


def is_keyed_collection(data: Any) -> bool:
    """Return whether `data` is an object that maps identifiers to records with equal keys."""
    records = list(data.values()) if isinstance(data, dict) else []
    return len(records) > 1 and all(isinstance(r, dict) and r.keys() == records[0].keys() for r in records)


def _iterate_keys_of_records(data: Any) -> Iterator[str]:
    if is_keyed_collection(data):
        yield from map(normalize_value, data)
    elif isinstance(data, dict):
        for value in data.values():
            yield from _iterate_keys_of_records(value)


def _is_joined(left: str, right: str) -> bool:
    # Only ASCII counts, since many other scripts attach words or endings without a space.
    pair = left + right
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
