"""The bounded text of an episode and of its demos, as an outcome stores it."""

import json
from collections.abc import Iterator, Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from self_demos.evaluation.episodes.recording import Execution
from self_demos.evaluation.outcomes import TranscriptEntry
from self_demos.evaluation.trial import Reply
from self_demos.memory.demo import Demo
from self_demos.runtime.history import read_calls
from self_demos.tools.syntax import format_calls

MAX_ENTRIES = 40
MAX_DEMOS = 10
MAX_ENTRY_CHARACTERS = 600
MAX_DEMO_CHARACTERS = 1500


def build_transcript(reply: Reply, executions: Sequence[Execution]) -> list[TranscriptEntry]:
    """Return the method's messages, or without any, the calls that reached the sandbox and the answer.

    Beyond `MAX_ENTRIES`, the middle is omitted.
    """
    entries = list(_read_messages(reply.messages) if reply.messages else _read_executions(executions, reply))
    if len(entries) > MAX_ENTRIES:
        head, tail = entries[: MAX_ENTRIES // 2], entries[1 - MAX_ENTRIES // 2 :]
        notice = TranscriptEntry("omitted", f"{len(entries) - len(head) - len(tail)} entries")
        entries = [*head, notice, *tail]
    return [TranscriptEntry(kind, _truncate_text(text, MAX_ENTRY_CHARACTERS)) for kind, text in entries]


def format_demos(demos: Sequence[Demo]) -> list[str]:
    """Return the source, query, steps and answer of the first `MAX_DEMOS` demos."""
    return [_truncate_text(_format_demo(demo), MAX_DEMO_CHARACTERS) for demo in demos[:MAX_DEMOS]]


def _format_demo(demo: Demo) -> str:
    lines = [f"({demo.source}) {demo.query}"]
    for step in demo.steps:
        lines.append(format_calls(step.calls))
        lines += [f"-> {json.dumps(result, ensure_ascii=False, default=str)}" for result in step.results]
    return "\n".join(filter(None, [*lines, demo.answer]))


def _truncate_text(text: str, max_characters: int) -> str:
    # A lone surrogate cannot be written as UTF-8.
    prefix = text[:max_characters].encode(errors="replace").decode()
    return prefix if len(text) <= max_characters else f"{prefix}… [{len(text):,} characters]"


def _read_messages(messages: Sequence[AnyMessage]) -> Iterator[TranscriptEntry]:
    for message in messages:
        if isinstance(message, AIMessage):
            if message.text.strip():
                yield TranscriptEntry("text", message.text)
            yield from (TranscriptEntry("call", format_calls([call])) for call in read_calls(message))
        elif isinstance(message, ToolMessage | HumanMessage):
            yield TranscriptEntry("result" if isinstance(message, ToolMessage) else "follow-up", message.text)


def _read_executions(executions: Sequence[Execution], reply: Reply) -> Iterator[TranscriptEntry]:
    for execution in executions:
        yield TranscriptEntry("call", format_calls([execution.call]))
        yield TranscriptEntry("result", execution.result)
    if reply.answer:
        yield TranscriptEntry("text", reply.answer)
