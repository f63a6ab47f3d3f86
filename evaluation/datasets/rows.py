"""Split a CSV or JSON Lines file into rows of named fields."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

DELIMITERS = ",;\t|"


class Row(NamedTuple):
    line: int
    """The line on which the row starts, counted from 1."""
    fields: dict[str, Any]
    """Non-empty values by lower-case field name."""


class RowError(ValueError):
    """The row that starts on `line` is invalid."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def read_csv_rows(text: str) -> tuple[list[Row], str]:
    """Return the rows below the first one that has a `query` column, and the delimiter.

    Raises:
        RowError: There is no header, or a row is malformed.
    """
    for delimiter in DELIMITERS:
        records = _read_records(text, delimiter)
        headers = ([cell.strip().lower() for cell in cells] for _, cells in records)
        if header := next((names for names in headers if len(names) > 1 and "query" in names), None):
            rows = [_create_csv_row(line, header, cells) for line, cells in records]
            return [row for row in rows if row.fields], delimiter
    raise RowError(1, "no header names the columns `query` and `calls` (or `answer`)")


def read_json_rows(text: str) -> list[Row]:
    """Return one row for each non-empty line.

    Raises:
        RowError: A line is not a JSON object.
    """
    rows = []
    for line, source in enumerate(text.split("\n"), 1):
        if not source.strip():
            continue
        try:
            fields = json.loads(source)
        except json.JSONDecodeError as error:
            message = f"column {error.colno} is not JSON ({error.msg}). Write one object on each line"
            raise RowError(line, message) from error
        except RecursionError as error:
            raise RowError(line, "the JSON is nested too deeply") from error
        except ValueError as error:
            raise RowError(line, str(error)) from error
        if not isinstance(fields, dict):
            raise RowError(line, 'a case must be an object such as {"query": "...", "calls": [...]}')
        rows.append(_create_row(line, fields))
    return rows


def _read_records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise RowError(line, f"the row is not valid CSV ({error})") from error


def _create_csv_row(line: int, header: list[str], cells: list[str]) -> Row:
    if extra_cells := [cell for cell in cells[len(header) :] if cell.strip()]:
        raise RowError(
            line,
            f"the row has more cells than the header, starting with {extra_cells[0][:40]!r}. "
            "Put quotes around a cell that contains the delimiter",
        )
    return _create_row(line, dict(zip(header, cells, strict=False)))


def _create_row(line: int, fields: dict[str, Any]) -> Row:
    stripped = {
        name.strip().lower(): value.strip() if isinstance(value, str) else value
        for name, value in fields.items()
    }
    return Row(line, {name: value for name, value in stripped.items() if value not in ("", None)})
