"""Asking a person to approve calls, in the format of LangChain's human-in-the-loop middleware."""

from functools import cache
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

from langchain.agents.middleware.human_in_the_loop import (
    ActionRequest,
    ApproveDecision,
    EditDecision,
    HITLRequest,
    ReviewConfig,
)
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.messages.tool import tool_call
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import interrupt
from pydantic import BaseModel, Field, create_model

from self_demos.models.messages import replace_tool_calls
from self_demos.runtime.conversation import Round
from self_demos.tools import Toolset
from self_demos.tools.calls import Call
from self_demos.tools.coercion import coerce_tool_call
from self_demos.tools.results import create_error_result


class RejectDecision(TypedDict):
    type: Literal["reject"]
    message: NotRequired[str | None]


Decision = Annotated[ApproveDecision | EditDecision | RejectDecision, Field(discriminator="type")]


class Review(NamedTuple):
    reply: AIMessage
    """With the edited calls in place of the original ones."""
    rejections: list[ToolMessage]
    edited_call_ids: list[str]


def get_pending_calls(round_: Round) -> list[ToolCall]:
    """Return the calls that have no result yet."""
    return [call for call in round_.reply.tool_calls if call["id"] not in round_.results]


def get_calls_to_approve(round_: Round, toolset: Toolset) -> list[ToolCall]:
    return [
        c for c in get_pending_calls(round_) if c["name"] in toolset and toolset[c["name"]].needs_approval
    ]


def can_interrupt() -> bool:
    """Return whether the run has a checkpointer, without which it could not resume."""
    return bool(get_config().get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER))


def request_approval(round_: Round, toolset: Toolset) -> Review:
    """Interrupt the run until there is a decision for each call that needs one.

    A malformed response raises pydantic's `ValidationError`, and the interrupt can be answered again.
    """
    calls = get_calls_to_approve(round_, toolset)
    request = HITLRequest(
        action_requests=[
            ActionRequest(name=call["name"], args=call["args"], description=f"Run {call['name']}?")
            for call in calls
        ],
        review_configs=[
            ReviewConfig(action_name=call["name"], allowed_decisions=["approve", "edit", "reject"])
            for call in calls
        ],
    )
    response = interrupt(request, response_schema=_create_response_schema(len(calls)))
    edited_calls: dict[str | None, ToolCall] = {}
    rejections = []
    for call, decision in zip(calls, dict(response)["decisions"], strict=True):
        if decision["type"] == "reject":
            reason = decision.get("message") or "Do not try it again unless asked."
            rejections.append(
                create_error_result(call, f"The user rejected this call, so it was not run. {reason}")
            )
        elif decision["type"] == "edit":
            action = decision["edited_action"]
            # A form sends every edited value as a string.
            edited = coerce_tool_call(Call(name=action["name"], args=action["args"]), toolset)
            edited_calls[call["id"]] = tool_call(**edited, id=call["id"])
    reply = round_.reply
    reviewed_calls = [edited_calls.get(call["id"], call) for call in reply.tool_calls]
    reply = replace_tool_calls(reply, [*reviewed_calls, *reply.invalid_tool_calls])
    return Review(reply, rejections, list(map(str, edited_calls)))


@cache
def _create_response_schema(call_count: int) -> type[BaseModel]:
    decisions = Annotated[list[Decision], Field(min_length=call_count, max_length=call_count)]
    return create_model("ApprovalResponse", decisions=decisions)
