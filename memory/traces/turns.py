"""A conversation as user turns, each with its calls and their results."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from self_demos.core.markup import is_follow_up
from self_demos.memory.traces.values import ValueIndex, list_values
from self_demos.tools.calls import Call
from self_demos.tools.names import is_identifier, split_words
from self_demos.tools.results import find_longest_list, parse_result
from self_demos.tools.search import SEARCH_TOOL

# These describe the conventions of APIs, not the language of their users.
READ_VERBS = {"search", "find", "list", "lookup", "query", "get", "fetch", "read", "check", "describe"}
WRITE_VERBS = {"create", "add", "update", "edit", "set", "delete", "remove", "send", "save", "mark", "run"}
_ERROR = re.compile(
    r"\W*(error\b|exception\b|traceback\b|failed\b|invalid\b|[\w.]+(error|exception)[:(]|tool_use_error)",
    re.I,
)
_REFUSAL = re.compile(
    r"\b(not (found|valid|provided|allowed|exist)|invalid|must be|is required|unable to|could not|cannot"
    r"|denied|failed)\b",
    re.I,
)
_NO_MATCH = re.compile(r"^no\b|\bnot found\b", re.I)
MAX_STATUS_CHARS = 300
"""A longer text is a tool's output, and not a report of how the call went."""


@dataclass(eq=False)
class Execution:
    """A call with its outcome."""

    call: Call
    reply_index: int
    """The position in the conversation of the reply that made the call."""
    has_result: bool = False
    result: Any = ""
    is_marked_failed: bool = False
    is_read_only: bool | None = None
    """What the tool's definition says, if it is known."""

    @property
    def name(self) -> str:
        return self.call["name"]

    @cached_property
    def values(self) -> set[str]:
        """The scalar arguments, normalised for comparison."""
        return set(list_values(self.call["args"]))

    @cached_property
    def result_index(self) -> ValueIndex:
        return ValueIndex(self.result)

    @property
    def status_text(self) -> str:
        """The result if it is a short text, such as "Deleted.", or else ""."""
        return self.result if isinstance(self.result, str) and len(self.result) <= MAX_STATUS_CHARS else ""

    @cached_property
    def is_lookup(self) -> bool:
        """Whether the call only reads, judged by its definition, else its name, else its result."""
        if self.is_read_only is not None:
            return self.is_read_only
        if verb := _find_verb(self.name):
            return verb in READ_VERBS
        if isinstance(self.result, dict):
            return not any(map(is_identifier, self.result)) and list in map(type, self.result.values())
        return isinstance(self.result, list)

    @property
    def has_failed(self) -> bool:
        """Whether the log marks the call as failed, or its result reads as an error."""
        match self.result:
            case dict(record) if self.is_lookup and "id" in record:  # Such as a job that failed.
                pass
            case {"isError": True} | {"ok": False} | {"success": False} | {"status": "error"}:
                return True
            case {"error": error} | {"errors": error} if error:
                return True
            case str(text) if text.startswith("Error") or _ERROR.match(text, endpos=MAX_STATUS_CHARS):
                return True
        return self.is_marked_failed or bool(not self.is_lookup and _REFUSAL.search(self.status_text))

    @property
    def is_empty(self) -> bool:
        """Whether a lookup found nothing."""
        if isinstance(self.result, dict) and list in map(type, self.result.values()):
            return not (find_longest_list(self.result) or any(map(is_identifier, self.result)))
        return self.result in (None, "", [], {}) or bool(_NO_MATCH.search(self.status_text))


@dataclass
class Turn:
    """A user's message, and all that the assistant did before the next."""

    query: str
    executions: list[Execution] = field(default_factory=list)
    answer: str = ""
    has_reply: bool = False


def split_turns(messages: Iterable[BaseMessage]) -> list[Turn]:
    """Return the turns of converted messages, without the library's follow-ups and tool searches."""
    turns: list[Turn] = []
    pending: list[tuple[str | None, Execution]] = []
    reply_index, previous = 0, None
    for message in messages:
        if isinstance(message, HumanMessage) and not is_follow_up(message):
            earlier_text = turns.pop().query if turns and not turns[-1].has_reply else ""
            turns.append(Turn(f"{earlier_text}\n{message.text}".strip()))
        elif isinstance(message, AIMessage) and turns:
            if not isinstance(previous, AIMessage):  # The Responses API has an item for each parallel call.
                reply_index, pending = reply_index + 1, []
            turn = turns[-1]
            turn.has_reply, turn.answer = True, "" if message.tool_calls else message.text.strip()
            for call in message.tool_calls:
                execution = Execution(Call(name=call["name"], args=call["args"]), reply_index)
                pending.append((call["id"], execution))
                if call["name"] != SEARCH_TOOL.name:
                    turn.executions.append(execution)
        elif isinstance(message, ToolMessage):
            _attach_result(message, pending)
        previous = message
    return turns


def _attach_result(message: ToolMessage, pending: Iterable[tuple[str | None, Execution]]) -> None:
    """Give a result to the first waiting call with its id. Without ids, results are in the calls' order."""
    for call_id, execution in pending:
        if not execution.has_result and (call_id == message.tool_call_id or not call_id):
            execution.has_result, execution.result = True, parse_result(message.text)
            execution.is_marked_failed = message.status == "error"
            return


@lru_cache(maxsize=1024)
def _find_verb(tool_name: str) -> str | None:
    return next((word for word in split_words(tool_name) if word in READ_VERBS | WRITE_VERBS), None)
