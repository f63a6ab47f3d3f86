"""Executing one tool call, within limits on time and result size."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial, wraps
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from self_demos.core.concurrency import (
    DeadlineExceededError,
    call_io,
    run_async,
    run_sync,
    run_with_timeout,
    start_daemon_thread,
    wait_for_future,
)
from self_demos.tools.results import create_error_result, truncate_result

type ToolOutput = ToolMessage | Command[Any]
type ToolHandler = Callable[[ToolCallRequest], Any]
"""What `wrap_tool_call` or `awrap_tool_call` is given to execute a request with."""


def create_tool_node(
    execute: Callable[[ToolCallRequest, ToolHandler], Coroutine[Any, Any, list[ToolOutput]]],
) -> ToolNode:
    """Return a node that passes each call to `execute`, with the state, store and runtime to inject.

    No tool is registered, since that inspects every one of a catalogue. `execute_tool` names the tool.
    """

    def wrap(request: ToolCallRequest, handler: ToolHandler) -> Any:
        return run_sync(execute(request, handler))

    def wrap_async(request: ToolCallRequest, handler: ToolHandler) -> Awaitable[Any]:
        return run_async(execute(request, handler))

    return ToolNode([], handle_tool_errors=False, wrap_tool_call=wrap, awrap_tool_call=wrap_async)


async def execute_tool(
    tool: BaseTool, request: ToolCallRequest, handler: ToolHandler, timeout: float, max_chars: int
) -> list[ToolOutput]:
    """Execute `request` on `tool` as `run_with_limits` does. An exception becomes an error result."""
    request = request.override(tool=_add_missing_variant(tool))
    try:
        return await run_with_limits(request, handler, timeout, max_chars)
    except Exception as error:
        if is_interrupt(error):
            raise
        result = create_error_result(request.tool_call, f"{type(error).__name__}: {error}")
        return [truncate_result(result, max_chars)]


async def run_with_limits(
    request: ToolCallRequest, handler: ToolHandler, timeout: float, max_chars: int
) -> list[ToolOutput]:
    """Return the outputs of `handler`, truncated to `max_chars`, or an error result after `timeout`."""
    call: ToolCall = request.tool_call
    try:
        output = await run_with_timeout(call_io(handler, handler, request), timeout)
    except DeadlineExceededError:
        return [create_error_result(call, f"No result within {timeout:g} seconds. The outcome is unknown.")]
    outputs = output if isinstance(output, list) else [output]
    return [truncate_result(item, max_chars) if isinstance(item, ToolMessage) else item for item in outputs]


def is_interrupt(error: BaseException) -> bool:
    """Return whether `error` is LangGraph's control flow, which must reach the graph."""
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def _add_missing_variant(tool: BaseTool) -> BaseTool:
    """Return a copy of a sync-only or async-only tool that runs under both `invoke` and `ainvoke`."""
    function, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    if coroutine and not function:

        @wraps(coroutine)
        def call_sync(*args: Any, **kwargs: Any) -> Any:
            return start_daemon_thread(lambda: asyncio.run(run_async(coroutine(*args, **kwargs)))).result()

        return tool.model_copy(update={"func": call_sync})
    if function and not coroutine:

        @wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await wait_for_future(start_daemon_thread(partial(function, *args, **kwargs)))

        return tool.model_copy(update={"coroutine": call_async})
    return tool
