"""A request's messages and tools, in the form that a provider's profile requires.

Each message's form depends only on the messages before it, so that requests stay append-only.
"""

import re
import threading
from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache, cached
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from self_demos.core.hashing import compute_digest
from self_demos.models.messages import CALL_ID_LENGTH, replace_tool_calls
from self_demos.models.profiles import ProviderProfile
from self_demos.models.schemas import SchemaConverter

type ToolSchema = dict[str, Any] | BaseTool

PLACEHOLDER_REPLY = "(No reply.)"
CACHED_TOOLS = 2048


def adapt_messages[M: BaseMessage](messages: Sequence[M], profile: ProviderProfile) -> list[M]:
    """Return `messages` with the call ids and the role order that the provider accepts."""
    adapted: list[Any] = []
    for message in _replace_call_ids(messages, profile.call_id_pattern):
        follows_result = bool(adapted) and isinstance(adapted[-1], ToolMessage)
        if profile.requires_reply_after_results and follows_result and isinstance(message, HumanMessage):
            adapted.append(AIMessage(PLACEHOLDER_REPLY))
        adapted.append(message)
    return adapted


def adapt_tools(tools: Sequence[ToolSchema], profile: ProviderProfile) -> list[ToolSchema]:
    """Return `tools` with schemas that the provider accepts. A tool that needs no change is not copied."""
    return [_adapt_cached(tool, profile.convert_schema)[0] for tool in tools]


@cached(LRUCache(CACHED_TOOLS), key=lambda tool, convert: (id(tool), convert), lock=threading.Lock())
def _adapt_cached(tool: ToolSchema, convert: SchemaConverter) -> tuple[ToolSchema, ToolSchema]:
    """Return the adapted tool, and the original so that its `id()` in the cache key is not reused."""
    return _adapt_tool(tool, convert), tool


def _adapt_tool(tool: ToolSchema, convert: SchemaConverter) -> ToolSchema:
    if isinstance(tool, BaseTool):
        schema = convert_to_openai_tool(tool).get("function", {}).get("parameters")
        if schema is None or (converted := convert(schema)) == schema:
            return tool
        # LangChain drops the description at the root of a tool's schema.
        description = f"{tool.description} {converted.get('description', '')}".strip()
        return tool.model_copy(update={"args_schema": converted, "description": description})
    if isinstance(function := tool.get("function"), dict):
        return tool | {"function": _adapt_tool(function, convert)}
    keys = [key for key in ("parameters", "input_schema") if isinstance(tool.get(key), dict)]
    return tool | {key: convert(tool[key]) for key in keys}


def _replace_call_ids(messages: Sequence[BaseMessage], pattern: str) -> list[BaseMessage]:
    """Replace each call id that is repeated or does not match `pattern`, in the call and in its result.

    Claude rejects a repeated id, the Responses client omits its call, and Gemini's gives it the wrong result.
    """
    used_ids: set[str] = set()
    new_ids: dict[str, str] = {}
    result: list[BaseMessage] = []
    for message in messages:
        if isinstance(message, AIMessage):
            calls: list[Any] = []
            for call in (*message.tool_calls, *message.invalid_tool_calls):
                call_id = call["id"] or ""
                while call_id in used_ids or not re.fullmatch(pattern, call_id):
                    call_id = compute_digest(call_id, len(used_ids))[:CALL_ID_LENGTH]
                used_ids.add(call_id)
                new_ids[call["id"] or ""] = call_id
                calls.append({**call, "id": call_id})
            message = replace_tool_calls(message, calls)
        elif isinstance(message, ToolMessage):
            call_id = new_ids.get(message.tool_call_id, message.tool_call_id)
            if call_id != message.tool_call_id:
                message = message.model_copy(update={"tool_call_id": call_id})
        result.append(message)
    return result
