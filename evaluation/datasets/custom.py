"""Read and write user-defined cases, in JSON Lines or CSV."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.datasets.numbers import (
    DecimalSeparator,
    NumberParser,
    disambiguate_list,
    format_number,
)
from self_demos.evaluation.datasets.rows import Row, RowError, read_csv_rows, read_json_rows
from self_demos.memory.demo import Demo
from self_demos.tools import Toolset
from self_demos.tools.calls import Call
from self_demos.tools.coercion import coerce_tool_call
from self_demos.tools.definition import ToolLike
from self_demos.tools.syntax import parse_calls

logger = logging.getLogger("self_demos")

OPTIONAL_FIELDS = ("id", "group", "category", "tools", "seeds", "api", "description", "instructions", "today")
CALLS_ADAPTER = TypeAdapter(dict[str, list[Call]])
# The first two alternatives skip string literals. The third captures a value such as `3,5` or `1'250`.
UNQUOTED_NUMBER = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|=\s*(-?\d+(?:[^\w=()"]\d+)+(?:[eE][-+]?\d+)?)(?=\s*[,)])"""
)


def read_custom_cases(
    path: Path,
    text: str,
    tools: Sequence[ToolLike],
    seeds: Sequence[Demo],
    decimal_separator: DecimalSeparator | None,
    episodes: bool,
) -> list[Case]:
    """Parse `text`, the content of `path`. Unknown fields are ignored, unless the cases are `episodes`.

    `tools` and `seeds` apply to each case that defines none. Cases for `episodes` have no tools.

    Raises:
        UsageError: A row is invalid. The message names its line.
    """
    cases: dict[str, Case] = {}
    schema_errors: list[str] = []
    try:
        is_csv = path.suffix.lower() in (".csv", ".tsv")
        rows, delimiter = read_csv_rows(text) if is_csv else (read_json_rows(text), None)
        answers = [answer for row in rows if isinstance(answer := row.fields.get("answer"), str)]
        numbers = NumberParser(str(path), answers, delimiter, decimal_separator)
        for position, (line, fields) in enumerate(rows, 1):
            defaults = {"id": f"{path.stem}-{position}", "tools": tools, "seeds": seeds}
            with _raise_as_row_error(line):
                row = Row(line, defaults | fields)
                case, errors = (_build_episode_case(row), []) if episodes else _build_case(row, numbers)
            if cases.setdefault(case.id, case) is not case:
                raise RowError(line, f"the id {case.id!r} is used twice")
            if errors:
                schema_errors.append(f"line {line}: {errors[0]}")
    except RowError as error:
        raise UsageError(f"{path}, line {error.line}: {str(error).rstrip('.')}.") from error
    if schema_errors:  # Not an error: logs contain such calls, and `out_of_demonstration` drops them.
        logger.warning(
            "%s: %d labels fail schema validation, first on %s.", path, len(schema_errors), schema_errors[0]
        )
    return list(cases.values())


def write_cases(cases: Iterable[Case], path: str | Path) -> None:
    """Write `cases`, each with its tools and seeds, as JSON Lines that `load_cases` reads.

    Raises:
        UsageError: `path` is not writable.
    """
    rows = (
        case.metadata
        | case.model_dump(include={"query", *OPTIONAL_FIELDS}, exclude_defaults=True)
        | (
            {"answer": disambiguate_list(case.label)}
            if isinstance(case.label, str)
            else {"calls": case.label if case.is_labelled else None}
        )
        for case in cases
    )
    try:
        Path(path).write_text("".join(f"{json.dumps(row, default=str)}\n" for row in rows))
    except OSError as error:
        raise UsageError(f"Cannot write the cases to {path}: {error.strerror}.") from error


@contextmanager
def _raise_as_row_error(line: int) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        raise RowError(line, f"{'.'.join(map(str, details['loc']))}: {details['msg']}") from error
    except json.JSONDecodeError as error:
        message = f"`calls` is not valid JSON near {error.doc[max(error.pos - 20, 0) :][:40]!r} ({error.msg})"
        raise RowError(line, message) from error
    except RecursionError as error:
        raise RowError(line, "`calls` is nested too deeply") from error
    except (ValueError, TypeError) as error:
        raise RowError(line, str(error)) from error


