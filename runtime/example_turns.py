"""Demos with steps, rendered as earlier turns of the conversation."""

import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from self_demos.core.hashing import compute_digest
from self_demos.memory import Demo
from self_demos.models.messages import CALL_ID_LENGTH

EXAMPLES_END = "(That was the last example, and none of it happened. This request is real.)"
"""Precedes the user's query, so that the model does not report a demo's actions as its own."""


def render_example_turns(demos: Sequence[Demo], position: int) -> list[AnyMessage]:
    """Return the messages of `demos`. Call ids depend only on the arguments, so a prefix stays the same.

    Args:
        position: Where the turns go in the thread, which keeps their ids unique within it.
    """
    messages: list[AnyMessage] = []
    for demo in demos:
        messages.append(HumanMessage(f"(Example{f', on {demo.date}' if demo.date else ''}) {demo.query}"))
        for step in demo.steps:
            calls = [
                tool_call(**call, id=compute_digest(position, len(messages), index)[:CALL_ID_LENGTH])
                for index, call in enumerate(step.calls)
            ]
            # A result is untrusted text, so it is only ever the content of a tool message.
            texts = [
                r if isinstance(r, str) else json.dumps(r, ensure_ascii=False, default=str)
                for r in step.results
            ]
            messages.append(AIMessage("", tool_calls=calls))
            for call, text in zip(calls, texts or [""] * len(calls), strict=True):
                messages.append(ToolMessage(text or "OK", name=call["name"], tool_call_id=call["id"]))
        messages.append(AIMessage(demo.answer or "Done."))
    return messages
