"""Compute the tables of a report, independently of their output format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from self_demos.evaluation.outcomes import Outcome
from self_demos.evaluation.reporting.intervals import compute_paired_interval

type Row = dict[str, str | float]
type Metric = Callable[[Outcome], bool]
type PairedRuns = dict[str, list[Outcome]]
"""The outcomes of each run by its display name, all on the same cases and in the same order."""


class Table(NamedTuple):
    title: str
    rows: list[Row]


def group_outcomes(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """Group `outcomes` by method, calling mode and model, in the order of their cases' ids.

    A run's name includes the calling mode or the model only if that differs between runs.
    """
    runs: dict[tuple[str, str, str], dict[str, Outcome]] = defaultdict(dict)
    for outcome in outcomes:
        runs[outcome.method, outcome.calling, outcome.model][outcome.case] = outcome
    varying_indices = [index for index in (1, 2) if len({key[index] for key in runs}) > 1]
    return {
        ", ".join(key[index] for index in (0, *varying_indices)): [run[case_id] for case_id in sorted(run)]
        for key, run in runs.items()
    }


def pair_outcomes(outcomes: Iterable[Outcome]) -> PairedRuns:
    """As `group_outcomes`, keeping the cases that every run completed."""
    runs = group_outcomes(outcomes)
    case_ids = [{outcome.case for outcome in run} for run in runs.values()]
    shared_ids = set.intersection(*case_ids) if runs else set()
    return {name: [o for o in run if o.case in shared_ids] for name, run in runs.items() if shared_ids}


def compute_percentage(values: Iterable[float]) -> float:
    """Return the mean of `values` as a percentage with one decimal."""
    return round(100 * fmean(values), 1)


def compute_accuracy(run: Iterable[Outcome]) -> float:
    """Return the exact accuracy as a percentage."""
    return compute_percentage(outcome.exact for outcome in run)


def compute_mean_tokens(run: Sequence[Outcome]) -> int:
    """Return the mean of input plus output tokens per query."""
    return round(fmean(outcome.input_tokens + outcome.output_tokens for outcome in run))


def describe_size(runs: PairedRuns) -> str:
    first_run = next(iter(runs.values()))
    return f"{len(first_run)} cases in {len({outcome.group for outcome in first_run})} groups"


def build_tables(runs: PairedRuns, against: str | None = None) -> list[Table]:
    """Return the tables that have rows.

    Args:
        runs: At least one run.
        against: Show only the differences from this method, such as `few-shot` or `few-shot@text`.
    """
    size = describe_size(runs)
    tables = [
        Table(f"Accuracy (%) on {size}", [_build_accuracy_row(name, run) for name, run in runs.items()]),
        Table("Tokens for a query", [_build_token_row(name, run) for name, run in runs.items()]),
        Table("Model calls for a query", [_build_request_row(name, run) for name, run in runs.items()]),
        Table("Differences in exact accuracy (points)", build_difference_rows(runs, against)),
        Table("Exact accuracy (%) by category", build_category_rows(runs)),
        Table("Errors", build_count_rows(runs, lambda outcome: outcome.error)),
        Table(
            "Wrong answers by the demos written for them",
            build_count_rows(runs, lambda outcome: outcome.demos),
        ),
        Table(
            "Wrong answers with a value copied from a demo",
            build_count_rows(runs, lambda outcome: "copied" if outcome.copied else ""),
        ),
    ]
    return [table for table in tables if table.rows]


def build_model_tables(runs: PairedRuns) -> list[Table]:
    """Return a table of the runs that a model answered under another name than the requested one, if any."""
    rows: list[Row] = [
        {"Method": name, "Requested": run[0].model, "Answered by": ", ".join(names)}
        for name, run in runs.items()
        if (names := sorted({model for outcome in run for model in outcome.answered_by}))
    ]
    return [Table("Models", rows)] if rows else []


def _build_accuracy_row(name: str, run: list[Outcome]) -> Row:
    return {
        "Method": name,
        "Exact": compute_accuracy(run),
        "Partial": compute_percentage(outcome.partial for outcome in run),
        "Authors' rule": compute_percentage(outcome.loose for outcome in run),
        "Tokens": compute_mean_tokens(run),
        "Failed to run": sum(bool(outcome.failure) for outcome in run),
    }


def _build_token_row(name: str, run: list[Outcome]) -> Row:
    return {
        "Method": name,
        "Prompt": round(fmean(outcome.input_tokens for outcome in run)),
        "Reply": round(fmean(outcome.output_tokens for outcome in run)),
        "Total": compute_mean_tokens(run),
        "With shared prompts": round(
            fmean(outcome.input_tokens + outcome.output_tokens - outcome.repeated_tokens for outcome in run)
        ),
        "Ahead of time": round(fmean(outcome.ahead_tokens for outcome in run)),
    }


def _build_request_row(name: str, run: list[Outcome]) -> Row:
    return {
        "Method": name,
        "Calls": round(fmean(outcome.requests for outcome in run), 2),
        "Only one (%)": compute_percentage(outcome.requests == 1 for outcome in run),
        "Sequential": round(fmean(outcome.waves for outcome in run), 2),
        "At most two (%)": compute_percentage(outcome.waves <= 2 for outcome in run),
        "Seconds": round(fmean(outcome.seconds for outcome in run), 1),
    }


def build_difference_rows(
    runs: PairedRuns, against: str | None, metric: Metric = attrgetter("exact")
) -> list[Row]:
    """Compare `metric` between each pair of runs, or between each run and the method `against`."""
    if against is None:
        return [
            _build_difference_row(name, baseline, runs, metric) for baseline, name in combinations(runs, 2)
        ]
    baselines = [
        name
        for name, (first, *_) in runs.items()
        if against in (first.method, f"{first.method}@{first.calling}")
    ]
    return [
        _build_difference_row(name, baseline, runs, metric)
        for baseline in baselines
        for name in runs
        if name != baseline
    ]


def _build_difference_row(name: str, baseline: str, runs: PairedRuns, metric: Metric) -> Row:
    differences = [metric(a) - metric(b) for a, b in zip(runs[name], runs[baseline], strict=True)]
    lower, upper = compute_paired_interval(differences, [outcome.group for outcome in runs[name]])
    return {
        "Method": name,
        "Against": baseline,
        "Difference": compute_percentage(differences),
        "95% from": round(100 * lower, 1),
        "95% to": round(100 * upper, 1),
        "Won": differences.count(1),
        "Lost": differences.count(-1),
    }


def build_category_rows(runs: PairedRuns) -> list[Row]:
    case_counts = Counter(sorted(outcome.category for outcome in next(iter(runs.values()))))
    if len(case_counts) <= 1:
        return []
    return [
        {"Method": name}
        | {
            f"{category} ({count})": compute_accuracy(
                outcome for outcome in run if outcome.category == category
            )
            for category, count in case_counts.items()
        }
        for name, run in runs.items()
    ]


def build_count_rows(runs: PairedRuns, classify: Callable[[Outcome], str]) -> list[Row]:
    """Count each run's outcomes by the non-empty results of `classify`, the most frequent first."""
    counts_by_run = {name: Counter(filter(None, map(classify, run))) for name, run in runs.items()}
    columns = [column for column, _ in sum(counts_by_run.values(), Counter[str]()).most_common()]
    if not columns:
        return []
    return [
        {"Method": name} | {column: counts[column] for column in columns}
        for name, counts in counts_by_run.items()
    ]
