"""The `demos import` command."""

import datetime
import getpass
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import batched, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from self_demos.cli.options import ToolOptions, expand_options, show_spinner
from self_demos.cli.terminal import strip_control_characters
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from rich.progress import Progress

    from self_demos.memory import Demo, DemoMemory, TraceReader

BATCH_SIZE = 256
MAX_NAMED_ERRORS = 20
PROGRESS_INTERVAL_RECORDS = 50_000
"""Between two lines of progress, where there is no terminal to draw a bar on."""

Namespace = Annotated[
    str | None,
    typer.Option(
        help="Store for this user only. Default: your login name for a log, shared for a demo file."
    ),
]
Shared = Annotated[bool, typer.Option("--shared", help="Show a log's demos to every user.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Only the traces with this metadata. Repeatable."),
]
Date = Annotated[
    datetime.datetime | None,
    typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The day of traces without a timestamp."),
]


@expand_options
def import_demos(
    options: ToolOptions,
    file: Path,
    namespace: Namespace = None,
    shared: Shared = False,
    where: Where = None,
    date: Date = None,
) -> None:
    """Add the demos of a demo file, or of a log of OpenAI, Anthropic, LangChain, LangSmith or OpenTelemetry.

    With tools, a log's calls that do not fit them are left out.
    """
    if shared and namespace is not None:
        raise UsageError("--shared and --namespace exclude each other. Pass one of them.")
    filters, file = parse_filters(where or []), file.expanduser()
    with show_spinner():
        from self_demos.memory import DemoMemory, read_demos
        from self_demos.memory.traces.formats import is_log_file

    if is_log_file(file):
        owner = None if shared else namespace or getpass.getuser()
        _import_log(file, DemoMemory(), owner, options, filters, date and date.date())
        return
    with show_spinner("importing"):
        demos = read_demos(file)
        if filters or date or options != ToolOptions():
            raise UsageError(f"{file} is a demo file. --where, --date and tool options apply only to logs.")
        added = DemoMemory().add(demos, namespace)
    typer.echo(f"Added {len(added)} of {len(demos)} demos.")


def parse_filters(conditions: Iterable[str]) -> dict[str, str]:
    filters: dict[str, str] = {}
    for condition in conditions:
        key, separator, value = (part.strip() for part in condition.partition("="))
        if not (key and separator):
            raise UsageError(f"--where takes KEY=VALUE, such as solved=true, not {condition!r}.")
        if filters.setdefault(key, value) != value:
            raise UsageError(f"--where gives {key!r} two values. Import once for each.")
    return filters


def _import_log(
    file: Path,
    memory: DemoMemory,
    namespace: str | None,
    options: ToolOptions,
    filters: dict[str, str],
    date: datetime.date | None,
) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from self_demos.memory import TraceReader

    stored_count = len(memory.export(namespace))  # A store that cannot be used fails before a long read.
    tools = options.load_tools(use_atlas=False) or None
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        monitor = ReadMonitor(progress, file.stat().st_size)
        reader = TraceReader(
            file,
            where=filters,
            tools=tools,
            date=date,
            on_error=monitor.report_error,
            on_progress=monitor.advance,
        )
        demos = _select_latest((item.demo for item in reader), memory.max_demos)
        batches = progress.track(list(batched(demos, BATCH_SIZE, strict=False)), description="Embedding")
        added_count = sum(len(memory.add(batch, namespace)) for batch in batches)
    _print_counts(reader, len(demos), added_count, namespace)
    if (evicted_count := stored_count + added_count - memory.max_demos) > 0:
        evicted = _format_count(evicted_count, "older demo")
        typer.echo(f"Evicted {evicted}, since a namespace holds {memory.max_demos:,}.")
    if not demos:
        raise UsageError(f"{file} gave no demo, for the reasons above.")


class ReadMonitor:
    """Shows the progress and the errors of a `TraceReader` on standard error."""

    def __init__(self, progress: Progress, byte_count: int) -> None:
        self._progress = progress
        self._task = progress.add_task("Reading", total=byte_count or None)
        self._record_numbers, self._error_numbers = count(1), count(1)

    def advance(self, byte_count: int) -> None:
        self._progress.update(self._task, completed=byte_count)
        if (number := next(self._record_numbers)) % PROGRESS_INTERVAL_RECORDS == 0 and self._progress.disable:
            self._progress.console.out(f"Read {number:,} records.")

    def report_error(self, message: str) -> None:
        if (number := next(self._error_numbers)) <= MAX_NAMED_ERRORS:
            self._progress.console.out(strip_control_characters(message), highlight=False)
        elif number == MAX_NAMED_ERRORS + 1:
            self._progress.console.out("Further unreadable records are only counted.")


def _select_latest(demos: Iterable[Demo], max_count: int) -> list[Demo]:
    """Return up to `max_count` demos. The tool with the most loses its earliest, so rare tools stay."""
    by_tool: defaultdict[str, deque[Demo]] = defaultdict(deque)
    for number, demo in enumerate(demos, 1):
        by_tool[demo.calls[-1]["name"]].append(demo)
        if number > max_count:
            name = max(by_tool, key=lambda name: len(by_tool[name]))
            by_tool[name].popleft()
            if not by_tool[name]:
                del by_tool[name]
    return [demo for group in by_tool.values() for demo in group]


def _print_counts(reader: TraceReader, selected_count: int, added_count: int, namespace: str | None) -> None:
    records = _format_count(reader.record_count, "record")
    owner = "every user" if namespace is None else f"the namespace {namespace}"
    typer.echo(f"Read {records}. Added {_format_count(added_count, 'demo')} for {owner}.")
    counts = {str(reason): number for reason, number in reader.skip_counts.most_common()} | {
        "already stored, or deleted before": selected_count - added_count,
        f"beyond the {selected_count:,} that a namespace holds; each tool's last were kept": (
            reader.kept_count - selected_count
        ),
    }
    if lines := [f"{number:>9,}  {reason}" for reason, number in counts.items() if number]:
        typer.echo("\n".join(["Left out:", *lines]))


def _format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
