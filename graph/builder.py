"""The graph: the paper's Figure 2, with a memory before it and tool execution after it."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Send

from self_demos.core.errors import UsageError
from self_demos.graph.adapters import NodeFactory, create_edge
from self_demos.graph.factory import Model, Options, build_dependencies
from self_demos.nodes.approve import approve
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.generate import generate, send_branches
from self_demos.nodes.remember import remember
from self_demos.nodes.respond import choose_after_respond, respond, send_pending_calls
from self_demos.nodes.retrieve import retrieve
from self_demos.nodes.route import choose_after_route, route
from self_demos.nodes.select import select
from self_demos.nodes.state import InputState, State
from self_demos.nodes.understand import understand
from self_demos.runtime.settings import Settings
from self_demos.tools.definition import ToolLike

DEMO_BUDGET_SHARE = 0.5
"""Work on demos may use this fraction of each limit, which leaves the rest for the answer."""
MAX_CONCURRENT_TASKS = 64
"""Under `invoke`, LangGraph would otherwise run only four more branches or calls than there are CPUs."""

type Graph = CompiledStateGraph[Any, Any, Any, Any]


def create_graph(
    model: Model = None,
    tools: Iterable[ToolLike] | None = None,
    *,
    checkpointer: Checkpointer = None,
    state_schema: type[State] = State,
    **options: Unpack[Options],
) -> Graph:
    """Create an agent that generates its own demos, answers with them, and stores them.

    Args:
        model: A chat model or `"provider:name"`. If None, the environment determines it.
        tools: Functions, `BaseTool`s, or bare schemas, whose calls are returned instead of executed.
        checkpointer: Persists threads, and lets a run wait for approval.
        state_schema: A subclass of `State`, with the keys that your tools read or write.
        **options: `seeds`, `memory`, `method`, `task`, `calling`, `writer`, `system_prompt` and `settings`.

    Raises:
        UsageError: If an argument is invalid.
    """
    dependencies = build_dependencies(model, tools, **options)
    toolset = dependencies.task.toolset
    # A server gives the same settings to a graph without tools.
    for name in dependencies.settings.always_offered if len(toolset) else ():
        if name not in toolset:
            raise UsageError(f"always_offered is invalid. {toolset.describe_unknown_tool(name)}.")
    builder = build_demo_graph(dependencies, state_schema, next_node="respond")
    nodes = NodeFactory(dependencies, dependencies.responder.sample, budget_share=1)
    builder.add_node("respond", nodes.create_node("respond", respond))
    builder.add_node("approve", nodes.create_node("approve", approve))
    builder.add_node("execute", nodes.create_execute_node())
    after_respond = create_edge(partial(choose_after_respond, dependencies=dependencies))
    builder.add_conditional_edges("respond", after_respond, ["approve", "execute", "respond", END])
    builder.add_conditional_edges("approve", create_edge(send_pending_calls), ["execute", "respond", END])
    builder.add_edge("execute", "respond")
    graph = builder.compile(checkpointer=checkpointer, name="self_demos")
    return graph.with_config(max_concurrency=MAX_CONCURRENT_TASKS)


def build_demo_graph(
    dependencies: AgentDependencies, state_schema: type[State], next_node: str
) -> StateGraph[Any, Any, Any, Any]:
    """Return a builder with the nodes that choose the demos, which end at `next_node`."""
    nodes = NodeFactory(dependencies, dependencies.writer.sample, DEMO_BUDGET_SHARE)
    input_schema = InputState if state_schema is State else state_schema
    builder: StateGraph[Any, Any, Any, Any] = StateGraph(state_schema, Settings, input_schema=input_schema)
    builder.add_node("route", nodes.create_node("route", route, starts_turn=True))
    builder.add_node("understand", nodes.create_node("understand", understand))
    builder.add_node("generate", nodes.create_node("generate", generate))
    builder.add_node("select", nodes.create_node("select", select))
    builder.add_node("remember", nodes.create_node("remember", remember))
    builder.add_node("retrieve", nodes.create_node("retrieve", retrieve))

    def choose_after_understand(state: State) -> list[Send] | str:
        if state["route"] == "retrieve":
            return "retrieve"
        return send_branches(state, dependencies, nodes.create_run_context("generate", state))

    builder.add_edge(START, "route")
    builder.add_conditional_edges("route", create_edge(choose_after_route), ["understand", "retrieve"])
    builder.add_conditional_edges(
        "understand", create_edge(choose_after_understand), ["generate", "select", "retrieve"]
    )
    builder.add_edge("generate", "select")
    builder.add_edge("select", "remember")
    builder.add_edge("remember", next_node)
    builder.add_edge("retrieve", next_node)
    return builder
