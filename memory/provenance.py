"""Where each argument of a demo comes from."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from self_demos.memory.demo import Demo
from self_demos.tools.calls import iterate_scalars

# Such as "T-904" or "ada@example.com" in a result that is prose. A date is not one.
_IDENTIFIER = re.compile(
    r"(?<![\w.-])(?:[\w.+-]+@[\w.-]+\w|(?!\d{4}-\d\d-\d\d)(?=[\w-]*\d)[\w-]{4,})", re.ASCII
)


class Argument(NamedTuple):
    tool: str
    path: str
    """The parameter, followed by any keys within it, joined by dots."""
    value: Any
    origin: Literal["query", "result", "constant"]
    supplier: str | None
    """If the origin is a result, the tool that returned it."""


def trace_arguments(demo: Demo) -> Iterator[Argument]:
    """Yield each scalar argument of `demo`, with its origin.

    A value that the query states comes from there. Otherwise it comes from the first earlier result that
    holds it, unless that call had been given it. Any other value is a constant.
    """
    query = demo.query.casefold()
    suppliers: dict[str, str] = {}
    passed_values: set[str] = set()
    for step in demo.steps:
        for call in step.calls:
            for path, value in iterate_scalars(call["args"]):
                text = str(value)
                passed_values.add(text)
                if text.casefold() in query and not (text in suppliers and len(text) < 3):
                    yield Argument(call["name"], path, value, "query", None)
                else:
                    supplier = suppliers.get(text)
                    yield Argument(call["name"], path, value, "result" if supplier else "constant", supplier)
        for call, result in zip(step.calls, step.results, strict=False):
            identifiers = _IDENTIFIER.findall(result) if isinstance(result, str) else []
            for _, value in iterate_scalars([result, identifiers]):
                if type(value) in (str, int) and str(value) not in passed_values:
                    suppliers.setdefault(str(value), call["name"])
