"""A read-only view of a thread's messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from self_demos.core.markup import is_follow_up

SHORT_QUERY_WORDS = 12
MAX_CONTEXT_QUERIES = 3


class Round(NamedTuple):
    """A reply, and the results of its calls by call id."""

    reply: AIMessage
    results: dict[str | None, ToolMessage]


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[AnyMessage]
    system_message: SystemMessage | None = None
    """The app's system prompt, which is not part of the thread."""

    @cached_property
    def _query_indexes(self) -> list[int]:
        return [
            index
            for index, message in enumerate(self.messages)
            if isinstance(message, HumanMessage) and not is_follow_up(message)
        ]

    @property
    def query_message(self) -> AnyMessage | None:
        """The user's last message."""
        return self.messages[self._query_indexes[-1]] if self._query_indexes else None

    @property
    def query(self) -> str:
        return str(self.query_message.text) if self.query_message else ""

    @cached_property
    def query_in_context(self) -> str:
        """The query, preceded by earlier ones while it is short, since "and Paris?" means nothing alone."""
        queries = [self.query]
        for index in reversed(self._query_indexes[-1 - MAX_CONTEXT_QUERIES : -1]):
            if len(queries[0].split(maxsplit=SHORT_QUERY_WORDS)) <= SHORT_QUERY_WORDS:
                queries.insert(0, self.messages[index].text)
        return "\n".join(queries)

    @property
    def turn(self) -> Sequence[AnyMessage]:
        """The messages after the query."""
        return self.messages[self._query_indexes[-1] + 1 if self._query_indexes else 0 :]

    @cached_property
    def rounds(self) -> list[Round]:
        """The replies of this turn that made calls, with their results so far."""
        return list(iterate_rounds(self.turn))

    @cached_property
    def system_messages(self) -> list[SystemMessage]:
        """The app's system prompt, then the system messages in the thread."""
        return [m for m in (self.system_message, *self.messages) if isinstance(m, SystemMessage)]


def has_attachment(message: AnyMessage) -> bool:
    """Return whether a message holds an image, a file or other content that is not text."""
    return not isinstance(message.content, str) and any(b["type"] != "text" for b in message.content_blocks)


def iterate_rounds(messages: Iterable[AnyMessage]) -> Iterator[Round]:
    """Yield each reply that makes calls. Ids may repeat, so a result belongs to the reply just before it."""
    current = None
    for message in (*messages, AIMessage("")):
        if isinstance(message, AIMessage):
            if current:
                yield current
            current = Round(message, {}) if message.tool_calls or message.invalid_tool_calls else None
        elif isinstance(message, ToolMessage) and current:
            current.results[message.tool_call_id] = message
