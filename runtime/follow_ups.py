"""Asking the model to continue, when there is evidence that it stopped early."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, HumanMessage

from self_demos.core.markup import FOLLOW_UP_MARKER, is_follow_up
from self_demos.memory import Demo
from self_demos.runtime.conversation import Conversation
from self_demos.runtime.plan import FINISHED_KEY, find_remaining_tool
from self_demos.tools import Toolset
from self_demos.tools.calls import get_calls
from self_demos.tools.markup import find_calls_in_prose

MAX_FOLLOW_UPS = 2
PROSE_CALL_TEXT = (
    "The call in your text was not run. If my request needs it to run, make that tool call now. "
    "If it was only an illustration, repeat your answer."
)
REMAINING_STEP_TEXT = (
    "If my request still needs {name}, make that tool call now, without asking. If not, repeat your answer."
)


def create_follow_up(
    reply: AIMessage, conversation: Conversation, toolset: Toolset, demos: Sequence[Demo]
) -> HumanMessage | None:
    """Return a follow-up if `reply` holds a call in prose, or stops before the nearest demo's last step.

    A model that finished the turn explicitly, or answered a follow-up in prose, has declined, and gets none.
    """
    turn = conversation.turn
    if FINISHED_KEY in reply.response_metadata:
        return None
    if sum(map(is_follow_up, turn)) >= MAX_FOLLOW_UPS or (turn and is_follow_up(turn[-1])):
        return None
    if _has_new_call(reply, conversation, toolset):
        return HumanMessage(PROSE_CALL_TEXT, additional_kwargs=dict(FOLLOW_UP_MARKER))
    if name := find_remaining_tool(conversation, demos):
        text = REMAINING_STEP_TEXT.format(name=toolset[name].wire_name)
        return HumanMessage(text, additional_kwargs=dict(FOLLOW_UP_MARKER))
    return None


def _has_new_call(reply: AIMessage, conversation: Conversation, toolset: Toolset) -> bool:
    """Return whether the text of `reply` holds a complete, valid call that the thread has not made."""
    for call in find_calls_in_prose(reply.text, toolset):
        call["name"] = toolset[call["name"]].name
        previous_calls = (c for m in conversation.messages if isinstance(m, AIMessage) for c in get_calls(m))
        if not toolset.validate_call(call) and call not in previous_calls:
            return True
    return False
