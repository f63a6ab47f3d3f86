"""Turns node functions into runnables that serve both `invoke` and `ainvoke`."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import set_config_context
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime
from langgraph.types import Command, Overwrite

from self_demos.core.concurrency import run_async, run_sync
from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.execute import execute
from self_demos.nodes.state import State, Update
from self_demos.runtime.authorization import resolve_settings
from self_demos.runtime.client import ModelClient, SampleFunction
from self_demos.runtime.context import RunContext
from self_demos.runtime.notes import Notes
from self_demos.runtime.usage import UsageTracker
from self_demos.tools.execution import ToolHandler, ToolOutput, create_tool_node

PROGRESS_KEYS = ("route", "reason", "understanding", "candidates", "selected", "demos", "notes")
ACCUMULATED_KEYS = ("candidates", "usage", "notes", "elapsed_seconds")

type NodeFunction = Callable[[State, AgentDependencies, RunContext], Awaitable[Update]]


class CoroutineRunnable(Runnable[State, Any]):
    """LangGraph traces each node already. A `RunnableLambda` would trace it a second time."""

    def __init__(
        self, name: str, function: Callable[[State, RunnableConfig], Coroutine[Any, Any, Any]]
    ) -> None:
        self.name, self._function = name, function

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return run_sync(self._function(input, config or {}))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return await run_async(self._function(input, config or {}))


@dataclass(frozen=True)
class NodeFactory:
    """Creates nodes that use one model, and may spend `budget_share` of each of the turn's limits."""

    dependencies: AgentDependencies
    sample: SampleFunction
    budget_share: float

    def create_node(
        self, name: str, function: NodeFunction, *, starts_turn: bool = False
    ) -> CoroutineRunnable:
        async def run_node(state: State, _: RunnableConfig) -> Update:
            run = self.create_run_context(name, State(messages=[]) if starts_turn else state)
            update = _finish_step(name, await function(state, self.dependencies, run), run)
            if starts_turn:
                return update | {key: Overwrite(update.get(key, [])) for key in ACCUMULATED_KEYS}
            return update

        return CoroutineRunnable(name, run_node)

    def create_execute_node(self) -> ToolNode:
        async def run_node(request: ToolCallRequest, handler: ToolHandler) -> list[ToolOutput]:
            run = self.create_run_context("execute", request.state)
            outputs = await execute(request, handler, self.dependencies, run)
            update = {"messages": [output for output in outputs if isinstance(output, ToolMessage)]}
            commands = [output for output in outputs if isinstance(output, Command)]
            return [*commands, Command(update=_finish_step("execute", update, run))]

        return create_tool_node(run_node)

    def create_run_context(self, step: str, state: State) -> RunContext:
        settings = resolve_settings(self.dependencies.settings)
        usage = UsageTracker(
            step, settings, self.budget_share, state.get("usage", []), state.get("elapsed_seconds", 0)
        )
        return RunContext(settings, ModelClient(self.sample, usage), Notes(step))


def create_edge(choose: Callable[[State], object]) -> CoroutineRunnable:
    """Return a conditional edge that `ainvoke` evaluates without going through its thread pool."""

    async def run_edge(state: State, config: RunnableConfig) -> object:
        with set_config_context(config) as context:  # LangGraph sets it for nodes only.
            return context.run(choose, state)

    return CoroutineRunnable("edge", run_edge)


def _finish_step(step: str, update: Update, run: RunContext) -> Update:
    """Return `update` with the step's usage, time and notes, and emit it as a custom stream event."""
    tracker = run.model.usage
    # Copied, since a request that timed out may still be running in a thread.
    additions = {"usage": list(tracker.records), "notes": list(run.notes.entries)}
    update = {"elapsed_seconds": tracker.elapsed_seconds} | update | {k: v for k, v in additions.items() if v}
    get_runtime().stream_writer(
        {"step": step} | {key: update[key] for key in PROGRESS_KEYS if update.get(key)}
    )
    return update
