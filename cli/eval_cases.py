"""The cases of `self-demos eval`: loading them, and building them with `--build`."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from self_demos.cli.eval_options import EvalOptions
from self_demos.cli.importing import ReadMonitor, parse_filters
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.evaluation import Case


def load_selected_cases(options: EvalOptions, path: Path, has_episodes: bool) -> list[Case]:
    from self_demos.evaluation import load_cases
    from self_demos.evaluation.datasets.logs import is_log
    from self_demos.memory.files import read_seeds
    from self_demos.tools.sources import get_seeds_path

    tools = () if has_episodes else options.load_tools(use_atlas=False)
    try:
        return load_cases(
            path,
            tools,
            read_seeds(seeds_path) if (seeds_path := get_seeds_path(options.seeds)) else [],
            sample=options.sample,
            seed=options.seed,
            categories=options.category or (),
            ids=options.ids,
            decimal_separator=options.decimal_separator,
            episodes=has_episodes,
            ignore_case=options.ignore_case and not options.build,
            system_prompt=options.system_prompt,
        )
    except UsageError:
        if path.is_file() and is_log(path):
            raise UsageError(f"{path} is a log. Make cases of it first, with --build FILE.") from None
        raise


def write_built_cases(options: EvalOptions, path: Path, output_path: Path) -> None:
    """Write the cases of a log, or an out-of-demonstration test set of labelled queries."""
    from self_demos.evaluation import out_of_demonstration, write_cases
    from self_demos.evaluation.datasets.logs import is_log

    if output_path.resolve() == path.resolve():
        raise UsageError(f"--build would overwrite {path}. Pass another file.")
    if is_log(path):
        _write_logged_cases(options, path, output_path)
        return
    if options.where or options.environment:
        raise UsageError(f"{path} is not a log. With --build, --where and --environment apply only to logs.")
    cases = load_selected_cases(options, path, has_episodes=False)
    test_cases = out_of_demonstration(cases, options.seed)
    write_cases(test_cases, output_path)
    typer.echo(f"Wrote {len(test_cases)} cases, from {len(cases)} labelled queries, to {output_path}.")


def _write_logged_cases(options: EvalOptions, path: Path, output_path: Path) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from self_demos.evaluation import build_cases, write_cases
    from self_demos.evaluation.case import sample_cases
    from self_demos.memory import TraceReader

    filters, console = parse_filters(options.where or []), Console(stderr=True)
    tools = options.load_tools(use_atlas=False) or None
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        monitor = ReadMonitor(progress, path.stat().st_size)
        reader = TraceReader(
            path, where=filters, tools=tools, on_error=monitor.report_error, on_progress=monitor.advance
        )
        # With the user's tools, cases hold no schemas, so that each run tests the current ones.
        cases = build_cases(reader, episodes=bool(options.environment), logged_tools=not tools)
    counts = [
        *reader.skip_counts.most_common(),
        ("repeated query or follow-up", reader.kept_count - len(cases)),
    ]
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in counts if count) or "nothing"
    cases = [case for case in cases if not options.category or case.category in options.category]
    if not cases:
        raise UsageError(
            f"{path} gave no case. Left out: {left_out}. Check --where, --category and the tools."
        )
    sampled = sample_cases(cases, options.sample, options.seed)
    write_cases(sampled, output_path)
    typer.echo(f"Wrote {len(sampled):,} cases, from {reader.record_count:,} records, to {output_path}.")
    typer.echo(f"Left out: {left_out}.")
