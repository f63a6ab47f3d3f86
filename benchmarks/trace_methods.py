"""Methods for WorkBench that learn from a stronger model's traces. None sees the trace of its own case.

A trace is an OpenAI chat, with its `domain` and its verdict, `solved`, in `metadata`.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from episode_peers import INSTRUCTIONS, run_agent, run_dspy_react
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from nearest import pop_settings, select_nearest

from self_demos.evaluation import Reply, Trial
from self_demos.evaluation.methods.episodes import run_default_episode
from self_demos.evaluation.trial import Contender
from self_demos.memory import Demo, read_traces

FINAL_ANSWER = "Done."


class Step(NamedTuple):
    calls: list[ToolCall]
    results: list[str]


class Trace(NamedTuple):
    """A trace as it was recorded, with its failed calls and its whole results."""

    query: str
    steps: list[Step]
    metadata: dict[str, Any]


def parse_trace(record: dict[str, Any], id_prefix: str) -> Trace:
    """Read one chat. Every chat numbers its calls from 0, so their ids get `id_prefix`."""
    query, *messages = convert_to_messages(record["messages"])
    results = {m.tool_call_id: m.text for m in messages if isinstance(m, ToolMessage)}
    steps = [
        Step([c | {"id": f"{id_prefix}_{c['id']}"} for c in calls], [results[c["id"]] for c in calls])
        for message in messages
        if (calls := getattr(message, "tool_calls", None))
    ]
    return Trace(query.text, steps, record["metadata"])


def build_turns(trace: Trace, is_closed: bool) -> list[BaseMessage]:
    turns: list[BaseMessage] = [HumanMessage(trace.query)]
    for calls, results in trace.steps:
        turns.append(AIMessage("", tool_calls=calls))
        turns += [ToolMessage(text, tool_call_id=c["id"]) for c, text in zip(calls, results, strict=True)]
    return [*turns, AIMessage(FINAL_ANSWER)] if is_closed else turns


def build_dspy_events(trace: Trace, has_thoughts: bool) -> list[dict[str, Any]]:
    """Return the events that `ReAct` would have recorded in its history, had it made the trace's calls."""
    from dspy.adapters.types.tool import ToolCallResults, ToolCalls

    submit = ToolCall(name="submit", args={"answer": FINAL_ANSWER}, id=f"{trace.steps[0].calls[0]['id']}_end")
    events = []
    for calls, results in [*trace.steps, Step([submit], [json.dumps(submit["args"])])]:
        made = [ToolCalls.ToolCall(id=call["id"], name=call["name"], args=call["args"]) for call in calls]
        outputs = ToolCallResults.from_tool_calls_and_values(made, results)
        # The text format has a field for a thought, which would otherwise read "None".
        thought = {"next_thought": f"The next step is {calls[0]['name']}."} if has_thoughts else {}
        events.append(thought | {"tool_calls": ToolCalls(tool_calls=made, tool_call_results=outputs)})
    return [{"request": trace.query} | events[0], *events[1:]]


def create_trace_methods(path: Path) -> dict[str, Contender]:
    """Return the methods that use the traces in `path`, by name."""
    lines = path.read_text().splitlines()
    traces = [parse_trace(json.loads(line), f"example_{index}") for index, line in enumerate(lines)]

    @cache
    def import_demos(is_solved_only: bool) -> Sequence[Demo]:
        return read_traces(path, where={"solved": True} if is_solved_only else None)

    def select_traces(trial: Trial, k: int, is_solved_only: bool) -> list[Trace]:
        """Return the `k` nearest traces of the case's domain that make a call, nearest last."""
        candidates = [
            trace
            for trace in traces
            if trace.steps
            and trace.metadata["domain"] == trial.case.category
            and (trace.metadata["solved"] or not is_solved_only)
            and not trial.case.is_revealed_by(Demo(query=trace.query))
        ]
        indices = select_nearest([trace.query for trace in candidates], trial.case.query, k)
        return [candidates[index] for index in reversed(indices)]

    def run_imported(trial: Trial) -> Reply:
        [solved] = pop_settings(trial, solved=True)
        return run_default_episode(trial, import_demos(solved))

    def run_selector(trial: Trial) -> Reply:
        k, solved, instructed, closed = pop_settings(trial, k=2, solved=True, instructed=False, closed=False)
        turns = [turn for trace in select_traces(trial, k, solved) for turn in build_turns(trace, closed)]
        return run_agent(trial, INSTRUCTIONS if instructed else "", turns)

    def run_dspy(trial: Trial) -> Reply:
        k, solved, instructed = pop_settings(trial, k=2, solved=True, instructed=False)
        nearest = select_traces(trial, k, solved)
        events = [event for trace in nearest for event in build_dspy_events(trace, trial.calling == "text")]
        return run_dspy_react(trial, INSTRUCTIONS if instructed else "", events)

    return {"default-imported": run_imported, "agent-selector": run_selector, "dspy-react-knn": run_dspy}
