"""The `demos sync` and `demos check` commands, for demos that are reviewed in a file."""

import json
from collections.abc import Iterator
from difflib import Differ
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from self_demos.cli.options import SystemPrompt, ToolOptions, expand_options, show_spinner
from self_demos.cli.terminal import format_line, strip_control_characters
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.memory import Demo
    from self_demos.memory.sync import SyncDiff

DemoFile = Annotated[Path, typer.Argument(help="Demos, in YAML, JSON Lines or JSON.")]

DIFF_COLORS = {"+": "green", "-": "red"}
MAX_QUERY_CHARS = 60


def sync_demos(
    file: DemoFile,
    namespace: Annotated[
        str | None, typer.Option(help="This user's demos. Default: the shared ones.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation.")] = False,
) -> None:
    """Make the reviewed demos match a file, edits and deletions included."""
    with show_spinner():
        from self_demos.memory import DemoMemory

    def confirm(diff: SyncDiff) -> bool:
        _print_diff(diff)
        return not dry_run and (yes or _prompt_to_apply())

    diff = DemoMemory().sync(_read_demo_file(file), namespace, confirm=confirm)
    if not diff:
        typer.echo(f"The reviewed demos already match {file}.")
    else:
        typer.echo("Nothing was changed, because of --dry-run." if dry_run else "Synced.")


@expand_options
def check_demos(options: ToolOptions, file: DemoFile, system_prompt: SystemPrompt = None) -> None:
    """Validate a file of demos against the tools, and exit with 1 if any demo does not fit them."""
    with show_spinner():
        from self_demos.demos.drift import find_drift
        from self_demos.demos.topics import ToolTopics
        from self_demos.memory.files import read_seeds
        from self_demos.tools import Toolset
        from self_demos.tools.sources import get_seeds_path

    demos, toolset, seeds_path = (
        _read_demo_file(file),
        Toolset(options.load_tools()),
        get_seeds_path(options.seeds),
    )
    topics = ToolTopics(toolset, read_seeds(seeds_path) if seeds_path else [], system_prompt or "")
    errors_by_index = find_drift(demos, toolset, topics)
    for index, errors in errors_by_index.items():
        query = format_line(demos[index].query, MAX_QUERY_CHARS)
        for error in errors:
            typer.echo(strip_control_characters(f'{file}: demo {index + 1} ("{query}"): {error}'))
    typer.echo(f"{len(demos) - len(errors_by_index)} of {len(demos)} demos fit the {len(toolset)} tools.")
    if errors_by_index:
        raise typer.Exit(1)


def _read_demo_file(file: Path) -> list[Demo]:
    """Reject an empty file, which a failed export leaves, and whose sync would remove every demo."""
    from self_demos.memory import read_demos

    if (demos := read_demos(file)) or b"[]" in file.expanduser().read_bytes().split():
        return demos
    raise UsageError(f"{file} holds no demos. If that is intended, write [] in it.")


def _prompt_to_apply() -> bool:
    try:
        return typer.confirm("Apply these changes?", abort=True)
    except typer.Abort:  # Also raised at the end of the input, as in CI.
        raise UsageError("Nothing was changed. Answer y, or pass --yes, to apply the changes.") from None


def _print_diff(diff: SyncDiff) -> None:
    versions = [*((None, new) for new in diff.added), *diff.changed, *((old, None) for old in diff.removed)]
    for old, new in versions:
        for line in Differ().compare(list(_format_fields(old)), list(_format_fields(new))):
            if not line.startswith("?"):
                typer.secho(strip_control_characters(line), fg=DIFF_COLORS.get(line[0]))
        typer.echo()
    typer.echo(f"{len(diff.added)} to add, {len(diff.changed)} to change, {len(diff.removed)} to remove.")


def _format_fields(demo: Demo | None) -> Iterator[str]:
    """Yield a line for each field that is set, and for each line of the reply."""
    from self_demos.memory.text import format_demo_reply

    if demo is None:
        return
    yield f"query: {json.dumps(demo.query, ensure_ascii=False)}"
    yield from (f"  {line}" for line in format_demo_reply(demo).splitlines())
    for name in ("source", "topic", "pinned", "date", "note"):
        if value := getattr(demo, name):
            yield f"  {name}: {json.dumps(value, ensure_ascii=False, default=str)}"
