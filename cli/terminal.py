"""Printing users' and models' text safely on a terminal."""

import re
from collections.abc import Mapping, Sequence

import typer

MAX_CELL_CHARS = 100


def strip_control_characters(text: str) -> str:
    """Remove the characters with which a model or a tool could control the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def format_line(text: str, max_chars: int) -> str:
    """Return `text` as one printable line of at most `max_chars`."""
    line = strip_control_characters(" ".join(text.split()))
    return line if len(line) <= max_chars else f"{line[: max_chars - 1]}…"


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print each row on one line, so that `grep` and `cut` work on the output."""
    lines = [
        list(rows[0]),
        *([format_line(str(cell), MAX_CELL_CHARS) for cell in row.values()] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines))
