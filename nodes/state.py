"""Graph state for one thread. It is plain data, and all keys but `messages` reset at each turn."""

import operator
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages

from self_demos.demos.generation import Candidate
from self_demos.demos.retrieval.base import Coverage
from self_demos.runtime.usage import Usage
from self_demos.runtime.verdict import StopReason

type Update = dict[str, Any]


def _keep_maximum(current: float, update: float) -> float:
    return max(current, update)


class InputState(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class State(InputState, total=False):
    route: Literal["generate", "retrieve"]
    reason: str
    topics: list[str]
    """What the query is probably about, most likely first: tool names, or the task's name."""
    gaps: list[str]
    """The topics to generate demos for."""
    query_date: str | None
    """In ISO format. A rated turn keeps it, so that "tomorrow" stays true."""
    offered_tools: list[str]
    """The part of a large catalogue that the model is offered. Empty if it is offered every tool."""
    needs_operations: bool
    """Whether the ranking of a large catalogue is unsure, so that `understand` asks what the query needs."""
    understanding: str
    candidates: Annotated[list[Candidate], operator.add]
    selected: list[dict[str, Any]]
    demos: list[dict[str, Any]]
    answer: str
    stop_reason: StopReason | None
    edited_call_ids: list[str]
    notes: Annotated[list[str], operator.add]
    usage: Annotated[list[Usage], operator.add]
    elapsed_seconds: Annotated[float, _keep_maximum]
    """The time spent in nodes, which excludes waiting at an interrupt."""


class BranchState(State):
    """The input of one `generate` task."""

    topic: str
    sample_index: int
    sample_count: int
    fan_out_id: str
    branch_count: int


def describe_coverage(coverage: Coverage) -> Update:
    """Return the keys that say where a query is routed, and why."""
    return {"route": "generate" if coverage.gaps else "retrieve", **coverage._asdict()}
