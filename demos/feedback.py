"""Reading the turn to be rated from the state of the graph, or of an agent with the middleware."""

import datetime
from collections.abc import Mapping
from typing import Any, cast

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage, convert_to_messages

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.demos.learning import apply_edits, extract_turn_demo
from self_demos.memory.demo import parse_demo
from self_demos.memory.feedback import TurnSummary
from self_demos.runtime.conversation import Conversation

SUCCESSFUL_STOP_REASONS = ("answered", "tool_calls", None)
"""An agent that ends with a structured output or a `return_direct` tool has no stop reason."""


def summarize_turn(state: Mapping[str, Any]) -> TurnSummary:
    """Return what is needed to rate the last turn of `state`, whose messages may be objects or plain data.

    Raises:
        UsageError: `state` is not the state of a finished turn.
    """
    conversation = _read_conversation(state)
    query_message, last_message = cast(AnyMessage, conversation.query_message), conversation.messages[-1]
    report = state.get("self_demos", state)
    if report.get("query_id", query_message.id) != query_message.id:  # The middleware skipped this turn.
        report = {}
    stop_reason = report.get("stop_reason")
    has_pending_calls = isinstance(last_message, AIMessage) and last_message.tool_calls and not stop_reason
    if state.get("__interrupt__") or has_pending_calls or isinstance(last_message, HumanMessage):
        raise UsageError("The turn is not finished. Resume the run, and rate the state that it ends with.")
    messages = apply_edits(conversation.messages, report.get("edited_calls", {}))
    if state.get("structured_response") is not None and isinstance(last_message, ToolMessage):
        messages = messages[: max(i for i, message in enumerate(messages) if isinstance(message, AIMessage))]
    shown_demos = [parse_demo(demo, "An item of the state's demos") for demo in report.get("demos", [])]
    date = _read_date(report.get("query_date"))
    is_successful = stop_reason in SUCCESSFUL_STOP_REASONS and Conversation(messages).turn
    return TurnSummary(
        # A regenerated reply has the same query, and a client may reuse its own message ids.
        id=compute_digest([(message.id, message.text) for message in (query_message, *conversation.turn)]),
        shown_demo_ids=[demo.id for demo in shown_demos if demo.source != "seed"],
        demo=extract_turn_demo(Conversation(messages), "rated", date) if is_successful else None,
    )


def _read_date(value: Any) -> datetime.date | None:
    try:
        return None if value is None else datetime.date.fromisoformat(value)
    except TypeError, ValueError:
        raise UsageError(f"The state's query_date {value!r:.40} is not a date such as 2027-01-08.") from None


def _read_conversation(state: Mapping[str, Any]) -> Conversation:
    try:
        conversation = Conversation(cast(list[AnyMessage], convert_to_messages(state["messages"])))
        if conversation.query_message is not None:
            return conversation
    except LookupError, TypeError, ValueError, NotImplementedError:
        pass
    raise UsageError(
        "state has no `messages` with a user's query. Pass what `invoke` returned, or a snapshot's `values`."
    )
