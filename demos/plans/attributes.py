"""Which attributes of a record a tool can set or read, and real values to pass for them."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any, NamedTuple

from self_demos.demos.plans.filters import Record, count_distinct
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.names import is_identifier

MAX_VALUE_CHARS = 50


class Attribute(NamedTuple):
    field: str
    parameter: str | None
    """Takes the new value. None if the tool only reads the attribute."""
    selector: str | None = None
    """Takes the attribute's name, as `field` does in `update(id, field, value)`."""


def list_attributes(tool: ToolDefinition, key_parameter: str, records: Sequence[Record]) -> list[Attribute]:
    """Return the fields that are optional parameters of `tool`, or options of one. Categories come first."""
    fields = sorted(filterfalse(is_identifier, records[0]), key=lambda field: count_distinct(field, records))
    others = [name for name in tool.required if name != key_parameter and name not in fields]
    for selector in others:
        schema = str(tool.properties.get(selector))
        if len(options := [field for field in fields if re.search(rf"\b{re.escape(field)}\b", schema)]) > 1:
            parameter = next((name for name in others if name != selector), None)
            return [Attribute(option, parameter, selector) for option in options]
    return [
        Attribute(field, field) for field in fields if field in tool.properties and field not in tool.required
    ]


def find_key_field(parameter: str, declared_field: str | None, record: Record) -> str | None:
    """Return the field of `record` that holds the value for an identifier parameter."""
    fields = (declared_field, parameter, "number" if re.search("(?i)index|number", parameter) else "id")
    return next((field for field in fields if field in record), None)


def borrow_value(field: str, records: Sequence[Record], excluded: Sequence[Record]) -> Any:
    """Return a value of `field` in `records` that none of `excluded` has, shortened, or else None."""
    current_values = [record.get(field) for record in excluded]
    value = next((r[field] for r in records if field in r and r[field] not in current_values), None)
    if not isinstance(value, str):
        return value
    line = max(re.split(r"\n|\\n", value), key=len)
    return line if len(line) <= MAX_VALUE_CHARS else line[:MAX_VALUE_CHARS].rpartition(" ")[0]
