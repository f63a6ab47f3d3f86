"""Run `self-demos eval` on WorkBench (Styles et al., 2024), with the peers as additional methods.

    pip install --no-deps nemo-gym==0.7.0 && pip install pandas "dspy==3.5.*"
    python benchmarks/workbench.py tasks.jsonl --per-template 1 --idle 6 -m agent -m default

nemo-gym holds the sandbox, and only `dspy-react` needs DSPy. Each line of the task file has an `id`, a
`domain`, a `template`, a `query`, and in `calls` the writes that solve it. Other options go to the command.

`--traces FILE` adds these methods, shown with their default settings. `solved=false` uses every trace.

    default-imported:solved=true                                    The graph, with the traces imported
    agent-selector:k=2,solved=true,instructed=false,closed=false    `create_agent`, after the k nearest traces
    dspy-react-knn:k=2,solved=true,instructed=false                 `ReAct`, with them as its history

`instructed` adds the instructions of `agent-instructed`, and `closed` ends each trace with an answer.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from episode_peers import EPISODE_PEERS
from langchain_core.tools import BaseTool, StructuredTool
from resources_servers.workplace_assistant.utils import get_tools
from trace_methods import create_trace_methods

from self_demos.cli import main
from self_demos.evaluation import Case, Sandbox, write_cases
from self_demos.evaluation.methods.episodes import EPISODE_METHODS

TODAY = date(2023, 11, 30)
SYSTEM_PROMPT = (
    "Today is Thursday, 2023-11-30, and the time is 00:00. "
    "Meetings must not start before 9am or end after 6pm."
)
READ_ONLY_VERBS = {"search", "get", "find"}
CASE_SENSITIVE_COLUMNS = ("status", "list_name", "board")
TABLE_ATTRIBUTES = {
    "analytics": "_plots_data",
    "calendar": "_calendar_events",
    "customer_relationship_manager": "_crm_data",
    "email": "_emails",
    "project_management": "_project_tasks",
}

type Task = dict[str, Any]


class Workplace:
    """The fresh state and the tools of one domain."""

    def __init__(self, domain: str) -> None:
        self._domain, self._state = domain, get_tools([domain])
        self.tools = [_create_tool(s, self._state["functions"][s["name"]]) for s in self._state["schemas"]]

    def read_table(self) -> pd.DataFrame:
        """Return the domain's records, normalised as in nemo-gym's `is_correct`.

        That function loads all five domains twice for each verdict, although only one can change.
        """
        table = getattr(self._state["containers"][self._domain], TABLE_ATTRIBUTES[self._domain]).copy()
        for column in table.columns.difference(CASE_SENSITIVE_COLUMNS):
            table[column] = table[column].map(lambda value: value.lower() if isinstance(value, str) else None)
        return table


def _create_tool(schema: dict[str, Any], function: Callable[..., Any]) -> BaseTool:
    def call_function(**arguments: Any) -> str:
        result = function(**arguments)
        if isinstance(result, str):
            return result
        # pandas represents an empty cell as NaN, which is not JSON.
        return json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None))

    is_read_only = not READ_ONLY_VERBS.isdisjoint(schema["name"].split("_"))
    return StructuredTool(
        name=schema["name"],
        description=schema["description"],
        args_schema=schema["parameters"],
        func=call_function,
        metadata={"read_only": is_read_only, "toolset": "workbench"},
    )


@cache
def compute_table(domain: str, calls_json: str) -> pd.DataFrame:
    """Return the records of `domain` after a JSON list of calls."""
    workplace = Workplace(domain)
    tools = {tool.name: tool for tool in workplace.tools}
    for call in json.loads(calls_json):
        tool = tools[call["name"]]
        with suppress(Exception):  # As in `is_correct`.
            tool.invoke(call["args"])
    return workplace.read_table()


def create_sandbox(case: Case) -> Sandbox:
    """The environment. A task is solved if the final state equals the state after its labelled writes."""
    workplace = Workplace(case.category)
    return Sandbox(
        workplace.tools,
        check=lambda _: workplace.read_table().equals(compute_table(case.category, json.dumps(case.label))),
        has_changed=lambda: not workplace.read_table().equals(compute_table(case.category, "[]")),
        system_prompt=SYSTEM_PROMPT,
        today=TODAY,
    )


def read_tasks(path: Path) -> list[Task]:
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def convert_task(task: Task) -> Case:
    return Case(
        id=task["id"],
        group=task["template"],
        category=task["domain"],
        query=task["query"],
        label=task["calls"],
    )


def sample_tasks(tasks: list[Task], per_template: int | None, idle_count: int | None) -> list[Task]:
    """Return the first `per_template` tasks of each template that need an action, and `idle_count` others.

    The idle tasks cover as many templates as possible. By default, a sample has none, and a full run has all.
    """
    action_tasks = _rank_within_template(task for task in tasks if task["calls"])
    idle_tasks = sorted(_rank_within_template(t for t in tasks if not t["calls"]), key=lambda pair: pair[0])
    if idle_count is None and per_template is not None:
        idle_count = 0
    selected = [pair for pair in action_tasks if per_template is None or pair[0] <= per_template]
    return [task for _, task in selected + idle_tasks[:idle_count]]


def _rank_within_template(tasks: Iterable[Task]) -> list[tuple[int, Task]]:
    counts: Counter[str] = Counter()
    ranked = []
    for task in tasks:
        counts[task["template"]] += 1
        ranked.append((counts[task["template"]], task))
    return ranked


def run_benchmark() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("tasks", type=Path, help="The task file. It must be the first argument.")
    parser.add_argument("--per-template", type=int, metavar="N", help="Tasks that need an action.")
    parser.add_argument("--idle", type=int, metavar="N", help="Tasks that need none, in all.")
    parser.add_argument("--traces", type=Path, metavar="FILE", help="A stronger model's traces.")
    arguments, eval_options = parser.parse_known_args()
    tasks = sample_tasks(read_tasks(arguments.tasks), arguments.per_template, arguments.idle)
    EPISODE_METHODS.update(
        EPISODE_PEERS | (create_trace_methods(arguments.traces) if arguments.traces else {})
    )
    with tempfile.TemporaryDirectory() as directory:
        cases_path = Path(directory, arguments.tasks.with_suffix(".jsonl").name)
        write_cases(map(convert_task, tasks), cases_path)
        sys.argv[1:] = ["eval", str(cases_path), "--environment", "__main__:create_sandbox", *eval_options]
        main()


if __name__ == "__main__":
    run_benchmark()
