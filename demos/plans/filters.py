"""The parameters of a lookup that select records, and the arguments that select one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import is_email_address
from self_demos.tools.names import get_stems, is_identifier

FUTURE = "future"
NAME_FIELDS = ("name", "title", "subject")

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LOWER_BOUND_WORDS = {"min", "since", "after", "start", "from"}
_UPPER_BOUND_WORDS = {"max", "before", "until", "end", "to"}

type Record = dict[str, Any]


class Period(NamedTuple):
    """A range of dates that has no end."""

    start: date
    phrase: str
    """How a query refers to it, such as "last 7 days"."""


class Filter(NamedTuple):
    """Parameters that select the records with one value of `field`, or those of a period."""

    field: str
    parameters: tuple[str, ...]
    """One parameter, or the two bounds of a range of dates. With none, the model picks from the list."""
    period: Period | None = None

    def get_criterion(self, record: Record) -> Any:
        """Return what a query states to select `record`."""
        value = record[self.field]
        if self.period:
            return self.period.phrase
        if is_email_address(value) and self.parameters not in ((), (self.field,)):
            return get_first_name(value)  # A full-text search needs no address lookup.
        return value[:10] if is_date(value) else value

    def build_arguments(self, tool: ToolDefinition, record: Record) -> dict[str, Any]:
        if not self.period and len(self.parameters) == 1:
            return {self.parameters[0]: self.get_criterion(record)}
        day = str(self.period.start if self.period else record[self.field])[:10]
        times = zip(self.parameters, ("00:00:00", "23:59:59"), strict=False)
        return {name: _format_bound(tool.properties[name], day, time) for name, time in times}


def list_text_parameters(tool: ToolDefinition) -> list[str]:
    """Return the string parameters that are not identifiers."""
    return [
        name
        for name, schema in tool.properties.items()
        if "string" in str(schema.get("type", schema.get("anyOf")))
        and get_stems(name)
        and not is_identifier(name)
    ]


def is_bound(parameter: str) -> bool:
    return _split_bound(parameter) is not None


def iterate_ranges(parameters: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the lower and the upper bound of each range, such as `time_min` and `time_max`."""
    names = {bound: name for name in parameters if (bound := _split_bound(name))}
    for (subject, is_upper), name in names.items():
        if not is_upper and (subject, True) in names:
            yield name, names[subject, True]


def count_distinct(field: str, records: Sequence[Record]) -> int:
    """Return the number of values that `field` takes. A category has few, and a name has many."""
    return len({record.get(field) for record in records})


def is_date(value: object) -> bool:
    return isinstance(value, str) and bool(_ISO_DATE.match(value)) and len(value) <= 35


def get_first_name(address: str) -> str:
    return re.split(r"[\W_]", address)[0].capitalize()


def _split_bound(parameter: str) -> tuple[tuple[str, ...], bool] | None:
    """Return the words for what a parameter bounds, and whether it is the upper bound."""
    words = get_stems(parameter)
    for word in (words[-1], words[0]):
        if word in _LOWER_BOUND_WORDS | _UPPER_BOUND_WORDS:
            return tuple(other for other in words if other != word), word in _UPPER_BOUND_WORDS
    return None


def _format_bound(schema: Mapping[str, Any], day: str, time: str) -> str:
    if schema.get("format") == "date-time":
        return f"{day}T{time}Z"
    return f"{day} {time}" if "HH:MM" in str(schema.get("description")) else day
