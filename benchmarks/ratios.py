"""Print the library's ratios to its peers. A ratio below 1 is better. No model is needed.

    python -m benchmarks.ratios [--demos 10000] [--rounds 100]

Errors, tokens and calls come from the outcomes in `results/`. Times are measured by this run.
"""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks import memory, overhead
from self_demos.evaluation import read_outcomes
from self_demos.evaluation.reporting.tables import pair_outcomes

OUTCOMES_PATH = Path(__file__).parent.parent / "results" / "ood.jsonl"
METHOD_PAIRS = [
    ("default", "paper"),
    ("default-warm", "few-shot"),
    ("default", "agent"),
    ("default-warm", "agent"),
]
METRICS = {
    "Errors": lambda outcome: not outcome.exact,
    "Tokens": lambda outcome: outcome.input_tokens + outcome.output_tokens,
    "Sequential calls": lambda outcome: outcome.waves,
}


def print_method_ratios() -> None:
    outcomes = [outcome for outcome in read_outcomes([OUTCOMES_PATH]) if outcome.calling == "native"]
    print("| Method / baseline | Cases |", " | ".join(METRICS), "|\n" + "| --- " * 5 + "|")
    recorded_methods = {outcome.method for outcome in outcomes}
    for method, baseline in filter(recorded_methods.issuperset, METHOD_PAIRS):
        runs = pair_outcomes(outcome for outcome in outcomes if outcome.method in (method, baseline))
        ratios = (
            fmean(map(metric, runs[method])) / fmean(map(metric, runs[baseline]))
            for metric in METRICS.values()
        )
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {method} / {baseline} | {len(runs[method])} | {cells} |")


def print_store_ratios(demo_count: int) -> None:
    measured, baseline = (memory.measure_store(name, demo_count) for name in ("sqlite", "community"))
    print(f"| {demo_count:,} demos | DemoMemory / community FAISS |\n| --- | --- |")
    for metric in measured:
        if metric.endswith(", ms"):
            print(f"| {metric.removesuffix(', ms')} | {measured[metric] / baseline[metric]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--demos", type=int, default=10_000, help="demos in each store")
    parser.add_argument("--rounds", type=int, default=overhead.ROUND_COUNT, help="repetitions of each query")
    options = parser.parse_args()
    print_method_ratios()
    print()
    print_store_ratios(options.demos)
    print()
    overhead.print_overhead_table(round_count=options.rounds)


if __name__ == "__main__":
    main()
