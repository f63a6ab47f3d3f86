"""Plot accuracy against tokens, and against each numeric setting that a run varied."""

import io
from collections import defaultdict

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from self_demos.evaluation.methods.registry import parse_method_name
from self_demos.evaluation.reporting.intervals import compute_paired_interval
from self_demos.evaluation.reporting.tables import PairedRuns, compute_accuracy, compute_mean_tokens

MARKERS = "osD^vP"
COLOR_COUNT = 10
LEGEND_ROW_COUNT = 22
TOKENS_LABEL = "Tokens per query"

type Sweep = dict[str, dict[float, str]]
"""For each series of runs that differ in one setting only: the run name by the setting's value."""


def render_plot(runs: PairedRuns, image_format: str) -> bytes:
    """Return the plots of `runs` as one reproducible image. `image_format` is "svg" or "png"."""
    image = io.BytesIO()
    with rc_context({"text.parse_math": False, "svg.hashsalt": "", "svg.fonttype": "none"}):
        _build_figure(runs).savefig(image, format=image_format, metadata={"Date": None})
    return image.getvalue()


def _build_figure(runs: PairedRuns) -> Figure:
    sweeps = _find_sweeps(runs)
    figure = Figure(figsize=(9, 4.5 + 3 * len(sweeps)), layout="constrained")
    grid = figure.add_gridspec(1 + len(sweeps), 2, height_ratios=[1.5] + [1] * len(sweeps))
    metric = "Solved" if next(iter(runs.values()))[0].episode else "Exact"
    _plot_overview(
        runs, figure.add_subplot(grid[0, :], xlabel=TOKENS_LABEL, ylabel=f"{metric} (%), with 95% interval")
    )
    for row, (setting, sweep) in enumerate(sweeps.items(), 1):
        accuracy_axes = figure.add_subplot(grid[row, 0], xlabel=setting, ylabel="Exact accuracy (%)")
        token_axes = figure.add_subplot(grid[row, 1], xlabel=setting, ylabel=TOKENS_LABEL)
        _plot_sweep(runs, sweep, accuracy_axes, token_axes)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


def _plot_overview(runs: PairedRuns, axes: Axes) -> None:
    for index, (name, run) in enumerate(runs.items()):
        marker = MARKERS[index // COLOR_COUNT % len(MARKERS)]
        tokens = compute_mean_tokens(run)
        [point] = axes.plot(tokens, compute_accuracy(run), marker, markersize=9, label=name)
        lower, upper = compute_paired_interval(
            [outcome.exact for outcome in run], [outcome.group for outcome in run]
        )
        axes.vlines(tokens, 100 * max(lower, 0), 100 * upper, point.get_color(), alpha=0.4)
    axes.set_xlim(0, 1.08 * max(1, *map(compute_mean_tokens, runs.values())))
    column_count = 1 + len(runs) // LEGEND_ROW_COUNT
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small", ncols=column_count)


def _plot_sweep(runs: PairedRuns, sweep: Sweep, accuracy_axes: Axes, token_axes: Axes) -> None:
    for series_name, run_names in sweep.items():
        values = sorted(run_names)
        series = [runs[run_names[value]] for value in values]
        accuracy_axes.plot(values, list(map(compute_accuracy, series)), "o-")
        token_axes.plot(values, list(map(compute_mean_tokens, series)), "o-", label=series_name)
    for axes in (accuracy_axes, token_axes):
        axes.set_xticks(sorted({value for run_names in sweep.values() for value in run_names}))
    token_axes.legend(frameon=False, fontsize="small")


def _find_sweeps(runs: PairedRuns) -> dict[str, Sweep]:
    """Return the sweep of each numeric setting that has several values in otherwise equal runs."""
    all_series: dict[tuple[str, str], dict[float, str]] = defaultdict(dict)
    for run_name, run in runs.items():
        base_name, settings = parse_method_name(run[0].method)
        for setting, value in settings.items():
            if type(value) in (int, float):
                fixed_settings = [f"{key}={other}" for key, other in settings.items() if key != setting]
                series_name = " ".join([base_name, *fixed_settings]) + run_name.removeprefix(run[0].method)
                all_series[setting, series_name][value] = run_name
    sweeps: dict[str, Sweep] = defaultdict(dict)
    for (setting, series_name), run_names in all_series.items():
        if len(run_names) > 1:
            sweeps[setting][series_name] = run_names
    return sweeps
