"""Record the calls that reach a sandbox's tools, whichever method makes them."""

import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from self_demos.tools.calls import Call


@dataclass
class Execution:
    call: Call
    result: str = "The call did not finish."
    has_failed: bool = False
    """Whether the tool raised an exception or returned an error status. An unfinished call has not failed."""


class CallRecorder(BaseCallbackHandler):
    """A callback, and not a wrapper, so that the tools keep their class, their schema and their topic."""

    run_inline = True

    def __init__(self) -> None:
        self._executions: dict[UUID, Execution] = {}

    @property
    def executions(self) -> list[Execution]:
        """The calls so far, in the order in which they started."""
        return list(self._executions.values())

    def attach_to(self, tool: BaseTool) -> BaseTool:
        """Return a copy of `tool` whose calls are recorded."""
        callbacks = tool.callbacks or []
        handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
        return tool.model_copy(update={"callbacks": [*handlers, self]})

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        self._executions[run_id] = Execution(Call(name=serialized["name"], args=dict(inputs or {})))

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        execution = self._executions[run_id]
        if isinstance(output, ToolMessage):
            execution.result, execution.has_failed = output.text, output.status == "error"
        else:
            execution.result = output if isinstance(output, str) else json.dumps(output, default=str)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        execution = self._executions[run_id]
        execution.result, execution.has_failed = f"Error: {type(error).__name__}: {error}", True
