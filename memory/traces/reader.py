"""Streaming the demos of a log, with filters, deduplication and counts."""

import datetime
import logging
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import FIFOCache
from langgraph.checkpoint.base import BaseCheckpointSaver

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.memory.demo import Demo
from self_demos.memory.traces.extraction import SkipReason, convert_turns
from self_demos.memory.traces.formats import Trace, TraceParser
from self_demos.memory.traces.records import Record, read_records
from self_demos.memory.traces.threads import read_threads
from self_demos.memory.traces.turns import Turn, split_turns
from self_demos.memory.traces.values import normalize_value
from self_demos.tools.calls import iterate_scalars
from self_demos.tools.definition import ToolLike
from self_demos.tools.toolset import Toolset

MAX_OPEN_TURNS = 2_000
"""How many later turns a turn waits for a record that continues it."""
MAX_REMEMBERED_DEMOS = 100_000
"""How far back a duplicate is recognised."""

type TraceSource = str | PathLike[str] | BaseCheckpointSaver[Any]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TracedDemo:
    """A demo with what its log says about it. Only `demo` is redacted."""

    demo: Demo
    location: str
    """Such as "line 3"."""
    metadata: dict[str, Any]
    system_prompt: str
    tools: list[dict[str, Any]]
    """The tool definitions, as they were logged."""


class _OpenTurn(NamedTuple):
    events: list[str]
    """A digest of each call, then of each result and the answer. A continuation has them all."""
    outcome: TracedDemo | SkipReason


