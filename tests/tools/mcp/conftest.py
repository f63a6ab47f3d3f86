import json
import sys
from pathlib import Path

import pytest

from self_demos.tools import from_mcp

ECHO_SCRIPT = Path(__file__).parents[2] / "support/mcp_echo.py"


@pytest.fixture(scope="session")
def load_echo_tools(tmp_path_factory):
    """Return a function that serves tool definitions from an echo server, and returns the tools by name."""

    def load_tools(definitions, **settings):
        path = tmp_path_factory.mktemp("mcp") / "tools.json"
        path.write_text(json.dumps(definitions))
        server = {"command": sys.executable, "args": [ECHO_SCRIPT, path], **settings}
        return {tool.name: tool for tool in from_mcp({"mcpServers": {"echo": server}})}

    return load_tools
