"""Executing a thread's tool calls. A call that needs approval is sent at most once."""

import threading
from collections.abc import MutableMapping, Sequence

from cachetools import LRUCache
from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import get_runtime

from self_demos.core.concurrency import run_in_thread
from self_demos.core.errors import StoreError
from self_demos.core.hashing import compute_digest
from self_demos.memory import UNKNOWN_OUTCOME
from self_demos.memory.sql.ledger import Ledger
from self_demos.runtime.approval import get_calls_to_approve
from self_demos.runtime.context import RunContext
from self_demos.runtime.conversation import iterate_rounds
from self_demos.tools import Toolset
from self_demos.tools.calls import Call
from self_demos.tools.execution import ToolHandler, ToolOutput, execute_tool, is_interrupt
from self_demos.tools.results import NOT_RUN, create_error_result


class ClaimOnlyLedger:
    """A ledger for `memory=False`. Only a hash of each call reaches the disk, and results stay in RAM."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._results: MutableMapping[str, str] = LRUCache(1024)
        self._lock = threading.Lock()

    def begin(self, key: str, namespace: str | None = None) -> str | None:
        return self._restore_result(key, self._ledger.begin(key))

    def get_result(self, key: str, namespace: str | None = None) -> str | None:
        return self._restore_result(key, self._ledger.get_result(key))

    def finish(self, key: str, result: str) -> None:
        with self._lock:
            self._results[key] = result
        self._ledger.finish(key, "The call finished earlier. Its result was not stored.")

    def release(self, key: str) -> None:
        self._ledger.release(key)

    def _restore_result(self, key: str, stored_result: str | None) -> str | None:
        with self._lock:
            return None if stored_result is None else self._results.get(key, stored_result)


class CallExecutor:
    def __init__(self, toolset: Toolset, ledger: Ledger | ClaimOnlyLedger) -> None:
        self._toolset, self._ledger = toolset, ledger

    async def execute_call(
        self, reply: AIMessage, request: ToolCallRequest, handler: ToolHandler, run: RunContext
    ) -> list[ToolOutput]:
        """Execute one call of `reply`, and return its result or its error."""
        call, settings = request.tool_call, run.settings
        # Checked again, since a person may have edited the call.
        if errors := self._toolset.find_blocking_errors(Call(name=call["name"], args=call["args"])):
            return [create_error_result(call, f"{NOT_RUN} {' '.join(errors)}")]
        definition = self._toolset[call["name"]]
        if definition.tool is None:
            return [
                create_error_result(call, f"{NOT_RUN} {definition.name} is a schema with no implementation.")
            ]
        if (timeout := min(settings.tool_seconds, run.model.usage.remaining_seconds)) <= 0:
            return [create_error_result(call, f"{NOT_RUN} The turn reached max_seconds.")]
        if not definition.needs_approval:
            return await execute_tool(definition.tool, request, handler, timeout, settings.max_result_chars)

        # The claim is durable before the call is sent, so a resumed or retried run finds it.
        key = _compute_key(reply, call)
        try:
            previous_result = await run_in_thread(self._ledger.begin, key, settings.namespace)
        except StoreError as error:
            return [create_error_result(call, f"{NOT_RUN} It could not be recorded first. {error}")]
        if previous_result is not None:
            return [
                ToolMessage(f"Not sent again. {previous_result}", name=call["name"], tool_call_id=call["id"])
            ]
        try:
            outputs = await execute_tool(
                definition.tool, request, handler, timeout, settings.max_result_chars
            )
        except Exception as error:
            if is_interrupt(error):  # The tool paused itself, and LangGraph restarts it on resume.
                await run_in_thread(self._ledger.release, key)
            raise
        with run.notes.suppress_errors("record the call's result"):
            text = "\n".join(output.text for output in outputs if isinstance(output, ToolMessage))
            await run_in_thread(self._ledger.finish, key, text)
        return outputs

    async def restore_results(self, messages: Sequence[AnyMessage], run: RunContext) -> list[AnyMessage]:
        """Return `messages` with the ledger's result for each call that an abandoned run left open."""
        restored: dict[int, list[ToolMessage]] = {}
        for round_ in iterate_rounds(messages):
            for call in get_calls_to_approve(round_, self._toolset):
                with run.notes.suppress_errors("read the result of an earlier call"):
                    key = _compute_key(round_.reply, call)
                    text = await run_in_thread(self._ledger.get_result, key, run.settings.namespace)
                    result = (
                        create_error_result(call, text or NOT_RUN)
                        if text in (None, UNKNOWN_OUTCOME)
                        else ToolMessage(text, name=call["name"], tool_call_id=call["id"])
                    )
                    restored.setdefault(id(round_.reply), []).append(result)
        return [item for message in messages for item in (message, *restored.get(id(message), ()))]


def _compute_key(reply: AIMessage, call: ToolCall) -> str:
    execution_info = get_runtime().execution_info
    return compute_digest(execution_info and execution_info.thread_id, reply.id, call)
