"""The MCP server that `mcp_server.py` starts."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

SHELVES = {"Middlemarch": "C4", "Moby-Dick": "A7", "Frankenstein": "B2"}

server = MCPServer("library")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def find_book(title: str) -> str:
    """Say which shelf of the library holds a book."""
    found = [
        f"{book} is on shelf {shelf}." for book, shelf in SHELVES.items() if title.lower() in book.lower()
    ]
    return " ".join(found) or "The library has no such book."


server.run()
