"""Trimming a logged result to what the rest of its turn used, and what explains the choice."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from self_demos.memory.traces.values import (
    DATE,
    contains_value,
    find_value,
    is_keyed_collection,
    is_same_value,
    list_values,
    normalize_value,
)
from self_demos.memory.trimming import MAX_FIELDS, MAX_TEXT_CHARS
from self_demos.tools.calls import Call
from self_demos.tools.names import is_identifier
from self_demos.tools.results import find_longest_list

MAX_UNCHOSEN_RECORDS = 2
MAX_DECISIVE_FIELDS = 2
MAX_LEADING_FIELDS = 3
MAX_LABEL_CHARS = 80
"""A longer field is prose, which shares words with any query."""
EXCERPT_MARGIN_CHARS = 40

_WORD = re.compile(r"[^\W\d_]{3,}")
_STATUS = re.compile(r"[^\d@]{1,20}")


@dataclass(frozen=True)
class ResultTrimmer:
    """Trims the result of one call. `query` and `answer` are in lower case."""

    call: Call
    used_values: Collection[str]
    """The later arguments that this result supplied."""
    whole_values: Collection[str]
    """The values of the result's fields. A used value that is not among them is part of one, or holds one."""
    later_calls: Sequence[Call]
    query: str
    answer: str

    def trim(self, value: Any) -> Any:
        """Return `value` in its own shape, with fewer records, fewer fields and shorter strings."""
        if isinstance(value, str):
            return self._trim_text(value)
        if isinstance(value, list):
            return list(self._trim_records(dict(enumerate(value))).values())
        if is_keyed_collection(value):
            return self._trim_records(value)
        if not isinstance(value, dict):
            return None if isinstance(value, float) and not math.isfinite(value) else value
        keys = self._select_keys([value], [])
        if records := find_longest_list(value):  # A wrapper keeps the path to its records.
            is_wrapper = not any(map(is_identifier, value))
            keys |= {key for key, item in value.items() if is_wrapper and find_longest_list(item) is records}
        if not any(self._is_used(value[key]) or isinstance(value[key], list | dict) for key in keys):
            keys.update(list(value)[:MAX_FIELDS])
        return {key: self.trim(item) for key, item in value.items() if key in keys}

    def _trim_records[Key](self, records: dict[Key, Any]) -> dict[Key, Any]:
        """Return the chosen records and the first of the others, in their order."""
        chosen = self._choose_records(records)
        others = [key for key in records if key not in chosen]
        shown = {*chosen, *others[: MAX_UNCHOSEN_RECORDS if len(chosen) <= 1 else 1]}
        trim_record = self._build_projection(
            [records[key] for key in chosen], [records[key] for key in others]
        )
        return {key: trim_record(record) for key, record in records.items() if key in shown}

    def _build_projection(self, chosen: Sequence[Any], others: Sequence[Any]) -> Callable[[Any], Any]:
        """Return a function that gives every record of a collection the same fields, at any depth."""
        if not (chosen or others) or not all(isinstance(record, dict) for record in (*chosen, *others)):
            return self.trim
        keys = self._select_keys(chosen or others[:1], others)
        if not chosen:  # Nothing says what matters, so a record also keeps its leading fields.
            keys.update(list(others[0])[:MAX_LEADING_FIELDS])
        projections = {
            key: self._build_projection(*([r[key] for r in group if key in r] for group in (chosen, others)))
            for key in keys
        }
        return lambda record: {key: projections[key](item) for key, item in record.items() if key in keys}

    def _choose_records[Key](self, records: dict[Key, Any]) -> list[Key]:
        """Return the keys of the fewest records that hold the values which a call or the answer took."""
        holders: dict[str, list[Key]] = {}
        for key, record in records.items():
            for field in {*list_values(record), *([key.casefold()] if isinstance(key, str) else [])}:
                for value in self._match_field(field):
                    holders.setdefault(value, []).append(key)
        chosen: list[Key] = []
        for keys in sorted(holders.values(), key=len):
            if not any(key in chosen for key in keys):
                chosen.append(keys[0])
        return chosen

    def _select_keys(self, chosen: Sequence[dict[str, Any]], others: Sequence[dict[str, Any]]) -> set[str]:
        """Return the fields of `chosen` that were used, or that tell why these records were chosen."""
        keys = {
            key
            for record in chosen
            for key, value in record.items()
            if self._is_used(value) or self._is_criterion(key, value)
        }
        if chosen and (others or any(map(DATE.match, self._filter_values))):
            decisive_keys = [k for k in chosen[0] if k not in keys and _is_decisive(k, chosen, others)]
            keys.update(decisive_keys[:MAX_DECISIVE_FIELDS])
        return keys

    def _match_field(self, field: str) -> list[str]:
        """Return the used values that came from `field`, or itself if the answer quotes it."""
        matches = [
            value
            for value in self.used_values
            if value == field or (value not in self.whole_values and is_same_value(value, field))
        ]
        is_quoted = len(field) > 1 and contains_value(self.answer, field) and field not in self.query
        return matches or ([field] if is_quoted else [])

    def _is_used(self, value: Any) -> bool:
        fields = [*list_values(value), *(map(normalize_value, value) if is_keyed_collection(value) else [])]
        return any(map(self._match_field, fields))

    def _is_criterion(self, key: str, value: Any) -> bool:
        """Return whether the call filtered on a field, or the query or a later call refers to it."""
        if isinstance(value, dict | list):
            return False
        if key.casefold() in self._named_fields or key.casefold() in self._query_words:
            return True
        text = normalize_value(value)
        return 0 < len(text) <= MAX_LABEL_CHARS and (
            any(len(criterion) > 2 and contains_value(text, criterion) for criterion in self._filter_values)
            or (len(text) > 1 and contains_value(self.query, text))
            or not self._query_words.isdisjoint(_WORD.findall(text))
        )

    def _trim_text(self, text: str) -> str:
        """Return the start of a long text, or else the passages around the values that were used."""
        if len(text) <= MAX_TEXT_CHARS:
            return text
        lowered = text.lower()
        spans = [(i, i + len(v)) for v in self.used_values if (i := find_value(v, lowered)) is not None]
        passages: list[list[int]] = []
        for start, end in sorted(spans):
            start, end = max(start - EXCERPT_MARGIN_CHARS, 0), end + EXCERPT_MARGIN_CHARS
            if passages and start <= passages[-1][1]:
                passages[-1][1] = max(end, passages[-1][1])
            else:
                passages.append([start, end])
        passages = passages or [[0, MAX_TEXT_CHARS]]
        excerpt = "…".join(text[start:end] for start, end in passages)
        return f"{'…' if passages[0][0] else ''}{excerpt}{'…' if passages[-1][1] < len(text) else ''}"

    @cached_property
    def _filter_values(self) -> list[str]:
        return list_values(self.call["args"])

    @cached_property
    def _named_fields(self) -> set[str]:
        """The call's parameters, and later arguments, since `update(field="due")` names a field."""
        later_values = list_values([call["args"] for call in self.later_calls])
        return {*map(str.casefold, self.call["args"]), *later_values}

    @cached_property
    def _query_words(self) -> set[str]:
        """The words of the query that the call's own filters do not account for."""
        return set(_WORD.findall(self.query)).difference(*map(_WORD.findall, self._filter_values))


def _is_decisive(key: str, chosen: Sequence[dict[str, Any]], others: Sequence[dict[str, Any]]) -> bool:
    """Return whether a field may have decided the choice: a date, an extreme number, or a status."""
    if DATE.match(str(chosen[0][key])):
        return True
    inside: list[Any] = [record.get(key) for record in chosen]
    outside: list[Any] = [record.get(key) for record in others]
    if not outside or is_identifier(key):
        return False
    if all(isinstance(value, int | float) for value in inside + outside):
        return bool(max(inside) < min(outside) or min(inside) > max(outside))
    # The first records that were not chosen share a status, such as "closed", which the chosen ones lack.
    status = outside[0]
    return bool(_STATUS.fullmatch(str(status))) and outside[1:2] == [status] and status not in inside
