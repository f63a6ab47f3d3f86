"""Reading MCP server settings from a command, a URL or an `mcpServers` document."""

import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from self_demos.core.documents import DocumentReader, Json, Source, describe_source, is_url
from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest

_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")


def read_server_settings(source: Source | Sequence[str]) -> dict[str, Json]:
    """Return each server's settings by name. A generated name is stable and contains no secret.

    Raises:
        UsageError: `source` is empty or malformed, or uses an environment variable that is not set.
    """
    if isinstance(source, Mapping):
        return _read_settings_document(source)
    if is_url(source):
        host = re.sub(r":\d+$", "", describe_source(str(source)).split("/")[2])
        return {host: {"url": source}}
    if isinstance(source, str | Path):
        try:
            # `Path.is_file` raises on a command that is too long to be a file name.
            is_file = isinstance(source, Path) or os.path.isfile(source)  # noqa: PTH113
            argv = [str(source)] if is_file else shlex.split(str(source))
        except ValueError as error:
            raise UsageError(f"Cannot parse the MCP server's command: {error}.") from None
    else:
        argv = [str(argument) for argument in source]
    if not argv:
        raise UsageError("The MCP source is empty. Pass a server's command, its URL, or a settings file.")
    if len(argv) == 1 and argv[0].lower().endswith(_SETTINGS_SUFFIXES):
        return _read_settings_document(argv[0])
    name = f"{Path(argv[0]).stem}-{compute_digest(argv[1:])[:6]}"
    command, *args = [sys.executable, *argv] if argv[0].endswith(".py") else argv
    return {name: {"command": command, "args": args}}


def _read_settings_document(source: Source) -> dict[str, Json]:
    document = DocumentReader().read_mapping(source)
    source_name = describe_source(source)
    entries = document.get("mcpServers", document.get("servers"))  # VS Code uses `servers`.
    if not isinstance(entries, dict):
        raise UsageError(f'{source_name} needs "mcpServers": {{"name": {{"command": ...}}}}.')
    settings_by_server = {}
    for name, entry in entries.items():
        if not isinstance(entry, dict) or not (entry.get("command") or entry.get("url")):
            raise UsageError(f'The MCP server {name!r} in {source_name} needs a "command" or a "url".')
        if entry.get("disabled") is not True:
            settings_by_server[name] = _expand_variables(entry)
    if not settings_by_server:
        raise UsageError(f"{source_name} has no enabled MCP server.")
    return settings_by_server


def _expand_variables(value: Any) -> Any:
    """Replace `${NAME}` and `${NAME:-default}` in `value` with environment variables."""
    if isinstance(value, dict):
        return {key: _expand_variables(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand_variables(str(item)) for item in value]  # YAML reads the argument 8080 as a number.
    return _VARIABLE.sub(_get_variable, value) if isinstance(value, str) else value


def _get_variable(match: re.Match[str]) -> str:
    value = os.environ.get(match[1], match[2])
    if value is None:
        raise UsageError(f"The MCP settings use {match[0]}. Set the environment variable {match[1]}.")
    return value
