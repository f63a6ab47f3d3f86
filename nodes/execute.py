"""Execute one tool call."""

from langgraph.prebuilt.tool_node import ToolCallRequest

from self_demos.nodes.dependencies import AgentDependencies
from self_demos.runtime.context import RunContext
from self_demos.runtime.conversation import Conversation
from self_demos.tools.execution import ToolHandler, ToolOutput


async def execute(
    request: ToolCallRequest, handler: ToolHandler, dependencies: AgentDependencies, run: RunContext
) -> list[ToolOutput]:
    round_ = Conversation(request.state["messages"]).rounds[-1]
    if request.tool_call["id"] in round_.results:  # Given the whole state, a `ToolNode` passes on every call.
        return []
    return await dependencies.executor.execute_call(round_.reply, request, handler, run)
