"""An MCP server for the tests: over stdio, or over HTTP on the socket whose descriptor is its argument."""

import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("notes", log_level="ERROR")
read_only_tool = server.tool(annotations=ToolAnnotations(read_only_hint=True))
pending_calls = []


class Tree(BaseModel):
    children: list[Tree] = []


@read_only_tool
def get_pid() -> int:
    return os.getpid()


@read_only_tool
def get_key(ctx: Context) -> str:
    key = ctx.request_context.request.headers["Authorization"] if sys.argv[1:] else os.environ["API_KEY"]
    return f"{len(key)} characters: {key}"


@read_only_tool
async def wait_for_calls(count: int) -> str:
    pending_calls.append(count)
    while len(pending_calls) < count:
        await anyio.sleep(0.01)
    return "released"


@server.tool(name="notes.echo", annotations=ToolAnnotations(destructive_hint=False))
def echo(config: str, run_manager: str) -> str:
    return config + run_manager


@server.tool()
def draw_tree(tree: Tree) -> Image:
    return Image(data=b"PNG", format="png")


@server.tool()
def reject_call() -> str:
    raise ToolError("date must be YYYYMMDD")


@server.tool()
def write_and_exit(path: str) -> str:
    with Path(path).open("a") as file:
        file.write("once")
    os._exit(1)


if sys.argv[1:]:
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
