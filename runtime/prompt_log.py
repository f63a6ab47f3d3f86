"""Append-only requests: what the library added to a thread's prompt, and where.

Demos and instructions never enter `messages`. Each addition is instead recorded on the reply that it led to,
so it travels with the thread, with or without a checkpointer, and every later request repeats it in the same
position. Prompt caches and Claude's thinking blocks both require an unchanged prefix.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from self_demos.memory import Demo
from self_demos.models.messages import remove_thinking
from self_demos.runtime.example_turns import EXAMPLES_END, render_example_turns

METADATA_KEY = "self_demos"


class PromptRecord(TypedDict):
    """An addition to the prompt."""

    text: str
    examples: list[dict[str, Any]]
    """Demos that are shown as example turns, as data."""
    is_reset: bool
    """It replaces all earlier additions, and goes in the system message. Otherwise it precedes the query."""
    prefix_digest: str
    """Identifies the tools and the app's prompt. When they change, the prefix is lost anyway."""
    instructions_digest: str
    tool_names: list[str]
    """The tools that were offered from a large catalogue. Empty if all were."""
    can_finish: NotRequired[bool]
    """Whether the tool that finishes a turn was offered."""
    demo_ids: list[str]
    invented_values: list[str]
    """The values in its demos that a call may not use without other evidence."""


def attach_record(reply: AIMessage, record: PromptRecord | None) -> AIMessage:
    if record is None:
        return reply
    return reply.model_copy(update={"response_metadata": reply.response_metadata | {METADATA_KEY: record}})


def get_record(message: AnyMessage) -> PromptRecord | None:
    record: PromptRecord | None = message.response_metadata.get(METADATA_KEY)
    return record if isinstance(message, AIMessage) else None


def get_active_records(messages: Sequence[AnyMessage]) -> list[PromptRecord]:
    """Return the records from the last reset on. There are none if that reset was trimmed from the thread."""
    records = list(filter(None, map(get_record, messages)))
    resets = [index for index, record in enumerate(records) if record["is_reset"]]
    return records[resets[-1] :] if resets else []


def apply_records(
    messages: Sequence[AnyMessage], new_record: PromptRecord | None
) -> tuple[str, list[AnyMessage]]:
    """Return the text for the system message, and `messages` with the other additions in position."""
    system_text, query_index = "", None
    history = [*messages, attach_record(AIMessage(""), new_record)]
    records = list(map(get_record, history))
    reset_index = max((i for i, record in enumerate(records) if record and record["is_reset"]), default=-1)
    examples: dict[int, list[AnyMessage]] = {}
    for index, (message, record) in enumerate(zip(history, records, strict=True)):
        if isinstance(message, HumanMessage):
            query_index = index
        elif isinstance(message, AIMessage) and index < reset_index:
            history[index] = remove_thinking(message)
        elif record and query_index is not None and reset_index >= 0:
            preamble = "" if index == reset_index else record["text"]
            system_text += record["text"] if index == reset_index else ""
            examples[query_index] = render_example_turns(
                [Demo(**demo) for demo in record["examples"]], query_index
            )
            parts = [
                preamble and f"<context>\n{preamble}\n</context>",
                examples[query_index] and EXAMPLES_END,
            ]
            query = history[query_index]
            content = _join_contents([*filter(None, parts), query.content])
            history[query_index] = query.model_copy(update={"content": content})
    return system_text, [m for i, message in enumerate(history[:-1]) for m in (*examples.get(i, ()), message)]


def merge_system_messages(messages: Sequence[SystemMessage], added_text: str) -> list[SystemMessage]:
    """Return at most one system message, as several providers require, with the app's content first."""
    contents: list[Any] = []
    for content in (*(message.content for message in messages), added_text):
        if content and content not in contents:
            contents.append(content)
    template = messages[0] if messages else SystemMessage("")
    return [template.model_copy(update={"content": _join_contents(contents)})] if contents else []


def _join_contents(contents: Sequence[Any]) -> Any:
    """Concatenate message contents. Content blocks stay whole, with fields such as `cache_control`."""
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    parts = (
        [{"type": "text", "text": content}] if isinstance(content, str) else content for content in contents
    )
    return [block for part in parts for block in part]
