"""Streaming the JSON values of a log file, in bounded memory."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from self_demos.core.errors import UsageError
from self_demos.memory.files import MAX_FILE_BYTES
from self_demos.memory.traces.messages import is_message
from self_demos.memory.traces.spans import list_batched_spans

MAX_RECORD_CHARS = MAX_FILE_BYTES


class Record(NamedTuple):
    location: str
    """Such as "line 3"."""
    data: Any
    error: str = ""
    """Why there is no `data`."""


def read_records(path: Path, on_progress: Callable[[int], None] | None = None) -> Iterator[Record]:
    """Yield the values of JSON Lines or of indented JSON, and each item of a list of them.

    Args:
        path: The file. It is decompressed if its name ends in `.gz`.
        on_progress: Called after each value, with the number of the file's bytes that were read.

    Raises:
        UsageError: The file cannot be read.
    """
    try:
        with path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if path.suffix == ".gz" else raw
            with io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)), "surrogateescape") as file:
                for number, text in _join_lines(_read_lines(file)):
                    yield from _parse_value(number, text)
                    if on_progress:
                        on_progress(raw.tell() if raw.seekable() else 0)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _read_lines(file: io.TextIOBase) -> Iterator[str]:
    """Yield each line, cut just past the size limit."""
    read_line = partial(file.readline, MAX_RECORD_CHARS + 1)
    for line in iter(read_line, ""):
        yield line
        while line and not line.endswith("\n"):
            line = read_line()


def _join_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text of each value.

    Indentation delimits a value of several lines. Brackets could not, as a truncated line leaves some open.
    """
    start, text, is_list, is_open = 0, io.StringIO(), False, False
    for number, line in enumerate(lines, 1):
        if start and line.startswith(("{", "[")) and not (is_list and is_open):
            yield start, text.getvalue()
            start = 0
        if not line.isspace():
            is_open = line.rstrip().endswith(("{", "[", ","))
        if not start and is_open and not line.isspace():
            start, text, is_list = number, io.StringIO(), line.strip() == "["
        if start and text.tell() <= MAX_RECORD_CHARS:
            text.write(line)
        if start and line.startswith(("}", "]")) and not is_open:
            yield start, text.getvalue()
            start = 0
        elif not start and not line.isspace():
            yield number, line
    if start:
        yield start, text.getvalue()


def _parse_value(number: int, text: str) -> Iterator[Record]:
    location = f"line {number}"
    try:
        if len(text) > MAX_RECORD_CHARS:
            raise ValueError(
                f"it is larger than {MAX_RECORD_CHARS >> 20} MB. Write a list as JSON Lines: jq -c '.[]'"
            )
        # Encoding fails on the bytes that decoding escaped. Python's logs may hold NaN, which becomes null.
        value = json.loads(text.rstrip().encode(), parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        cause = f"it is not JSON ({error.msg}, column {error.colno})"
        yield Record(f"line {number + error.lineno - 1}", None, cause)
    except UnicodeError:
        yield Record(location, None, "it is not Unicode. Save the file as UTF-8")
    except RecursionError:
        yield Record(location, None, "it is nested too deeply")
    except ValueError as error:
        yield Record(location, None, str(error))
    else:
        yield from _split_value(location, value)


def _split_value(location: str, value: Any) -> Iterator[Record]:
    """Yield the parts of a list or a batch as records, so that a bad one does not lose the others."""
    if isinstance(value, list) and not any(map(is_message, value)):
        yield from (Record(f"{location}, item {number}", item) for number, item in enumerate(value, 1))
    elif spans := list_batched_spans(value):
        yield from (Record(f"{location}, span {number}", span) for number, span in enumerate(spans, 1))
    else:
        yield Record(location, value)
