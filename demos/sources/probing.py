"""Calls to read-only tools, and the records in their results. No other code executes a demo."""

from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import tool_call

from self_demos.core.concurrency import call_io
from self_demos.core.hashing import compute_digest
from self_demos.demos.plans.filters import Record
from self_demos.memory.trimming import SECRET_KEY
from self_demos.models.messages import create_call_id
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.execution import create_tool_node, execute_tool
from self_demos.tools.results import find_longest_list, parse_result

MAX_RESULT_CHARS = 200_000


class Probe(NamedTuple):
    """One executed call."""

    tool: ToolDefinition
    args: dict[str, Any]
    result: Any
    """Parsed, if it is JSON."""
    is_error: bool

    @property
    def items(self) -> list[Any]:
        """The longest list in the result. A failure that is reported as ordinary text has none."""
        return [] if self.is_error else find_longest_list(self.result)

    @property
    def records(self) -> list[Record]:
        """The objects among `items`, with only their short scalar fields that are not secrets."""
        return [
            {
                key: value
                for key, value in item.items()
                if type(value) in (str, int) and value != "" and not SECRET_KEY.search(key)
            }
            for item in self.items
            if isinstance(item, dict)
        ]


class Prober:
    """Executes up to `max_calls` distinct calls. A repeated one is answered from the first."""

    def __init__(self, max_calls: int, timeout: float) -> None:
        self._max_calls, self._timeout = max_calls, timeout
        self._probes: dict[str, Probe] = {}

    @property
    def call_count(self) -> int:
        return len(self._probes)

    @property
    def is_exhausted(self) -> bool:
        return self.call_count >= self._max_calls

    async def probe_tool(self, definition: ToolDefinition, args: dict[str, Any]) -> Probe:
        """Execute a call. One that is invalid, or past the budget, fails without being sent."""
        if (tool := definition.tool) is None or not definition.read_only:
            raise ValueError(f"{definition.name} is not read-only, so a demo cannot be executed on it.")
        if probe := self._probes.get(key := compute_digest(definition.name, args)):
            return probe
        if errors := definition.validate_arguments(args) or ["The budget is spent."] * self.is_exhausted:
            return Probe(definition, args, " ".join(errors), is_error=True)
        node = create_tool_node(
            lambda request, handler: execute_tool(tool, request, handler, self._timeout, MAX_RESULT_CHARS)
        )
        output = await call_io(
            node.invoke, node.ainvoke, [tool_call(name=tool.name, args=args, id=create_call_id())]
        )
        messages = (
            [m for m in output["messages"] if isinstance(m, ToolMessage)] if isinstance(output, dict) else []
        )
        result = parse_result("\n".join(message.text for message in messages))
        self._probes[key] = Probe(definition, args, result, any(m.status == "error" for m in messages))
        return self._probes[key]
