"""Build cases from the logs that `demos import` reads."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.evaluation.case import Case, normalize_query
from self_demos.memory import TracedDemo
from self_demos.memory.traces.formats import is_log_file
from self_demos.memory.traces.records import read_records
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolDefinition


def is_log(path: Path) -> bool:
    """Return whether `path` is a log. A file of cases has a `query`, and may have a log's keys beside it."""
    if not is_log_file(path):
        return False
    first_record = next(read_records(path)).data if path.is_file() else None
    return not (isinstance(first_record, dict) and "query" in first_record)


def build_cases(
    traces: Iterable[TracedDemo], *, episodes: bool = False, logged_tools: bool = True
) -> list[Case]:
    """Return a case for each distinct query of a log, labelled by its last trace.

    A follow-up to another case is left out, since its query holds both requests and its calls serve one.
    The logged system prompt is left out too: it is not redacted, and a gate should test the current one.

    Args:
        traces: A `TraceReader`.
        episodes: Label a case with all its calls, instead of those of its first step.
        logged_tools: Give a case the tool definitions that were logged with it, if any.
    """
    cases = {}
    for trace in traces:
        demo, query = trace.demo, normalize_query(trace.demo.query)
        label = demo.calls if episodes else demo.steps[0].calls
        case_id = compute_digest(query)  # Unlike a position, it stays the same as the log grows.
        cases[query] = Case(
            id=case_id,
            group=case_id,
            category=label[-1]["name"],
            query=demo.query,
            label=label,
            tools=_select_logged_tools(trace) if logged_tools and not episodes else [],
            today=demo.date,
        )
    return [case for query, case in cases.items() if cases.keys().isdisjoint(_list_earlier_queries(query))]


def _list_earlier_queries(query: str) -> list[str]:
    """Return each proper prefix of the lines of `query`."""
    return list(accumulate(query.splitlines()[:-1], lambda prefix, line: f"{prefix}\n{line}"))


def _select_logged_tools(trace: TracedDemo) -> list[dict[str, Any]]:
    """Return the logged definitions that have a schema, unless they lack a tool that the trace calls."""
    tools = {}
    for tool in trace.tools:
        with suppress(UsageError):  # A provider's built-in tool, such as web search.
            definition = ToolDefinition.from_tool(tool)
            tools[definition.name] = tool
    toolset = Toolset(tools.values())
    return list(tools.values()) if all(call["name"] in toolset for call in trace.demo.calls) else []
