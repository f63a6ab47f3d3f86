"""An agent's model-call handler, behind the interface of `Sampler.sample`."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.tools import BaseTool

from self_demos.core.concurrency import call_io
from self_demos.models.adaptation import ToolSchema, adapt_messages, adapt_tools
from self_demos.models.failures import find_rejected_options
from self_demos.models.profiles import get_profile
from self_demos.models.recovery import recover_reply, restore_malformed_call
from self_demos.runtime.plan import FINISH_TOOL
from self_demos.tools.names import sanitize_tool_name
from self_demos.tools.search import SEARCH_TOOL


class HandlerModel:
    """Sends the agent's own request, with other messages. The model's options stay the agent's."""

    def __init__(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> None:
        self._request, self._handler = request, handler
        self.response: ModelResponse[Any] | None = None

    async def sample(
        self,
        messages: Sequence[AnyMessage],
        config: object,
        *,
        tools: Sequence[ToolSchema] = (),
        tool_choice: str | None = None,
        **_: Any,
    ) -> list[AIMessage]:
        request, first = self._request, messages[0]
        # A leading system message is ours unless it is the thread's own.
        has_system = isinstance(first, SystemMessage) and first is not request.messages[0]
        request = request.override(
            system_message=cast(SystemMessage, first) if has_system else None,
            messages=list(messages[has_system:]),
        )
        if any(tool is SEARCH_TOOL.wire_schema for tool in tools):
            offered_names = set(map(_get_name, tools))
            offered = [t for t in request.tools if not has_schema(t) or _get_name(t) in offered_names]
            request = request.override(tools=[*offered, SEARCH_TOOL.schema])
        profile = get_profile(request.model)
        # An agent with a `tool_choice` or a structured output decides for itself how its turn ends.
        can_finish = request.tool_choice is None and request.response_format is None
        if can_finish and any(tool is FINISH_TOOL.wire_schema for tool in tools):
            request = request.override(tools=[*request.tools, FINISH_TOOL.schema])
        request = request.override(
            messages=adapt_messages(request.messages, profile), tools=adapt_tools(request.tools, profile)
        )
        if can_finish and tool_choice and profile.accepts_tool_choice:
            try:
                return await self._send(request.override(tool_choice=tool_choice))
            except Exception as error:
                if not find_rejected_options(error, {"tool_choice": tool_choice}):
                    raise
        return await self._send(request)

    async def _send(self, request: ModelRequest[Any]) -> list[AIMessage]:
        try:
            self.response = response = await call_io(self._handler, self._handler, request)
        except Exception as error:
            if (reply := recover_reply(error)) is None:
                raise
            return [reply]
        return [restore_malformed_call(response.result[0])]


def has_schema(tool: BaseTool | dict[str, Any]) -> bool:
    """Return False for a provider's built-in tool, such as web search."""
    return not isinstance(tool, dict) or bool({"function", "parameters", "input_schema"} & tool.keys())


def _get_name(tool: ToolSchema) -> str:
    return sanitize_tool_name(tool.name if isinstance(tool, BaseTool) else tool.get("function", tool)["name"])
