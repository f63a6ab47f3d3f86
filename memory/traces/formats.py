"""Finding the conversation in a log's record: a chat, a request with its response, or a LangSmith run."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import BaseMessage, HumanMessage
from pydantic import TypeAdapter, ValidationError

from self_demos.core.errors import UsageError
from self_demos.memory.traces.messages import convert_messages, get_text, is_message
from self_demos.memory.traces.records import read_records
from self_demos.memory.traces.spans import convert_span, is_span

MAX_SAMPLED_RECORDS = 20
MAX_OPEN_RESPONSES = 1_000
MAX_HISTORY_MESSAGES = 500
TIMESTAMP_KEYS = ("timestamp", "start_time", "created_at", "created", "date")
_CONTENT_KEYS = {
    "messages",
    "input",
    "inputs",
    "request",
    "output",
    "outputs",
    "response",
    "choices",
    "tools",
}
_DATETIME = TypeAdapter(datetime.datetime)


@dataclass(frozen=True)
class Trace:
    """One logged conversation. It has no messages if its record is of another kind, such as a tool's run."""

    messages: list[BaseMessage] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    system_prompt: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    date: datetime.date | None = None
    has_failed: bool = False


class TraceParser:
    """Parses the records of one log, in order, since a response may continue an earlier one."""

    def __init__(self) -> None:
        self._histories: LRUCache[str, list[BaseMessage]] = LRUCache(MAX_OPEN_RESPONSES)

    def parse_record(self, record: Any) -> Trace:
        """Return the trace of a record.

        Raises:
            UsageError: The record is in no known format, or is malformed.
        """
        if not _is_log_record(record):
            raise UsageError('it is in no known format. A chat is like {"messages": [...]}')
        try:
            if isinstance(record, list):
                return self._parse_exchange({"messages": record})
            if "run_type" in record:
                return self._parse_exchange(_convert_run(record))
            return self._parse_exchange(convert_span(record) if is_span(record) else record)
        except UsageError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise UsageError(f"a field has an unexpected type or value ({error!s:.80})") from None

    def _parse_exchange(self, record: dict[str, Any]) -> Trace:
        request, response = (
            next((record[key] for key in keys if isinstance(record.get(key), dict)), record)
            for keys in (("request", "inputs"), ("response", "outputs"))
        )
        response = response.get("body") or response  # From OpenAI's Batch API.
        messages = convert_messages(_list_items(request.get("messages") or request.get("input")))
        replies = convert_messages(_find_replies(response, record))
        # A graph's output is its whole state, which repeats the input.
        is_whole_state = any(isinstance(message, HumanMessage) for message in replies)
        messages = replies if is_whole_state else messages + replies
        if previous_id := request.get("previous_response_id") or response.get("previous_response_id"):
            messages = self._histories.get(previous_id, [])[-MAX_HISTORY_MESSAGES:] + messages
        if response.get("output") and isinstance(response.get("id"), str):
            self._histories[response["id"]] = messages
        prompts = [get_text(request.get("system") or request.get("instructions"))]
        prompts += (message.text for message in messages if message.type == "system")
        metadata = {key: value for key, value in record.items() if key not in _CONTENT_KEYS}
        metadata |= {**(request.get("metadata") or {}), **(record.get("metadata") or {})}
        return Trace(
            messages,
            metadata,
            "\n".join(dict.fromkeys(filter(None, prompts))),
            list(request.get("tools") or record.get("tools") or []),
            _find_date(record, metadata, response),
            bool(record.get("error")),
        )


def is_log_file(path: Path) -> bool:
    """Return whether a file is a log, as opposed to a demo file. A pipe, which cannot be sampled, is one."""
    if not path.is_file():
        return path.is_fifo()
    return any(_is_log_record(record.data) for record in islice(read_records(path), MAX_SAMPLED_RECORDS))


def _is_log_record(record: Any) -> bool:
    if isinstance(record, list):
        return any(map(is_message, record))
    keys = {"messages", "input", "inputs", "request", "run_type"}
    return isinstance(record, dict) and (not keys.isdisjoint(record) or is_span(record))


def _convert_run(run: dict[str, Any]) -> dict[str, Any]:
    """Return a LangSmith run as an exchange. Only a model's run and a root run hold a conversation."""
    extra = run.get("extra") or {}
    feedback = {key: stats.get("avg") for key, stats in (run.get("feedback_stats") or {}).items()}
    exchange = {
        key: run.get(key) for key in ("id", "trace_id", "name", "tags", "status", "error", "start_time")
    }
    exchange |= {"feedback": feedback, "metadata": extra.get("metadata")}
    if run["run_type"] == "llm" or (run["run_type"] == "chain" and not run.get("parent_run_id")):
        inputs = run.get("inputs") or {}
        # A root run's input may be anything. If it has no messages, its model's runs have them.
        if run["run_type"] == "llm" or "messages" in inputs:
            tools = (extra.get("invocation_params") or {}).get("tools")
            exchange |= {"inputs": inputs, "outputs": run.get("outputs") or {}, "tools": tools}
    return exchange


def _list_items(messages: Any) -> list[Any]:
    match messages:
        case None:
            return []
        case [[dict(), *_] as batch]:  # LangChain logs a batch of one prompt.
            return list(batch)
        case list():
            return messages
    return [messages]


def _find_replies(response: Mapping[str, Any], record: Mapping[str, Any]) -> Iterator[Any]:
    match response:
        case {"choices": [{"message": message}, *_]}:
            yield message
        case {"generations": [[{"message": message}, *_], *_] | [{"message": message}, *_]}:
            yield message
        case {"messages": messages} if response is not record:
            yield from _list_items(messages)
        case {"output": list(items)}:
            yield from items
        case {"message": message} | {"output": message} if is_message(message):
            yield message
        case _ if is_message(response):
            yield response


def _find_date(*sources: Mapping[str, Any]) -> datetime.date | None:
    """Return the day of the first timestamp in ISO 8601 or Unix time, in its own time zone."""
    for value in filter(None, (source.get(key) for source in sources for key in TIMESTAMP_KEYS)):
        with suppress(ValidationError):
            return _DATETIME.validate_python(value).date()
    return None
