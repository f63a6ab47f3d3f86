"""Run `self-demos eval` on TOP (Chen et al., 2020; Agarwal et al., 2022), with labelled demos in memory.

    pip install "dspy==3.5.*"
    python benchmarks/top.py DIRECTORY --split tune --per-domain 5 -m default-imported -m agent-selector

DIRECTORY holds `tools.json`, with the schemas of each domain, and `demos.jsonl`, `tune.jsonl` and
`report.jsonl`, whose lines have a `domain`, a `query`, `calls`, a `hinglish_query` and `hinglish_calls`.
Other options go to the command. The methods, with their default settings:

    default-imported                               The graph, with every demo in one memory
    agent:required=false                           `create_agent`, without demos
    agent-selector:k=5,form=turns,required=false   With the k nearest demos of the domain, nearest last
    dspy-knn:k=5,bootstrap=0                       `KNNFewShot`, which first answers `bootstrap` of them

The forms are `turns` (each call returns "OK"), `guide` (as in LangChain's few-shot guide), `closed`
(`turns` with a final "Done.") and `text` (in the system prompt). `required` sets `tool_choice`.
"""

import argparse
import json
import sys
import tempfile
import threading
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from nearest import GUIDE_RESULT, build_example_turns, format_examples, pop_settings, select_demos
from peers import compile_dspy_knn, invoke_agent, invoke_dspy

from self_demos.cli import main
from self_demos.core.errors import UsageError
from self_demos.evaluation import Case, Reply, Trial, write_cases
from self_demos.evaluation.case import sample_cases
from self_demos.evaluation.methods.contenders import METHODS, build_graph_options, invoke_graph
from self_demos.evaluation.methods.embeddings import CACHED_EMBEDDINGS
from self_demos.graph.factory import Options
from self_demos.memory import Demo, DemoMemory

SYSTEM_PROMPT = (
    "Call the one tool that serves the user's request. "
    "Copy each value word for word from the request, and omit the parameters that it does not give."
)
TURN_FORMS = {"turns": ("OK", ""), "guide": (GUIDE_RESULT, ""), "closed": ("OK", "Done.")}
"""The result of each example call, and the answer that follows it."""

type DemosByDomain = dict[str, list[Demo]]


def read_records(path: Path, is_hinglish: bool) -> list[dict[str, Any]]:
    """Return the `domain` of each line, with its `query` and `calls` in one language."""
    prefix = "hinglish_" if is_hinglish else ""
    return [
        {"domain": record["domain"], "query": record[f"{prefix}query"], "calls": record[f"{prefix}calls"]}
        for record in map(json.loads, path.read_text().splitlines())
    ]


def read_demos(directory: Path, is_hinglish: bool) -> DemosByDomain:
    demos = defaultdict(list)
    for record in read_records(directory / "demos.jsonl", is_hinglish):
        demos[record.pop("domain")].append(Demo(**record, source="imported"))
    return demos


def read_cases(directory: Path, split: str, is_hinglish: bool) -> list[Case]:
    """Return the cases of `split`. A line has one group in both languages, so they share their samples."""
    tools = json.loads((directory / "tools.json").read_text())
    return [
        Case(
            id=f"{split}-{line}-hinglish" if is_hinglish else f"{split}-{line}",
            group=f"{split}-{line}",
            category=record["domain"],
            query=record["query"],
            label=record["calls"],
            tools=tools[record["domain"]],
            instructions=SYSTEM_PROMPT,
        )
        for line, record in enumerate(read_records(directory / f"{split}.jsonl", is_hinglish), 1)
    ]


def sample_domains(cases: list[Case], per_domain: int | None, seed: int) -> list[Case]:
    """Return `per_domain` cases of each domain. A larger sample extends a smaller one."""
    return [
        case
        for domain in sorted({case.category for case in cases})
        for case in sample_cases([case for case in cases if case.category == domain], per_domain, seed)
    ]


class ImportedMethod:
    """The default method with one memory, which is filled when the first case needs it."""

    def __init__(self, demos: DemosByDomain) -> None:
        self._demos = [demo for domain_demos in demos.values() for demo in domain_demos]
        self._lock, self._get_memory = threading.Lock(), cache(self._create_memory)

    def __call__(self, trial: Trial) -> Reply:
        with self._lock:
            memory = self._get_memory()
        return invoke_graph(trial, build_graph_options(trial, "default") | Options(memory=memory))

    def _create_memory(self) -> DemoMemory:
        memory = DemoMemory("sqlite://", embeddings=CACHED_EMBEDDINGS)
        memory.add(self._demos)
        return memory


def run_agent(trial: Trial) -> Reply:
    return invoke_agent(trial, SYSTEM_PROMPT, [], *pop_settings(trial, required=False))


def run_agent_with_selector(trial: Trial, demos: DemosByDomain) -> Reply:
    k, form, required = pop_settings(trial, k=5, form="turns", required=False)
    examples = select_demos(demos[trial.case.category], trial.case.query, k)[::-1]
    if form == "text":
        return invoke_agent(trial, f"{SYSTEM_PROMPT}\n\n{format_examples(examples)}", [], required)
    if form not in TURN_FORMS:
        raise UsageError(f"There is no form {form!r}. Choose from: {', '.join(TURN_FORMS)}, text.")
    return invoke_agent(trial, SYSTEM_PROMPT, build_example_turns(examples, *TURN_FORMS[form]), required)


def run_dspy_knn(trial: Trial, demos: DemosByDomain) -> Reply:
    k, bootstrap_count = pop_settings(trial, k=5, bootstrap=0)
    limits = {"max_bootstrapped_demos": bootstrap_count, "max_labeled_demos": k}
    return invoke_dspy(trial, compile_dspy_knn(trial, SYSTEM_PROMPT, demos[trial.case.category], k, **limits))


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("directory", type=Path, help="The data. It must be the first argument.")
    parser.add_argument("--split", choices=["tune", "report"], required=True)
    parser.add_argument("--per-domain", type=int, metavar="N", help="Cases of each domain. Default: all.")
    parser.add_argument("--hinglish", action="store_true", help="Use the Hinglish cases and demos.")
    parser.add_argument("--seed", type=int, default=0, help="The random seed of the sample.")
    arguments, eval_options = parser.parse_known_args()
    demos = read_demos(arguments.directory, arguments.hinglish)
    cases = read_cases(arguments.directory, arguments.split, arguments.hinglish)
    METHODS["default-imported"] = ImportedMethod(demos)
    METHODS["agent"] = run_agent
    METHODS["agent-selector"] = partial(run_agent_with_selector, demos=demos)
    METHODS["dspy-knn"] = partial(run_dspy_knn, demos=demos)
    with tempfile.TemporaryDirectory() as directory:
        cases_path = Path(directory, f"{arguments.split}.jsonl")
        write_cases(sample_domains(cases, arguments.per_domain, arguments.seed), cases_path)
        sys.argv[1:] = ["eval", str(cases_path), "--ignore-case", *eval_options]
        main()


if __name__ == "__main__":
    run_benchmark()
