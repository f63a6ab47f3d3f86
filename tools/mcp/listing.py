"""Repairing `tools/list` results before the MCP SDK validates them. This imports the MCP libraries.

The SDK validates a page of tools as a whole, so one malformed tool would make all of them unavailable.
"""

import logging
from typing import Any

from fastmcp.client import Client
from fastmcp.client.transports import ClientTransport
from mcp import types
from pydantic import ValidationError

from self_demos.core.documents import Json
from self_demos.tools.inlining import get_list, get_mapping
from self_demos.tools.mcp.schemas import OUTPUT_SCHEMA_KEY

logger = logging.getLogger(__name__)


class RepairingClient(Client[Any]):
    """A FastMCP client whose sessions repair each tool listing."""

    def __init__(self, transport: ClientTransport, timeout: float) -> None:
        super().__init__(transport, timeout=timeout, init_timeout=timeout)
        # FastMCP has no parameter for the SDK's session middleware.
        self._session_kwargs["middleware"] = [_repair_listing]  # type: ignore[typeddict-unknown-key]


async def _repair_listing(message: Any, call_next: Any) -> Any:
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    return result | {"tools": list(filter(None, map(_repair_tool, result["tools"])))}


def _repair_tool(tool: Any) -> Json | None:
    """Return `tool` in a form that the SDK accepts, or None if a field other than a schema is invalid."""
    fields = dict(tool) if isinstance(tool, dict) else {}
    # The SDK would fail a completed call on a faulty output schema, or on an ECMAScript pattern in it.
    fields["_meta"] = get_mapping(fields, "_meta") | {OUTPUT_SCHEMA_KEY: fields.pop("outputSchema", None)}
    fields["inputSchema"] = _repair_input_schema(fields.get("inputSchema"))
    try:
        types.Tool.model_validate(fields, by_name=False)
    except ValidationError as error:
        field_name = error.errors()[0]["loc"][0]
        logger.warning("Skipping MCP tool %.80r: its %r is invalid.", fields.get("name"), field_name)
        return None
    return fields


def _repair_input_schema(schema: Any) -> Json:
    """Return `schema` with the root keywords that the protocol constrains set to valid values."""
    if not isinstance(schema, dict):
        return {"type": "object", "additionalProperties": True}
    repaired = schema | {"type": "object"}
    if "properties" in schema:
        repaired["properties"] = {
            name: child if isinstance(child, dict | bool) else {}
            for name, child in get_mapping(schema, "properties").items()
        }
        if schema["properties"] and not isinstance(schema["properties"], dict):
            repaired["additionalProperties"] = True  # The argument names are unknown.
    if "required" in schema:
        repaired["required"] = [name for name in get_list(schema, "required") if isinstance(name, str)]
    if not isinstance(schema.get("$schema", ""), str):
        del repaired["$schema"]
    return repaired
