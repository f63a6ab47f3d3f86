"""Use the tools of an MCP server, which runs as a child process. Requires the `mcp` extra."""

import sys
from pathlib import Path

from self_demos.graph import create_graph
from self_demos.tools import from_mcp

tools = from_mcp([sys.executable, str(Path(__file__).parent / "servers" / "library.py")])
state = create_graph(None, tools).invoke({"messages": [("user", "Which shelf is Middlemarch on?")]})
print(state["answer"])
