"""Learn WorkBench from ratings alone: start with an empty memory, and rate each run by the sandbox's verdict.

    python benchmarks/learning.py tasks.jsonl DIRECTORY -m rated -m unrated --model PROVIDER:NAME

The tasks run in a seeded order, in concurrent batches, and a batch is rated when it ends. `unrated` is the
control: it keeps the demos that it generates, and gets no rating. Settings may follow, as in `rated:n=0`.
DIRECTORY holds a memory for each method, `outcomes.jsonl` and `learning.svg`. The same command resumes.
It needs the packages of `workbench.py`.
"""

import argparse
import logging
import sys
from collections import defaultdict
from contextlib import closing
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from workbench import convert_task, create_sandbox, read_tasks

from self_demos.core.hashing import compute_digest
from self_demos.evaluation import Case, Evaluation, Outcome, Reply, Trial, read_outcomes
from self_demos.evaluation.methods.episodes import build_reply, invoke_default_graph
from self_demos.evaluation.methods.registry import parse_method_name
from self_demos.graph import record_feedback
from self_demos.memory import DemoMemory

NAMESPACE = "learner"
WINDOW_SIZE = 30
"""The number of runs in each moving average."""


def run_batch(
    cases: list[Case], method: str, memory: DemoMemory, **options: Any
) -> list[tuple[Outcome, dict[str, Any] | None]]:
    """Return the outcome and the final state of each case, in order. A run that raised has no state."""
    states = {}

    def run_episode(trial: Trial) -> Reply:
        trial.settings["namespace"] = NAMESPACE
        states[trial.case.id] = state = invoke_default_graph(trial, memory)
        return build_reply(state)

    contenders = dict.fromkeys(["rated", "unrated"], run_episode)
    evaluation = Evaluation(cases, [method], environment=create_sandbox, contenders=contenders, **options)
    outcomes = {outcome.case: outcome for outcome in evaluation}
    return [(outcomes[case.id], states.get(case.id)) for case in cases]


def run_method(cases: list[Case], method: str, outcomes_path: Path, batch_size: int, **options: Any) -> None:
    """Run the cases that `outcomes_path` lacks. A run that failed is not rated, and counts as unsolved."""
    completed_ids = {outcome.case for outcome in read_outcomes([outcomes_path]) if outcome.method == method}
    pending_cases = [case for case in cases if case.id not in completed_ids]
    is_rated = parse_method_name(method)[0] == "rated"
    memory_path = outcomes_path.with_name(f"memory-{compute_digest(method)}.db").absolute()
    with closing(DemoMemory(f"sqlite:///{memory_path}")) as memory:
        for batch in batched(pending_cases, batch_size, strict=False):
            results = run_batch(list(batch), method, memory, concurrency=batch_size, **options)
            if all(outcome.failure for outcome, _ in results):
                sys.exit(f"Every run of a batch failed. The same command retries it. {results[0][0].failure}")
            for outcome, state in results:
                # The outcome is saved first, so that a resumed run never finds its own trace in memory.
                with outcomes_path.open("a") as file:
                    file.write(outcome.model_dump_json(exclude_defaults=True) + "\n")
                if is_rated and state and not outcome.failure:
                    record_feedback(state, score=int(outcome.exact), memory=memory, namespace=NAMESPACE)
                completed_ids.add(outcome.case)
            solved_count = sum(outcome.exact for outcome, _ in results)
            print(f"{method}: {len(completed_ids)} of {len(cases)} run, {solved_count} solved in this batch")


def select_action_runs(outcomes: list[Outcome]) -> dict[str, dict[int, Outcome]]:
    """Return each method's outcomes by run number, without the tasks that doing nothing solves."""
    runs: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        runs[outcome.method].append(outcome)
    numbered = {
        method: {number: o for number, o in enumerate(run, 1) if o.episode and o.episode.needs_action}
        for method, run in runs.items()
    }
    return {method: run for method, run in numbered.items() if run}


def count_tokens(outcome: Outcome) -> int:
    return outcome.input_tokens + outcome.output_tokens


def plot_runs(runs: dict[str, dict[int, Outcome]], path: Path) -> None:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    total_axes, rate_axes, token_axes = figure.subplots(1, 3, sharex=True)
    for method, run in runs.items():
        numbers, outcomes = list(run), list(run.values())
        totals = [sum(outcome.exact for outcome in outcomes[: index + 1]) for index in range(len(outcomes))]
        total_axes.step(numbers, totals, where="post", label=method)
        windows = [outcomes[end - WINDOW_SIZE : end] for end in range(WINDOW_SIZE, len(outcomes) + 1)]
        window_ends = numbers[WINDOW_SIZE - 1 :]
        rate_axes.plot(window_ends, [100 * fmean(outcome.exact for outcome in w) for w in windows])
        token_axes.plot(window_ends, [fmean(map(count_tokens, window)) for window in windows])
    titles = [
        "Tasks solved",
        f"Solved (%) of the last {WINDOW_SIZE}",
        f"Mean tokens of the last {WINDOW_SIZE}",
    ]
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set(title=title, xlabel="Runs", ylim=0)
        axes.grid(alpha=0.3)
    total_axes.legend(frameon=False)
    with rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def print_halves(runs: dict[str, dict[int, Outcome]]) -> None:
    for method, run in runs.items():
        outcomes = list(run.values())
        halves = batched(outcomes, (len(outcomes) + 1) // 2, strict=False)
        for name, half in zip(("first", "second"), halves, strict=False):
            print(
                f"{method}, {name} half: {sum(o.exact for o in half)} of {len(half)} solved, "
                f"{sum(o.is_damaged for o in half)} damaged, {sum(bool(o.failure) for o in half)} failed "
                f"to run, {fmean(map(count_tokens, half)):.0f} tokens a task"
            )


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tasks", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("-m", "--method", action="append", help="Repeatable. Default: rated.")
    parser.add_argument("--model", metavar="PROVIDER:NAME")
    parser.add_argument("--limit", type=int, metavar="N", help="Stop after N tasks. With 0, only plot.")
    parser.add_argument("--category", action="append", metavar="DOMAIN", help="Only this domain. Repeatable.")
    parser.add_argument("--batch-size", type=int, default=4, metavar="N", help="Default: 4.")
    parser.add_argument("--seed", type=int, default=0, help="The random seed of the order.")
    parser.add_argument("--reply-tokens", type=int, metavar="N", help="The token limit of a reply.")
    parser.add_argument("--cache", type=Path, metavar="FILE", help="The response cache.")
    arguments = parser.parse_args()
    logging.getLogger("self_demos").setLevel(logging.ERROR)
    tasks = [t for t in read_tasks(arguments.tasks) if t["domain"] in (arguments.category or [t["domain"]])]
    cases = sorted(map(convert_task, tasks), key=lambda case: compute_digest(arguments.seed, case.id))
    arguments.directory.mkdir(parents=True, exist_ok=True)
    outcomes_path = arguments.directory / "outcomes.jsonl"
    outcomes_path.touch()
    options = {"models": [arguments.model], "reply_tokens": arguments.reply_tokens, "cache": arguments.cache}
    for method in arguments.method or ["rated"]:
        run_method(cases[: arguments.limit], method, outcomes_path, arguments.batch_size, **options)
    runs = select_action_runs(read_outcomes([outcomes_path]))
    print_halves(runs)
    plot_runs(runs, arguments.directory / "learning.svg")


if __name__ == "__main__":
    run_benchmark()
