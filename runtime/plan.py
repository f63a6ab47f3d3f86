"""Keeping a model on the plan that the nearest demo shows.

A small model tends to describe its next call instead of making it. So while that demo has steps left, a call
is required. `FINISH_TOOL` is then on offer, so that the requirement cannot force a side effect.
"""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage

from self_demos.memory import Demo
from self_demos.runtime.conversation import Conversation
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.results import NOT_RUN, find_longest_list, parse_result

FINISH_TOOL = ToolDefinition.from_tool(
    {
        "name": "finish_turn",
        "description": "Answer the user. Use it only if no other tool should be called.",
        "parameters": {
            "type": "object",
            "properties": {"answer": {"type": "string"}},
            "required": ["answer"],
        },
    }
)
FINISHED_KEY = "self_demos_finished"
"""In the `response_metadata` of an answer that was given through `FINISH_TOOL`."""


def get_nearest_demo(demos: Sequence[Demo]) -> Demo | None:
    """Return the first retrieved demo, or else the first seed."""
    return min(demos, key=lambda demo: demo.source == "seed", default=None)


def list_executed_calls(conversation: Conversation) -> list[tuple[str, str]]:
    """Return the tool's name and the result of each call that ran in this turn."""
    return [
        (call["name"], result.text)
        for reply, results in conversation.rounds
        for call in reply.tool_calls
        if (result := results.get(call["id"])) and NOT_RUN not in result.text
    ]


def list_records(result_text: str) -> list[Any]:
    return find_longest_list(parse_result(result_text))


def has_found_records(executed: Sequence[tuple[str, str]]) -> bool:
    """Return whether the last of the `executed` calls returned a list that is not empty."""
    return bool(executed and list_records(executed[-1][1]))


def find_remaining_tool(conversation: Conversation, demos: Sequence[Demo]) -> str | None:
    """Return the nearest demo's next tool, if the turn has made only lookups, and the last found records.

    A lookup is a tool that one of `demos` calls before its last step.
    """
    demo, executed = get_nearest_demo(demos), list_executed_calls(conversation)
    if demo is None or len(demo.steps) < 2 or not executed:
        return None
    called_names = {name for name, _ in executed}
    lookup_names = {call["name"] for other in demos for step in other.steps[:-1] for call in step.calls}
    if not called_names <= lookup_names or not has_found_records(executed):
        return None
    # The turn may have skipped a lookup that it did not need.
    done_indexes = (i for i, step in enumerate(demo.steps) if {c["name"] for c in step.calls} <= called_names)
    remaining_calls = (
        call for step in demo.steps[max(done_indexes, default=-1) + 1 :] for call in step.calls
    )
    return next((call["name"] for call in remaining_calls if call["name"] not in called_names), None)


def convert_finish_call(reply: AIMessage) -> AIMessage:
    """Return a reply that calls only `FINISH_TOOL` as an ordinary answer, and any other unchanged."""
    if reply.invalid_tool_calls or [call["name"] for call in reply.tool_calls] != [FINISH_TOOL.name]:
        return reply
    answer = str(reply.tool_calls[0]["args"].get("answer") or reply.text)
    # With a new id, a stream that carried the call also carries the answer.
    return AIMessage(
        answer,
        id=str(uuid4()),
        response_metadata=reply.response_metadata | {FINISHED_KEY: True},
        usage_metadata=reply.usage_metadata,
    )
