"""Ask for approval of calls with side effects. It is separate, because an interrupt reruns its node."""

from langchain_core.messages import AIMessage
from langgraph.types import Overwrite

from self_demos.nodes.dependencies import AgentDependencies
from self_demos.nodes.state import State, Update
from self_demos.runtime.approval import (
    can_interrupt,
    get_calls_to_approve,
    get_pending_calls,
    request_approval,
)
from self_demos.runtime.context import RunContext
from self_demos.runtime.conversation import Conversation
from self_demos.tools.results import NOT_RUN, create_error_result


async def approve(state: State, dependencies: AgentDependencies, run: RunContext) -> Update:
    round_, toolset = Conversation(state["messages"]).rounds[-1], dependencies.task.toolset
    if not can_interrupt():
        name = get_calls_to_approve(round_, toolset)[0]["name"]
        notice = (
            f"Tool {name!r} requires approval, but the graph has no checkpointer, so nothing was run. "
            "Pass checkpointer=, or run the command in a terminal."
        )
        errors = [create_error_result(call, f"{NOT_RUN} {notice}") for call in get_pending_calls(round_)]
        return {"messages": [*errors, AIMessage(notice)], "answer": notice, "stop_reason": "needs_approval"}
    review = request_approval(round_, toolset)
    return {
        "messages": [review.reply, *review.rejections],
        "edited_call_ids": [*state.get("edited_call_ids", []), *review.edited_call_ids],
        "elapsed_seconds": Overwrite(0.0),
    }
