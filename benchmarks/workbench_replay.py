"""Check the WorkBench environment by replaying known calls through the runner, without a model.

    python benchmarks/workbench_replay.py tasks.jsonl [traces.jsonl]

Every label must solve its task. A trace is an OpenAI chat with the task's `id` and its verdict, `solved`,
in `metadata`, and must get the same verdict here.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import convert_to_messages
from workbench import Task, convert_task, create_sandbox, read_tasks

from self_demos.evaluation import Evaluation, Reply, Trial
from self_demos.tools.calls import Call


def replay_calls(tasks: list[Task], calls_by_id: dict[str, list[Call]]) -> set[str]:
    """Return the ids of the tasks that their calls solve."""

    def replay(trial: Trial) -> Reply:
        tools = {tool.name: tool for tool in trial.tools}
        for call in calls_by_id[trial.case.id]:
            with suppress(Exception):  # A recorded call may be invalid.
                tools[call["name"]].invoke(call["args"])
        return Reply()

    with tempfile.TemporaryDirectory() as directory:
        evaluation = Evaluation(
            [convert_task(task) for task in tasks if task["id"] in calls_by_id],
            ["replay"],
            [FakeListChatModel(responses=[])],
            environment=create_sandbox,
            contenders={"replay": replay},
            cache=Path(directory, "replies.db"),
        )
        return {outcome.case for outcome in evaluation if outcome.exact}


def check_scorer(tasks_path: Path, traces_path: Path | None = None) -> bool:
    tasks = read_tasks(tasks_path)
    solved_count = len(replay_calls(tasks, {task["id"]: task["calls"] for task in tasks}))
    print(f"Labels: {solved_count} of {len(tasks)} solved")
    if not traces_path:
        return solved_count == len(tasks)
    traces = {t["metadata"]["id"]: t for t in map(json.loads, traces_path.read_text().splitlines())}
    calls_by_id = {
        task_id: [c for m in convert_to_messages(trace["messages"]) for c in getattr(m, "tool_calls", [])]
        for task_id, trace in traces.items()
    }
    solved_ids = replay_calls(tasks, calls_by_id)
    mismatches = solved_ids ^ {task_id for task_id, trace in traces.items() if trace["metadata"]["solved"]}
    print(f"Traces: {len(solved_ids)} of {len(traces)} solved. Different verdicts: {sorted(mismatches)}")
    return solved_count == len(tasks) and not mismatches


if __name__ == "__main__":
    sys.exit(not check_scorer(*map(Path, sys.argv[1:])))
