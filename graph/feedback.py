"""Rating a turn, from Python or as a server's client."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from self_demos.core.concurrency import run_in_thread
from self_demos.core.errors import UsageError
from self_demos.demos.feedback import summarize_turn
from self_demos.graph.adapters import CoroutineRunnable
from self_demos.graph.builder import Graph
from self_demos.memory import DemoMemory
from self_demos.memory.feedback import Feedback
from self_demos.runtime.authorization import resolve_settings
from self_demos.runtime.settings import Settings


class FeedbackInput(TypedDict):
    state: dict[str, Any]
    """The state that the rated run ended with."""
    score: Literal[0, 1]


class FeedbackOutput(TypedDict):
    stored: str | None
    """The id of the demo that the rating added."""
    retired: list[str]
    """The ids of the demos that the rating retired."""


def record_feedback(state: Mapping[str, Any], *, score: int, memory: DemoMemory, namespace: str) -> Feedback:
    """Rate the last turn of a run for one user. Rating the same turn again replaces the rating.

    Args:
        state: What the graph, or an agent with the middleware, returned.
        score: 1 keeps the turn as a demo in `namespace`. 0 counts against the demos that it was shown.
        memory: The store that the run used.
        namespace: The user who rates. No other user is affected.

    Raises:
        UsageError: An argument is invalid, or the turn is not finished.
        StoreError: The store or its embedder failed. Nothing was recorded.
    """
    if not isinstance(memory, DemoMemory):
        raise UsageError("memory must be the DemoMemory that the run used. The default one is DemoMemory().")
    return memory.feedback.rate_turn(summarize_turn(state), score, namespace)


def create_feedback_graph(memory: DemoMemory) -> Graph:
    """Create a graph that calls `record_feedback` with its input, as the server's authenticated user."""

    async def rate_turn(request: Any, _: RunnableConfig) -> FeedbackOutput:
        if (namespace := resolve_settings(Settings()).namespace) is None:
            raise UsageError("A rating belongs to one user, but this run has none. Enable authentication.")
        stored, retired = await run_in_thread(
            record_feedback,
            request.get("state"),
            score=request.get("score"),
            memory=memory,
            namespace=namespace,
        )
        return {"stored": stored.id if stored else None, "retired": [demo.id for demo in retired]}

    builder: StateGraph[Any, Any, Any, Any] = StateGraph(
        FeedbackInput, Settings, output_schema=FeedbackOutput
    )
    builder.add_node("rate", CoroutineRunnable("rate", rate_turn))
    builder.add_edge(START, "rate")
    return builder.compile(name="feedback")
