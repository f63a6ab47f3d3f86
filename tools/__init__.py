"""Tool schemas, call syntax, checking and execution, and tools from OpenAPI and MCP."""

from typing import TYPE_CHECKING

from self_demos.core.exports import create_lazy_getattr

if TYPE_CHECKING:
    from self_demos.tools.definition import needs_approval, read_only
    from self_demos.tools.mcp.loader import from_mcp
    from self_demos.tools.openapi.loader import from_openapi
    from self_demos.tools.toolset import Toolset
else:
    __getattr__ = create_lazy_getattr(
        __name__,
        {
            "needs_approval": "definition",
            "read_only": "definition",
            "from_mcp": "mcp.loader",
            "from_openapi": "openapi.loader",
            "Toolset": "toolset",
        },
    )

__all__ = ["Toolset", "from_mcp", "from_openapi", "needs_approval", "read_only"]
