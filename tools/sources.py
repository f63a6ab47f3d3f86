"""Loading tools that are named by strings, on the command line or in the environment."""

import os
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from self_demos.core.errors import UsageError
from self_demos.tools.definition import ToolDefinition, ToolLike
from self_demos.tools.filters import Labels, match_labels
from self_demos.tools.mcp.loader import from_mcp
from self_demos.tools.openapi.loader import from_openapi


def load_tools(
    modules: Sequence[str] | None = None,
    openapi: str | None = None,
    base_url: str | None = None,
    headers: Sequence[str] | None = None,
    mcp: str | None = None,
    tags: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
) -> list[ToolLike]:
    """Return the tools of every source. An omitted argument is read from its `SELF_DEMOS_*` variable.

    Args:
        modules: Each as `module:attribute` or `path/file.py:attribute`, naming one tool or several.
        openapi: The path or URL of an OpenAPI document.
        base_url: The address of the service that it describes.
        headers: Sent to that service, each as "Name: value".
        mcp: An MCP server's command or URL, or an `mcpServers` file.
        tags: Keep the tools with one of these OpenAPI tags, `BaseTool.tags` or MCP server names.
        names: Keep these tools too, or only these.
    """
    modules = modules or os.environ.get("SELF_DEMOS_TOOLS", "").split()
    tools = [tool for reference in modules for tool in _import_tools(reference)]
    base_url = base_url or os.environ.get("SELF_DEMOS_BASE_URL")
    if openapi := openapi or os.environ.get("SELF_DEMOS_OPENAPI"):
        headers = headers or os.environ.get("SELF_DEMOS_HEADERS", "").splitlines()
        tools += from_openapi(openapi, base_url, headers=dict(map(_parse_header, headers)))
    elif base_url or headers:
        raise UsageError("A base URL or a header requires an OpenAPI document. Pass --openapi.")
    if mcp := mcp or os.environ.get("SELF_DEMOS_MCP"):
        tools += from_mcp(mcp)
    if (tags or names) and not tools:
        raise UsageError("A tag or a tool name requires tools to filter. Pass --tools, --openapi or --mcp.")
    tags, names = tags or read_list("SELF_DEMOS_TOOL_TAGS"), names or read_list("SELF_DEMOS_TOOL_NAMES")
    return _filter_tools(tools, tags, names) if tools and (tags or names) else tools


def _filter_tools(tools: list[ToolLike], tags: Sequence[str], names: Sequence[str]) -> list[ToolLike]:
    labels = [Labels(tool.tags, [tool.name]) for tool in map(ToolDefinition.from_tool, tools)]
    try:
        return list(compress(tools, match_labels(labels, tags, names, "tool")))
    except UsageError as error:
        raise UsageError(f"Cannot filter the tools: {error}") from None


def read_list(variable: str) -> list[str]:
    """Return the comma-separated items of an environment variable."""
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]


def get_seeds_path(path: Path | None = None) -> Path | None:
    """Return `path`, or else the file of seed demos that `SELF_DEMOS_SEEDS` names, if any."""
    return path or (Path(variable) if (variable := os.environ.get("SELF_DEMOS_SEEDS")) else None)


def _parse_header(line: str) -> tuple[str, str]:
    name, separator, value = line.partition(":")
    if not separator:
        raise UsageError('A header has no colon. Write each as "Name: value".')
    return name.strip(), value.strip()


def import_object(reference: str) -> Any:
    """Return the object that `module:attribute` or `path/file.py:attribute` names, or raise `UsageError`."""
    module, _, attribute = reference.rpartition(":")
    if not module or not attribute:
        raise UsageError(f"Expected module:attribute, such as shop:TOOLS, not {reference!r}.")
    path = Path(module).expanduser().absolute()
    directory, module = (path.parent, path.stem) if path.suffix == ".py" else (Path.cwd(), module)
    sys.path.insert(0, str(directory))
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise UsageError(
            f"Cannot load {reference}: {type(error).__name__}: {error}. Check the name and the directory."
        ) from error


def _import_tools(reference: str) -> list[ToolLike]:
    value = import_object(reference)
    is_single = not isinstance(value, Iterable) or isinstance(value, dict | str) or hasattr(value, "invoke")
    return [value] if is_single else list(value)
