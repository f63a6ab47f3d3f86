"""Work on each tool of a toolset ahead of any query, as `warm` and `explore` do it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.graph import START, StateGraph

from self_demos.core.errors import UsageError
from self_demos.demos.context import QueryContext
from self_demos.demos.retrieval.tools import ToolRetriever
from self_demos.graph.adapters import NodeFactory
from self_demos.memory import Demo, DemoMemory
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.context import RunContext
from self_demos.runtime.usage import Usage


@dataclass
class Progress:
    pending: list[str]
    """The tools that needed work at the start."""
    estimated_tokens: int
    finished: list[str] = field(default_factory=list)
    demos: list[Demo] = field(default_factory=list)
    """Those stored so far."""
    usage: list[Usage] = field(default_factory=list)
    tool_calls: int = 0
    """The calls that `explore` has sent."""


def create_empty_state() -> State:
    return State(messages=[HumanMessage("")])


def get_tool_retriever(dependencies: AgentDependencies) -> tuple[ToolRetriever, DemoMemory]:
    """Return the retriever and its memory, or raise `UsageError` if there are no tool demos to store."""
    retriever = dependencies.retriever
    if not isinstance(retriever, ToolRetriever) or retriever.memory is None:
        raise UsageError("This requires tools and a memory. Omit `task` and `memory=False`.")
    return retriever, retriever.memory


def process_tools(
    dependencies: AgentDependencies,
    process_tool: Callable[[str, QueryContext, RunContext], Awaitable[list[Demo]]],
    status: Progress,
    progress: Callable[[Progress], object],
    concurrency: int,
) -> Progress:
    """Call `process_tool` for each pending tool, within the limits of one turn, and update `status`."""

    async def run_node(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
        demos = await process_tool(state["gaps"][0], dependencies.build_context(state, run.settings), run)
        return {"demos": [demo.model_dump() for demo in demos]}

    # A graph of one node, so that tools find the runtime that they would have in a real run.
    node = NodeFactory(dependencies, dependencies.writer.sample, budget_share=1).create_node(
        "generate", run_node
    )
    graph = (
        StateGraph(State).add_node("generate", node).add_edge(START, "generate").compile(checkpointer=False)
    )
    inputs: list[Any] = [create_empty_state() | {"gaps": [name]} for name in status.pending]
    for index, state in graph.batch_as_completed(inputs, {"max_concurrency": concurrency}):
        status.finished.append(status.pending[index])
        status.demos += [Demo(**demo) for demo in state["demos"]]
        status.usage += state["usage"]
        progress(status)
    return status