class TraceReader:
    """Iterates once over the demos of a log, in bounded memory.

    Args:
        source: A log file, or a LangGraph checkpointer.
        where: Metadata that a trace must have. A key may be a dotted path. Values are compared as text
            without case, and a list matches if one of its items does.
        tools: If given, calls that do not fit them are left out.
        date: The day of the traces that have no timestamp.
        on_error: Called with a message that names an unreadable record. Default: log a warning.
        on_progress: Called with the number of the file's bytes that were read.

    Attributes:
        record_count: The records read so far.
        kept_count: The demos yielded so far.
        skip_counts: The records and turns that gave no demo, by reason.

    Raises:
        UsageError: While iterating, if the file or every one of its records is unreadable.
    """

    def __init__(
        self,
        source: TraceSource,
        *,
        where: Mapping[str, object] | None = None,
        tools: Iterable[ToolLike] | None = None,
        date: datetime.date | None = None,
        on_error: Callable[[str], None] = logger.warning,
        on_progress: Callable[[int], None] | None = None,
    ) -> None:
        self.record_count = self.kept_count = 0
        self.skip_counts: Counter[SkipReason] = Counter()
        if isinstance(source, BaseCheckpointSaver):
            self._name, self._records = "the checkpointer", read_threads(source)
        else:
            self._name, self._records = str(source), read_records(Path(source).expanduser(), on_progress)
        self._where = {key: _format_value(value) for key, value in (where or {}).items()}
        self._toolset = None if tools is None else Toolset(tools)
        self._date, self._on_error = date, on_error
        self._parser = TraceParser()
        self._last_tools: list[dict[str, Any]] = []

    def __iter__(self) -> Iterator[TracedDemo]:
        seen: FIFOCache[str, None] = FIFOCache(MAX_REMEMBERED_DEMOS)
        for outcome in self._collapse_turns(self._read_turns()):
            if isinstance(outcome, SkipReason):
                self.skip_counts[outcome] += 1
            elif (key := compute_digest(outcome.demo.query.casefold(), outcome.demo.calls)) in seen:
                self.skip_counts[SkipReason.DUPLICATE] += 1
            else:
                seen[key] = None
                self.kept_count += 1
                yield outcome

    def _read_turns(self) -> Iterator[tuple[str, _OpenTurn]]:
        first_error = ""
        for record in self._records:
            self.record_count += 1
            try:
                yield from self._convert_record(record)
            except (UsageError, RecursionError) as error:
                cause = error if isinstance(error, UsageError) else "it is nested too deeply"
                self.skip_counts[SkipReason.UNREADABLE] += 1
                self._on_error(f"Skipped {record.location} of {self._name}: {cause}.")
                first_error = first_error or f"{record.location}: {cause}"
        if first_error and self.skip_counts[SkipReason.UNREADABLE] == self.record_count:
            raise UsageError(f"Cannot read any trace from {self._name}. In {first_error}.")

    def _convert_record(self, record: Record) -> Iterator[tuple[str, _OpenTurn]]:
        """Yield each turn of a record, after a key that is the same in every record of that turn."""
        if record.error:
            raise UsageError(record.error)
        trace = self._parser.parse_record(record.data)
        if not (turns := split_turns(trace.messages)):
            self.skip_counts[SkipReason.NO_CONVERSATION] += 1
        elif not self._matches_filter(trace):
            self.skip_counts[SkipReason.FILTERED] += 1
        else:
            yield from self._convert_trace(trace, turns, record.location)

    def _convert_trace(
        self, trace: Trace, turns: list[Turn], location: str
    ) -> Iterator[tuple[str, _OpenTurn]]:
        if trace.tools != self._last_tools:  # Open turns share one copy of the definitions.
            self._last_tools = trace.tools
        outcomes = convert_turns(turns, self._toolset, trace.date or self._date)
        for turn, outcome in zip(turns, outcomes, strict=True):
            events = _list_events(turn)
            key = compute_digest(turn.query, events[:1])
            if trace.has_failed and turn is turns[-1]:
                yield key, _OpenTurn([*events, "error"], SkipReason.FAILED)
            elif isinstance(outcome, SkipReason):
                yield key, _OpenTurn(events, outcome)
            else:
                demo = TracedDemo(outcome, location, trace.metadata, trace.system_prompt, self._last_tools)
                yield key, _OpenTurn(events, demo)

    def _collapse_turns(self, turns: Iterable[tuple[str, _OpenTurn]]) -> Iterator[TracedDemo | SkipReason]:
        """Yield the most complete version of each turn. A log of requests repeats it at every step."""
        open_turns: OrderedDict[str, _OpenTurn] = OrderedDict()
        for key, turn in turns:
            if known := open_turns.get(key):
                shorter, longer = sorted((turn, known), key=_measure_progress)
                if set(shorter.events) <= set(longer.events):
                    turn = longer
                    yield SkipReason.DUPLICATE
                else:
                    yield known.outcome
            open_turns[key] = turn
            if len(open_turns) > MAX_OPEN_TURNS:
                yield open_turns.popitem(last=False)[1].outcome
        yield from (turn.outcome for turn in open_turns.values())

    def _matches_filter(self, trace: Trace) -> bool:
        fields = iterate_scalars(trace.metadata) if self._where else ()
        return self._where.items() <= {(path, _format_value(value)) for path, value in fields}


def read_traces(
    source: TraceSource,
    *,
    where: Mapping[str, object] | None = None,
    tools: Iterable[ToolLike] | None = None,
    date: datetime.date | None = None,
) -> list[Demo]:
    """Return a demo for each user turn that led to calls, in a log file or a checkpointer's threads.

    The arguments are those of `TraceReader`. An unreadable record is skipped, and named in a warning.

    Raises:
        UsageError: The file, or every one of its records, is unreadable.
    """
    return [item.demo for item in TraceReader(source, where=where, tools=tools, date=date)]


def _list_events(turn: Turn) -> list[str]:
    calls = [compute_digest(index, e.call) for index, e in enumerate(turn.executions)]
    results = [compute_digest(index, e.result) for index, e in enumerate(turn.executions) if e.has_result]
    return [*calls, *results, *([compute_digest(turn.answer)] if turn.answer and calls else [])]


def _measure_progress(turn: _OpenTurn) -> tuple[int, bool]:
    """Only a later record can show that the user corrected a turn."""
    return len(turn.events), turn.outcome is SkipReason.CORRECTED


def _format_value(value: object) -> str:
    return normalize_value(value) or str(value).casefold()
