"""The built-in methods for episodes. Each one runs the library's graph to the end of the turn."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.methods.contenders import build_graph_options
from self_demos.evaluation.methods.stored import open_case_memory, require_stored_demos
from self_demos.evaluation.trial import Contender, Reply, Trial
from self_demos.graph import create_graph, explore
from self_demos.graph.builder import Graph
from self_demos.graph.factory import Options
from self_demos.memory import Demo, DemoMemory
from self_demos.runtime.conversation import Conversation

EXPLORE_SETTINGS = ("demos_per_tool", "max_calls")


def run_default_episode(trial: Trial, demos: Sequence[Demo] = ()) -> Reply:
    """Run the default method with a new memory that holds `demos`."""
    with open_case_memory(trial, demos) as memory:
        return build_reply(invoke_default_graph(trial, memory))


def invoke_default_graph(trial: Trial, memory: DemoMemory) -> dict[str, Any]:
    """Return the final state of the default method with `memory`."""
    options = build_graph_options(trial, "default") | Options(memory=memory)
    graph = create_graph(trial.model, trial.tools, checkpointer=InMemorySaver(), **options)
    return invoke_with_approval(graph, trial.case)


def invoke_with_approval(graph: Graph, case: Case, callbacks: Callbacks = None) -> dict[str, Any]:
    """Run `graph` on the query of `case`, approving every call, and return its final state."""
    # Branches and calls run sequentially, so that every run gets the same cached samples and tool results.
    config = RunnableConfig(max_concurrency=1, configurable={"thread_id": case.id}, callbacks=callbacks)
    state: dict[str, Any] = graph.invoke({"messages": [("user", case.query)]}, config)
    while interrupts := state.get("__interrupt__"):
        request = interrupts[0].value
        if not isinstance(request, dict) or "action_requests" not in request:
            raise RuntimeError(f"A tool interrupted the episode to ask for input: {request!r:.80}")
        decisions = [{"type": "approve"} for _ in request["action_requests"]]
        state = graph.invoke(Command(resume={"decisions": decisions}), config)
    return state


def build_reply(state: dict[str, Any]) -> Reply:
    return Reply(
        answer=state["answer"],
        demos=[Demo(**demo) for demo in state["demos"]],
        route=state["route"],
        usage=state["usage"],
        messages=Conversation(state["messages"]).turn,
    )


def run_stored_episode(trial: Trial) -> Reply:
    return run_default_episode(trial, require_stored_demos(trial))


def run_explored_episode(trial: Trial) -> Reply:
    """Run the default method with the demos of one exploration, which all cases with these tools share."""
    limits = {name: trial.settings.pop(name) for name in EXPLORE_SETTINGS if name in trial.settings}
    for name, value in limits.items():
        if not isinstance(value, int):
            raise UsageError(f"{name}={value} is invalid. Give an integer.")

    def explore_tools(tools: list[BaseTool]) -> list[Demo]:
        with closing(DemoMemory("sqlite://")) as memory:
            options = build_graph_options(trial, "default") | Options(memory=memory, writer=None)
            explore(trial.ahead, tools, namespace=None, hints=trial.hints, **limits, **options)
            return memory.export(None)

    return run_default_episode(trial, trial.prepare_once(explore_tools))


EPISODE_METHODS: dict[str, Contender] = {
    "default": run_default_episode,
    "default-explored": run_explored_episode,
    "default-stored": run_stored_episode,
}
