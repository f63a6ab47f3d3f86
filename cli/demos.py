"""The `demos` commands, which manage the demo store."""

import getpass
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from self_demos.cli.importing import import_demos
from self_demos.cli.options import Json, show_spinner
from self_demos.cli.review import check_demos, sync_demos
from self_demos.cli.terminal import print_table
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.memory import Demo, DemoMemory
    from self_demos.memory.feedback import DemoStats

app = typer.Typer(help="List, search, edit, import, export, sync and check demos.", no_args_is_help=True)

DemoId = Annotated[str, typer.Argument(help="The id that `list` prints.")]
ReadNamespace = Annotated[
    str | None, typer.Option("--namespace", help="This user's demos too. Default: your login name.")
]
WriteNamespace = Annotated[
    str | None, typer.Option("--namespace", help="Store for this user only. Default: shared.")
]


@app.command("list")
def list_demos(
    namespace: ReadNamespace = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Only the shared demos, with their uses in runs without a user.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the shared demos and one user's, with that user's uses and ratings of each."""
    if shared and namespace:
        raise UsageError("--shared lists no user's demos. Pass either --shared or --namespace.")
    memory, user = _open_memory(), None if shared else namespace or getpass.getuser()
    retired = memory.feedback.list_retired(user) if user else []
    _print_demos(memory.list(user), retired, memory.feedback.get_stats(user), as_json)


@app.command("search")
def search_demos(
    query: str,
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="The number of results.")] = 5,
    namespace: ReadNamespace = None,
    as_json: Json = False,
) -> None:
    """List the demos that are most similar to a query."""
    memory, user = _open_memory(), namespace or getpass.getuser()
    _print_demos(memory.search(query, k, user), [], memory.feedback.get_stats(user), as_json)


@app.command("add")
def add_demo(
    query: str,
    reply: Annotated[
        str, typer.Argument(help="""Calls, such as 'distance(origin="Oslo", …)', or an answer.""")
    ],
    namespace: WriteNamespace = None,
) -> None:
    """Add a demo."""
    with show_spinner():
        from self_demos.memory import Demo
        from self_demos.tools.syntax import parse_calls

    try:
        calls = parse_calls(reply)
        demo = Demo(query=query, calls=calls, answer="" if calls else reply)
    except ValueError as error:
        raise UsageError(
            str(error) if query.strip() else "The query is empty. Pass the request that it answers."
        ) from error
    added = _open_memory().add([demo], namespace)
    typer.echo(
        f"{'Added' if added else 'Already stored:'} {demo.id}{'' if calls else ', an answer with no call'}"
    )


@app.command("pin")
def pin_demo(
    id: DemoId,
    undo: Annotated[bool, typer.Option("--undo", help="Unpin it.")] = False,
    namespace: ReadNamespace = None,
) -> None:
    """Mark a demo as verified, and exempt it from eviction and retirement."""
    memory = _open_memory()
    _report_change(
        id,
        [memory.pin(id, name, not undo) for name in _list_namespaces(namespace)],
        "Unpinned" if undo else "Pinned",
    )


@app.command("delete")
def delete_demo(id: DemoId, namespace: ReadNamespace = None) -> None:
    """Delete a demo. It will not be generated again."""
    memory = _open_memory()
    _report_change(id, [memory.delete(id, name) for name in _list_namespaces(namespace)], "Deleted")


@app.command("restore")
def restore_demo(id: DemoId, namespace: ReadNamespace = None) -> None:
    """Bring back a demo that your bad ratings retired, and delete those ratings."""
    if not _open_memory().feedback.restore_demo(id, namespace or getpass.getuser()):
        raise UsageError(f"There is no retired demo {id!r}. `self-demos demos list` marks the retired ones.")
    typer.echo(f"Restored {id}")


app.command("import")(import_demos)
app.command("sync")(sync_demos)
app.command("check")(check_demos)


@app.command("export")
def export_demos(
    file: Annotated[Path | None, typer.Argument(help="Default: standard output.")] = None,
    format: Annotated[
        Literal["jsonl", "anthropic"], typer.Option(help="Or Anthropic's input_examples.")
    ] = "jsonl",
    namespace: Annotated[
        str | None, typer.Option(help="This user's own demos. Default: the shared ones.")
    ] = None,
) -> None:
    """Export demos."""
    with show_spinner():
        from self_demos.memory import input_examples, write_demos

    demos = _open_memory().export(namespace)
    if format == "jsonl":
        write_demos(demos, file or sys.stdout)
    elif file:
        file.write_text(json.dumps(input_examples(demos), indent=2))
    else:
        typer.echo(json.dumps(input_examples(demos), indent=2))


@app.command("erase")
def erase_user(
    namespace: str, yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation.")] = False
) -> None:
    """Delete all of one user's data from the store."""
    if yes or typer.confirm(f"Erase all of {namespace}'s data?", abort=True):
        typer.echo(f"Erased {_open_memory().erase(namespace)} demos.")


def _open_memory() -> DemoMemory:
    with show_spinner():
        from self_demos.memory import DemoMemory

    return DemoMemory()


def _list_namespaces(namespace: str | None) -> list[str | None]:
    return [namespace] if namespace else [getpass.getuser(), None]


def _report_change(id: str, found: list[bool], verb: str) -> None:
    if not any(found):
        raise UsageError(f"There is no demo {id!r}. `self-demos demos list` shows the ids.")
    typer.echo(f"{verb} {id}")


def _print_demos(active: list[Demo], retired: list[Demo], stats: dict[str, DemoStats], as_json: bool) -> None:
    from self_demos.memory.feedback import DemoStats

    entries = [
        (demo, stats.get(demo.id, DemoStats()), is_retired)
        for demos, is_retired in ((active, False), (retired, True))
        for demo in demos
    ]
    if as_json:
        records = [
            {"id": demo.id, **demo.model_dump(), **asdict(counts), "retired": is_retired}
            for demo, counts, is_retired in entries
        ]
        typer.echo(json.dumps(records, default=str))
    elif entries:
        print_table([_build_row(*entry) for entry in entries])
    else:
        typer.echo("No demos yet. `self-demos warm` generates some.", err=True)


def _build_row(demo: Demo, stats: DemoStats, is_retired: bool) -> dict[str, object]:
    from self_demos.memory.text import format_demo_reply

    status = "retired" if is_retired else "pinned" if demo.pinned else ""
    return {
        "id": demo.id,
        "uses": stats.use_count,
        "good": stats.good_count,
        "bad": stats.bad_count,
        "source": f"{demo.source}, {status}" if status else demo.source,
        "query": demo.query,
        "reply": format_demo_reply(demo),
    }
