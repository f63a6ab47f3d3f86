"""Creating one tool for each tool of the configured MCP servers."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from importlib.util import find_spec

from langchain_core.tools import BaseTool

from self_demos.core.documents import Source
from self_demos.core.errors import UsageError
from self_demos.tools.declarations import Declarations
from self_demos.tools.mcp.schemas import OUTPUT_SCHEMA_KEY, convert_input_schema, convert_output_schema
from self_demos.tools.mcp.settings import read_server_settings
from self_demos.tools.names import sanitize_tool_name
from self_demos.tools.remote import RemoteTool, submit_coroutine


def from_mcp(source: Source | Sequence[str], *, timeout: float = 120) -> list[BaseTool]:
    """Connect to one or more MCP servers and return their tools. The connections last until exit.

    Args:
        source: A command, as a string or a list; a Python script; a URL; or `mcpServers` settings, as a
            JSON or YAML file or a dict.
        timeout: Seconds allowed for a server to start, and for each call.

    Raises:
        UsageError: The settings are invalid, a server cannot be reached, or the `mcp` extra is missing.
    """
    settings_by_server = read_server_settings(source)
    if find_spec("fastmcp") is None:
        raise UsageError("MCP servers need the `mcp` extra: pip install 'self-demos[mcp]'")
    from self_demos.tools.mcp.connection import Connection

    connections = [Connection(name, settings, timeout) for name, settings in settings_by_server.items()]
    listings = [submit_coroutine(connection.list_tools()) for connection in connections]
    wait(listings)
    try:
        server_tools = [
            (connection, tool)
            for connection, listing in zip(connections, listings, strict=True)
            for tool in listing.result()
        ]
    except UsageError:
        for connection in connections:
            connection.close()
        raise

    name_counts = Counter(tool.name for _, tool in server_tools)
    tools: dict[str, BaseTool] = {}
    for connection, tool in server_tools:
        prefix = f"{connection.server_name}_" if name_counts[tool.name] > 1 else ""
        name = sanitize_tool_name(prefix + tool.name, tools)
        is_read_only = tool.annotations is not None and tool.annotations.read_only_hint is True
        record_type = convert_output_schema((tool.meta or {}).get(OUTPUT_SCHEMA_KEY))
        tools[name] = RemoteTool(
            name=name,
            description=tool.description or tool.title or tool.name,
            args_schema=convert_input_schema(name, tool.input_schema),
            send_call=partial(connection.call_tool, tool.name),
            declarations=Declarations(tags=(connection.server_name,), record_type=record_type),
            metadata={"read_only": is_read_only, "toolset": f"mcp:{connection.server_name}"},
        )
    return list(tools.values())
