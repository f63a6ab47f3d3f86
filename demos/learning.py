"""Demos from use: a finished turn, and whether a person or a tool corrected one of its calls."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from self_demos.core.concurrency import run_in_thread
from self_demos.core.markup import strip_reasoning
from self_demos.demos.context import QueryContext
from self_demos.demos.ingestion import DemoIngestor
from self_demos.memory import Demo
from self_demos.memory.demo import Source
from self_demos.memory.traces.extraction import MAX_DEMO_CHARS, extract_demos
from self_demos.memory.traces.messages import convert_messages
from self_demos.memory.traces.redaction import Redactor
from self_demos.memory.traces.turns import split_turns
from self_demos.runtime.conversation import Conversation, has_attachment
from self_demos.runtime.notes import Notes
from self_demos.tools.calls import Call

EDIT_NOTICE_END = "\n\nTool response:\n"
"""Ends the notice that LangChain's human-in-the-loop middleware puts before the result of an edited call."""


async def learn_corrections(
    context: QueryContext,
    messages: Sequence[AnyMessage],
    edited_call_ids: Collection[str],
    ingestor: DemoIngestor,
    notes: Notes,
) -> None:
    """Store the finished turn that `messages` end with, if `learn` is set and a call was corrected."""
    if not (context.settings.learn and context.settings.namespace):
        return

    def store_turn() -> None:
        conversation = Conversation(messages)
        if _has_correction(conversation, edited_call_ids) and (
            demo := extract_turn_demo(conversation, "learned", context.query_date)
        ):
            ingestor.store_private([demo], context.settings.namespace)

    with notes.suppress_errors("learn from this turn"):
        await run_in_thread(store_turn)


def extract_turn_demo(conversation: Conversation, source: Source, date: datetime.date | None) -> Demo | None:
    """Return the last turn as a pruned, trimmed and redacted demo, or None if it has nothing to imitate."""
    query_message = conversation.query_message
    # Without its attachment, the query would not explain the reply.
    if query_message is None or has_attachment(query_message) or not conversation.query.strip():
        return None
    if conversation.rounds:
        demo = extract_demos(conversation.messages, date=date)[-1]
        return demo and demo.model_copy(update={"source": source})
    texts = [conversation.query_in_context, strip_reasoning(conversation.messages[-1].text).strip()]
    query, answer = Redactor(texts).redact(texts)
    is_usable = answer and len(query + answer) <= MAX_DEMO_CHARS
    return Demo(query=query, answer=answer, source=source, date=date) if is_usable else None


def apply_edits(messages: Sequence[AnyMessage], edited_calls: Mapping[str, Call]) -> list[AnyMessage]:
    """Return `messages` with the calls that ran in the last turn, in place of those that a person edited.

    LangChain's human-in-the-loop middleware leaves the model's own call in the thread.
    """

    def edit_message(message: AnyMessage) -> AnyMessage:
        if isinstance(message, AIMessage):
            calls = [{**call, **edited_calls.get(call["id"] or "", {})} for call in message.tool_calls]
            return message.model_copy(update={"tool_calls": calls})
        if isinstance(message, ToolMessage) and message.tool_call_id in edited_calls:
            return message.model_copy(update={"content": message.text.split(EDIT_NOTICE_END, 1)[-1]})
        return message

    turn = Conversation(messages).turn
    return [*messages[: len(messages) - len(turn)], *map(edit_message, turn)]


def _has_correction(conversation: Conversation, edited_call_ids: Collection[str]) -> bool:
    """Return whether a call succeeded after an edit, or after other arguments to its tool had failed."""
    if not conversation.rounds:
        return False
    results = (result for round_ in conversation.rounds for result in round_.results.values())
    executions = split_turns(convert_messages(conversation.messages))[-1].executions
    return any(r.tool_call_id in edited_call_ids and r.status == "success" for r in results) or any(
        earlier.has_failed
        and not later.has_failed
        and earlier.reply_index < later.reply_index
        and earlier.name == later.name
        and earlier.call != later.call
        for earlier, later in combinations(executions, 2)
    )
