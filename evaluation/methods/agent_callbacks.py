"""Callbacks that observe an agent whose model and tools the evaluation did not create."""

import time
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool

from self_demos.evaluation.metering import METERED_TYPE, RequestRecord, get_reported_name
from self_demos.tools.calls import Call, get_calls

ALLOWED_TAG = "self-demos:sandbox"


class ToolBlockedError(BaseException):
    """Not an `Exception`, which a tool node would show to the model before it continues."""

    def __init__(self, tool_name: str) -> None:
        self.tool_name = tool_name


class ToolGuard(BaseCallbackHandler):
    """Raises `ToolBlockedError` before a `BaseTool` runs, unless it is allowed or an allowed tool calls it.

    Once a tool is allowed, so are those that are marked read-only.
    """

    run_inline = True

    def __init__(self) -> None:
        self._allows_reads = False
        self._running_ids: set[UUID] = set()

    def allow_tool(self, tool: BaseTool) -> BaseTool:
        """Return a copy of `tool` that may run. Its name would not tell it from the real tool."""
        self._allows_reads = True
        return tool.model_copy(update={"tags": [*(tool.tags or []), ALLOWED_TAG]})

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        if ALLOWED_TAG in (tags or []):
            self._running_ids.add(run_id)
        elif not (self._running_ids or (self._allows_reads and (metadata or {}).get("read_only") is True)):
            raise ToolBlockedError(serialized["name"])

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._running_ids.discard(run_id)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._running_ids.discard(run_id)


class RequestMeter(BaseCallbackHandler):
    """Records the requests to models that do not meter themselves, and the calls of the last reply."""

    run_inline = True

    def __init__(self) -> None:
        self.requests: list[RequestRecord] = []
        self.last_calls: list[Call] = []
        self._start_times: dict[UUID, float] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        if details.get("invocation_params", {}).get("_type") != METERED_TYPE:
            self._start_times[run_id] = time.perf_counter()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        reply = getattr(response.generations[0][0], "message", None)
        if not isinstance(reply, AIMessage):
            return
        self.last_calls = get_calls(reply)
        if (start_time := self._start_times.pop(run_id, None)) is not None:
            usage = reply.usage_metadata
            tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (0, 0)
            seconds, name = time.perf_counter() - start_time, get_reported_name(reply.response_metadata)
            self.requests.append(RequestRecord(run_id.hex, *tokens, seconds, name))
