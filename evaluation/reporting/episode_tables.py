"""Compute the tables of a report on episodes."""

from collections.abc import Callable
from operator import attrgetter
from statistics import fmean

from self_demos.evaluation.outcomes import Outcome
from self_demos.evaluation.reporting.tables import (
    PairedRuns,
    Row,
    Table,
    build_category_rows,
    build_count_rows,
    build_difference_rows,
    compute_accuracy,
    compute_mean_tokens,
    compute_percentage,
    describe_size,
)


def select_runs(runs: PairedRuns, *, needs_action: bool) -> PairedRuns:
    """Return `runs` on the cases that need an action, or on the others. It is empty if there are none."""
    first_run = next(iter(runs.values()))
    indices = [i for i, o in enumerate(first_run) if o.episode and o.episode.needs_action == needs_action]
    return {name: [run[index] for index in indices] for name, run in runs.items() if indices}


def build_episode_tables(runs: PairedRuns, against: str | None = None) -> list[Table]:
    """Return the non-empty tables. Cases that need no action are separate: doing nothing solves them."""
    action_runs, idle_runs = (select_runs(runs, needs_action=flag) for flag in (True, False))
    tables = []
    if action_runs:
        tables += [
            Table(f"Episodes that need an action: {describe_size(action_runs)}", _build_rows(action_runs)),
            Table("Cost of an episode that needs an action", _build_rows(action_runs, _build_cost_cells)),
            Table("Differences in solved (points)", build_difference_rows(action_runs, against)),
            Table("Solved (%) by category", build_category_rows(action_runs)),
        ]
    if idle_runs:
        tables += [Table(f"Episodes that need no action: {describe_size(idle_runs)}", _build_rows(idle_runs))]
    column_names = {"Won": "More", "Lost": "Fewer"}
    damage_rows = [
        {column_names.get(name, name): value for name, value in row.items()}
        for row in build_difference_rows(runs, against, attrgetter("is_damaged"))
    ]
    tables += [
        Table("Differences in damaged (points), on all cases", damage_rows),
        Table("Errors, on all cases", build_count_rows(runs, lambda outcome: outcome.error)),
    ]
    return [table for table in tables if table.rows]


def _build_score_cells(run: list[Outcome]) -> Row:
    return {
        "Solved": sum(outcome.exact for outcome in run),
        "Solved (%)": compute_accuracy(run),
        "Damaged": sum(outcome.is_damaged for outcome in run),
        "Damaged (%)": compute_percentage(outcome.is_damaged for outcome in run),
        "Tokens": compute_mean_tokens(run),
        "Requests": round(fmean(outcome.requests for outcome in run), 2),
        "Failed to run": sum(bool(outcome.failure) for outcome in run),
    }


def _build_cost_cells(run: list[Outcome]) -> Row:
    solved_count = sum(outcome.exact for outcome in run)
    token_count = sum(outcome.input_tokens + outcome.output_tokens for outcome in run)
    return {
        "Prompt tokens": round(fmean(outcome.input_tokens for outcome in run)),
        "Reply tokens": round(fmean(outcome.output_tokens for outcome in run)),
        "Tokens per solved": round(token_count / solved_count) if solved_count else "n/a",
        "Ahead of time, per toolset": round(fmean(outcome.ahead_tokens for outcome in run)),
        "Seconds": round(fmean(outcome.seconds for outcome in run), 1),
    }


def _build_rows(
    runs: PairedRuns, build_cells: Callable[[list[Outcome]], Row] = _build_score_cells
) -> list[Row]:
    return [{"Method": name} | build_cells(run) for name, run in runs.items()]
