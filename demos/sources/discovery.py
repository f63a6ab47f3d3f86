"""Learning what a lookup returns, and which of its parameters filters which field. No model is involved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from self_demos.demos.plans.filters import (
    FUTURE,
    Filter,
    Period,
    Record,
    is_bound,
    is_date,
    iterate_ranges,
    list_text_parameters,
)
from self_demos.demos.sources.probing import Probe, Prober
from self_demos.tools.coercion import coerce_arguments
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.names import is_identifier

BROAD_TERM = "a"
"""A search term that matches most records."""
MAX_FILTER_CHARS = 60
MAX_FIELD_GUESSES = 3
RECENT_DAYS = 7


@dataclass(frozen=True)
class Listing:
    """What exploration found out about one lookup."""

    tool: ToolDefinition
    base_args: dict[str, Any]
    """The arguments that every call needs, from the hints."""
    records: list[Record]
    filters: list[Filter]
    today: date


def fill_from_hints(tool: ToolDefinition, hints: Mapping[str, Any]) -> dict[str, Any]:
    """Return the hints for the required parameters of `tool`, in the types that its schema asks for."""
    return coerce_arguments({name: hints[name] for name in tool.required if name in hints}, tool)


async def probe_broadly(tool: ToolDefinition, hints: Mapping[str, Any], prober: Prober) -> Probe | None:
    """Return a call of `tool` that lists many items, or None if it needs an identifier or lists nothing."""
    base_args = fill_from_hints(tool, hints)
    missing = [name for name in tool.required if name not in base_args]
    if any(map(is_identifier, missing)):
        return None
    attempts = [{}, *({name: BROAD_TERM} for name in list_text_parameters(tool)[:MAX_FIELD_GUESSES])]
    for args in [dict.fromkeys(missing, BROAD_TERM)] if missing else attempts:
        if (probe := await prober.probe_tool(tool, base_args | args)).items:
            return probe
    return None


async def discover_listing(
    tool: ToolDefinition, hints: Mapping[str, Any], prober: Prober, today: date
) -> Listing | None:
    """Return the records of a lookup, and the filters that were seen to work on them."""
    if not (probe := await probe_broadly(tool, hints, prober)) or not probe.records:
        return None
    base_args, filters, records = fill_from_hints(tool, hints), [], probe.records
    for candidate in _guess_filters(tool, probe.records[0], base_args):
        field, first = candidate.field, probe.records[0]
        # A record other than the first shows that the parameter is not just ignored.
        record = next(
            (other for other in probe.records if other.get(field, "") not in ("", first[field])), first
        )
        found = (await prober.probe_tool(tool, base_args | candidate.build_arguments(tool, record))).records
        expected = str(candidate.get_criterion(record)).casefold()
        if found and all(expected in str(other.get(field, "")).casefold() for other in found):
            filters.append(candidate)
            records += [other for other in found if other not in records]
    for item in [item for item in filters if len(item.parameters) == 2][:1]:
        has_future = any(
            str(record.get(item.field))[:10] > str(today) for record in records if item.field in record
        )
        recent = Period(today - timedelta(RECENT_DAYS), f"last {RECENT_DAYS} days")
        filters.append(
            Filter(item.field, item.parameters[:1], Period(today, FUTURE) if has_future else recent)
        )
    return Listing(tool, base_args, records, filters, today)


def _guess_filters(tool: ToolDefinition, record: Record, base_args: Mapping[str, Any]) -> Iterator[Filter]:
    fields = [
        key for key, value in record.items() if not is_identifier(key) and len(str(value)) <= MAX_FILTER_CHARS
    ]
    text_fields = [
        key
        for key in fields
        if isinstance(record[key], str) and not is_date(record[key]) and not record[key].isdigit()
    ]
    names = [name for name in list_text_parameters(tool) if name not in base_args]
    for name in names:
        if name in fields:
            yield Filter(name, (name,))
        elif not is_bound(name):
            yield from (Filter(field, (name,)) for field in text_fields[:MAX_FIELD_GUESSES])
    for pair in iterate_ranges([name for name in names if name not in fields]):
        yield from (Filter(field, pair) for field in fields if is_date(record[field]))