def _read_attributes(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Case` that do not depend on its label."""
    if "query" not in fields:
        raise ValueError("`query` is missing")
    attributes = {name: fields[name] for name in ("query", *OPTIONAL_FIELDS) if name in fields}
    attributes |= {"group": str(fields["id"])}
    return attributes | {name: str(fields[name]) for name in ("id", "group", "category") if name in fields}


def _build_episode_case(row: Row) -> Case:
    """Return a case whose label is validated later, against the sandbox. Unknown fields are its metadata."""
    fields = row.fields
    calls = CALLS_ADAPTER.validate_python({"calls": _parse_calls_field(fields.get("calls", []))})["calls"]
    known_names = ("query", "calls", *OPTIONAL_FIELDS)
    metadata = {name: value for name, value in fields.items() if name not in known_names}
    return Case.model_validate(
        _read_attributes(fields)
        | {"tools": [], "label": calls, "is_labelled": "calls" in fields, "metadata": metadata}
    )


def _build_case(row: Row, numbers: NumberParser) -> tuple[Case, list[str]]:
    """Return the case, and the schema validation errors of its label."""
    fields, attributes = row.fields, _read_attributes(row.fields)
    if "calls" not in fields and "answer" not in fields:
        raise ValueError("give `calls` ([] if no call is expected), or the `answer` to a math problem")
    if "calls" not in fields:
        answer = _normalize_answer(row, numbers)
        return Case.model_validate(attributes | {"tools": [], "label": answer, "rules": "math"}), []

    calls = CALLS_ADAPTER.validate_python({"calls": _parse_calls_field(fields["calls"])})["calls"]
    if not (toolset := Toolset(attributes["tools"])):
        raise ValueError("the case has no tools. Pass them with --tools, or `tools=` in Python")
    parse_number = partial(numbers.parse_number, line=row.line)
    label = []
    for call in calls:
        if call["name"] not in toolset:
            raise ValueError(toolset.validate_call(call)[0])
        # No method could match a label that has "50" or "3,5" where the schema requires a number.
        arguments = _convert_numbers(call["args"], toolset[call["name"]].parameters, parse_number)
        label.append(coerce_tool_call(Call(name=call["name"], args=arguments), toolset))
    schemas = [tool.schema | {"function": tool.schema["function"] | {"name": tool.name}} for tool in toolset]
    errors = [error for call in label for error in toolset.validate_call(call)]
    return Case.model_validate(attributes | {"label": label, "tools": schemas}), errors


def _normalize_answer(row: Row, numbers: NumberParser) -> str:
    match row.fields["answer"]:
        case str(text):
            return numbers.normalize_answer(text, row.line)
        case float(value):  # A JSON number has no locale.
            return format_number(Decimal(str(value)))
        case value:
            return str(value)


def _parse_calls_field(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lstrip("[ \n")[:1] in ("{", "]"):
        parsed = json.loads(value)
        return parsed if isinstance(parsed, list) else [parsed]
    text = value if value.startswith("[") else f"[{value}]"
    # Every argument has a name, so `amount=3,5` can only be one value. Quoted, it is parsed as one.
    quoted = UNQUOTED_NUMBER.sub(
        lambda match: f'="{match[1]}"' if _needs_quotes(match[1]) else match[0], text
    )
    for candidate in (text, quoted):
        with suppress(ValueError):
            if calls := parse_calls(candidate):
                return calls
    raise ValueError(
        f'cannot parse the calls {value[:80]!r}. Write them as name(parameter="text", other=1.5)'
    )


def _needs_quotes(number: str | None) -> bool:
    return number is not None and not re.fullmatch(r"-?\d+\.\d+(?:[eE][-+]?\d+)?", number)


def _convert_numbers(value: Any, schema: Any, parse_number: Callable[[str], Decimal | None]) -> Any:
    """Replace each string in `value` by its number where `schema` accepts a number and no string."""
    if not isinstance(schema, dict):
        return value
    variants = [variant for variant in schema.get("anyOf", [schema]) if isinstance(variant, dict)]
    declared_types = [variant.get("type", "string") for variant in variants]
    types = {name for entry in declared_types for name in ([entry] if isinstance(entry, str) else entry)}
    if isinstance(value, str) and types & {"integer", "number"} and "string" not in types:
        if (number := parse_number(value)) is not None:
            return int(number) if number == number.to_integral_value() else float(number)
    elif isinstance(value, list):
        item_schema = next((variant["items"] for variant in variants if "items" in variant), None)
        return [_convert_numbers(item, item_schema, parse_number) for item in value]
    elif isinstance(value, dict):
        properties: Any = next((variant["properties"] for variant in variants if "properties" in variant), {})
        return {name: _convert_numbers(v, properties.get(name), parse_number) for name, v in value.items()}
    return value
