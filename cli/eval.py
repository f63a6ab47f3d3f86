"""`self-demos eval`: compare methods on labelled cases, and gate a build on the result."""

import getpass
import logging
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from self_demos.cli.eval_cases import load_selected_cases, write_built_cases
from self_demos.cli.eval_options import EvalOptions
from self_demos.cli.options import expand_options, show_spinner, start_model
from self_demos.cli.terminal import strip_control_characters
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.evaluation import Case, Evaluation, Gate, Outcome, Report


@expand_options
def eval_command(
    options: EvalOptions,
    data: Annotated[
        Path | None, typer.Argument(help="Your cases (.jsonl, .csv), a log, or a public dataset.")
    ] = None,
) -> None:
    """Measure accuracy and cost on labelled cases. No tool is run without --environment."""
    with show_spinner():
        from self_demos.evaluation import Report, read_outcomes

    _validate_options(options, data)
    gate = _create_gate(options, data)
    if data and options.build:
        write_built_cases(options, data.expanduser(), options.build)
        return
    stored_outcomes = read_outcomes(options.outcomes or [])
    has_episodes = bool(options.environment) or any(outcome.episode for outcome in stored_outcomes)
    cases = load_selected_cases(options, data, has_episodes) if data else []
    if options.outcomes:
        runs, outcomes = _select_stored_outcomes(options, stored_outcomes, cases)
    else:
        evaluation = _create_evaluation(options, cases)
        runs = list(dict.fromkeys((job.method.name, job.method.calling) for job in evaluation.jobs))
        outcomes = _run_with_progress(evaluation)
        if gate and len(outcomes) < len(evaluation):
            sys.exit("Gate failed: the evaluation was interrupted.")
    if runs:  # This also orders the report's rows as the methods were given.
        outcomes = [
            outcome for run in runs for outcome in outcomes if (outcome.method, outcome.calling) == run
        ]
    has_passed = _output_report(Report(outcomes, cases, options.against), options.report or [])
    if gate:
        result = gate.check_outcomes(outcomes, cases)
        typer.echo(strip_control_characters(str(result)), err=not result.passed)
        has_passed = result.passed
    if not has_passed:
        raise typer.Exit(1)


def _validate_options(options: EvalOptions, data: Path | None) -> None:
    from self_demos.evaluation.reporting.report import validate_report_path

    for path in options.report or []:
        validate_report_path(path)
    if not data and (options.build or not options.outcomes):
        raise UsageError("Pass a file of cases, or the outcomes of an earlier run with --from.")
    if options.environment and (options.tools or options.openapi or options.mcp):
        raise UsageError("--environment supplies the tools. Omit --tools, --openapi and --mcp.")
    if options.where and not options.build:
        raise UsageError("--where selects the traces of a log. Pass --build too.")


def _create_gate(options: EvalOptions, data: Path | None) -> Gate | None:
    from self_demos.evaluation import Gate, read_outcomes

    if options.fail_under is None and options.baseline is None and options.tolerance is None:
        return None
    if not data or options.build:
        raise UsageError("A gate checks a run on every case. Pass the file of cases, and omit --build.")
    if options.baseline and options.out and options.baseline.resolve() == options.out.resolve():
        raise UsageError("--out would write a regression into the baseline. Pass another file.")
    baseline = read_outcomes([options.baseline]) if options.baseline else None
    return Gate(fail_under=options.fail_under, baseline=baseline, tolerance=options.tolerance)


def _select_stored_outcomes(
    options: EvalOptions, outcomes: list[Outcome], cases: list[Case]
) -> tuple[list[tuple[str, str]], list[Outcome]]:
    """Return the methods and calling modes that the options name, and the outcomes of the chosen cases.

    Raises:
        UsageError: A method that a gate must check has no outcome.
    """
    from self_demos.evaluation.methods.registry import expand_method_names

    case_ids, categories = {case.id for case in cases}, options.category
    selected = [
        outcome
        for outcome in outcomes
        if (not cases or outcome.case in case_ids) and (not categories or outcome.category in categories)
    ]
    names = [*(options.method or []), *(options.agent or [])]
    runs: list[tuple[str, str]] = [*expand_method_names(names, options.calling or ["native", "text"])]
    missing_names = {name for name, _ in runs} - {outcome.method for outcome in selected}
    if missing_names and (options.baseline or options.fail_under is not None):
        raise UsageError(f"--from has no outcome of {min(missing_names)}, so the gate cannot check it.")
    return runs, selected


def _create_evaluation(options: EvalOptions, cases: list[Case]) -> Evaluation:
    from self_demos.evaluation import Evaluation
    from self_demos.evaluation.methods.agents import AgentMethod
    from self_demos.tools.sources import import_object

    agents = {reference: import_object(reference) for reference in options.agent or []}
    is_episode = bool(options.environment)
    methods = [AgentMethod(name, agent, episodes=is_episode) for name, agent in agents.items()]
    uses_model = options.method or not methods or any(method.uses_model for method in methods)
    if options.model and not uses_model:
        raise UsageError("The agent has its own model. Omit --model, or name a function that takes `model`.")
    return Evaluation(
        cases,
        options.method,
        [start_model(name) for name in options.model or [""]] if uses_model else [None],
        environment=import_object(options.environment) if options.environment else None,
        writer=start_model(options.writer, "Writer") if options.writer else None,
        calling=options.calling or ["native"],
        agents=agents,
        namespace=options.namespace or getpass.getuser(),
        reply_tokens=options.reply_tokens,
        out=options.out,
        keep=options.keep,
        cache=options.cache,
        concurrency=options.concurrency,
    )


def _output_report(report: Report, paths: list[Path]) -> bool:
    """Print `report` and write it to `paths`. Return whether every job ran."""
    Console(width=None if sys.stdout.isatty() else 200).print(report)
    for path in paths:
        report.write(path)
    if failures := [outcome.failure for outcome in report.outcomes if outcome.failure]:
        typer.echo(
            f"{len(failures)} failed to run, and count as wrong. Run again to retry. {failures[0]}", err=True
        )
    return not failures


def _run_with_progress(evaluation: Evaluation) -> list[Outcome]:
    """Run `evaluation` and return its outcomes, or after Ctrl-C those that completed."""
    # Warnings about rejected demos are noise here, since the scores measure their effect.
    logging.getLogger("self_demos").setLevel(logging.ERROR)
    results: list[Outcome] = []
    reported_names: set[str] = set()
    console = Console(stderr=True)
    columns = [*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn()]
    job_count = len(evaluation)
    log_interval = max(job_count // 20, 10)
    try:
        with (
            Progress(*columns, console=console, speed_estimate_period=1800) as progress,
            closing(iter(evaluation)) as outcomes,
        ):
            task = progress.add_task("", total=job_count)
            for outcome in outcomes:
                for name in sorted(set(outcome.answered_by) - reported_names):
                    reported_names.add(name)
                    console.print(strip_control_characters(f"Answered by: {name}"), markup=False)
                results.append(outcome)
                progress.advance(task)
                if not console.is_terminal and len(results) % log_interval == 0:
                    minutes = (progress.tasks[0].time_remaining or 0) / 60
                    console.print(f"{len(results)} of {job_count}, about {minutes:.0f} min left")
    except KeyboardInterrupt:
        console.print(f"Stopped at {len(results)} of {job_count}. The same command resumes from the cache.")
    return results
