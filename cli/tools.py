"""The `tools` command."""

import getpass
import json

import typer

from self_demos.cli.options import Json, ToolOptions, expand_options, show_spinner
from self_demos.cli.terminal import print_table


@expand_options
def list_tools(options: ToolOptions, as_json: Json = False) -> None:
    """List the tools, with the number of stored demos of each, and whether it needs approval."""
    with show_spinner():
        from self_demos.demos.topics import ToolTopics
        from self_demos.memory import DemoMemory
        from self_demos.memory.files import read_seeds
        from self_demos.tools import Toolset
        from self_demos.tools.sources import get_seeds_path

    toolset, seeds_path = Toolset(options.load_tools()), get_seeds_path(options.seeds)
    topics = ToolTopics(toolset, read_seeds(seeds_path) if seeds_path else [], system_prompt="")
    keys = {t.name: (t.name, topics.get_schema_key(t.name), topics.get_toolset_key(t.name)) for t in toolset}
    counts = DemoMemory().counts([key for group in keys.values() for key in group], getpass.getuser())
    rows = [
        {
            "name": tool.name,
            "demos": sum(counts[key] for key in keys[tool.name]),
            "approval": tool.needs_approval,
            "tags": tool.tags,
            "description": tool.description.partition("\n")[0],
        }
        for tool in toolset
    ]
    if as_json:
        typer.echo(json.dumps(rows, ensure_ascii=False))
    else:
        for row, tool in zip(rows, toolset, strict=True):
            row.update(approval="needed" if tool.needs_approval else "", tags=", ".join(tool.tags))
        print_table(rows)
