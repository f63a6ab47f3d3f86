"""Replies that a client reports as an exception or a bare finish reason, as messages that a run can use."""

import json
import traceback
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call
from pydantic import BaseModel, ValidationError

from self_demos.models.finish_reasons import has_malformed_call
from self_demos.models.messages import create_call_id


def recover_reply(error: Exception) -> AIMessage | None:
    """Return the reply that `error` stands for, or None if the request really failed.

    A call whose arguments are valid JSON but not an object becomes an invalid call beside its siblings.
    """
    if getattr(error, "code", None) == "content_filter":  # Azure blocks a prompt with HTTP 400.
        return AIMessage("", response_metadata={"finish_reason": "content_filter"})
    if not (fields := _get_rejected_fields(error)):
        return None
    valid_calls = [call for call in fields["tool_calls"] if isinstance(call["args"], dict)]
    invalid_calls = [
        invalid_tool_call(name=call["name"], args=json.dumps(call["args"]), id=call["id"])
        for call in fields["tool_calls"]
        if call not in valid_calls
    ]
    invalid_calls += fields.get("invalid_tool_calls", [])
    return AIMessage(**fields | {"tool_calls": valid_calls, "invalid_tool_calls": invalid_calls})


def restore_malformed_call(reply: AIMessage) -> AIMessage:
    """Add an invalid call to a reply whose provider discarded a malformed one, so that it is repaired."""
    if reply.tool_calls or reply.invalid_tool_calls or not has_malformed_call(reply):
        return reply
    call = invalid_tool_call(name="unknown", args="", id=create_call_id(), error="The call was malformed.")
    return reply.model_copy(update={"invalid_tool_calls": [call]})


def _get_rejected_fields(error: Exception) -> dict[str, Any] | None:
    """Return the arguments of an `AIMessage` whose validation failed only on its calls' `args`."""
    if not isinstance(error, ValidationError):
        return None
    if any(detail["loc"][::2] != ("tool_calls", "args") for detail in error.errors()):
        return None
    # The error holds only the offending value. The rest of the reply exists only in the constructor's frame.
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is BaseModel.__init__.__code__ and isinstance(frame.f_locals["self"], AIMessage):
            return dict(frame.f_locals["data"])
    return None
