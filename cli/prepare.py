"""The `warm` and `explore` commands, which store demos ahead of any query."""

import getpass
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from self_demos.cli.options import (
    Method,
    Model,
    SystemPrompt,
    ToolOptions,
    expand_options,
    show_spinner,
    start_model,
)
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.graph.batch import Progress

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")]


@expand_options
def warm_tools(
    options: ToolOptions,
    verify: Annotated[
        bool, typer.Option("--try", help="Execute demos on read-only tools, and keep those accepted.")
    ] = False,
    budget: Annotated[
        int, typer.Option(min=1, help="With --try, the maximum number of calls to each tool.")
    ] = 4,
    dry_run: DryRun = False,
    method: Method = "default",
    model: Model = None,
    system_prompt: SystemPrompt = None,
) -> None:
    """Generate demos for every tool that lacks them. Run it again to resume after an interruption."""
    with show_spinner():
        from self_demos.graph import warm

    result = _run_batch(
        partial(warm, method=method, tries=budget if verify else 0, system_prompt=system_prompt),
        options,
        model,
        dry_run,
    )
    _report_uncovered(result, "Try a stronger --model, or add one.")


@expand_options
def explore_tools(
    options: ToolOptions,
    hint: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A value for a required parameter. Repeatable."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="The user who may see the demos. Default: your login name.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Let every user see the demos, and the data in them.")
    ] = False,
    budget: Annotated[int, typer.Option(min=1, help="The maximum number of tool calls.")] = 500,
    dry_run: DryRun = False,
    model: Model = None,
    system_prompt: SystemPrompt = None,
) -> None:
    """Build multi-step demos from real records, calling only read-only tools. Run it again to resume."""
    if shared and namespace:
        raise UsageError("--shared and --namespace exclude each other. Pass one of them.")
    hints = dict(map(_parse_hint, hint or ()))
    with show_spinner():
        from self_demos.graph import explore

    owner = None if shared else namespace or getpass.getuser()
    result = _run_batch(
        partial(explore, namespace=owner, hints=hints, max_calls=budget, system_prompt=system_prompt),
        options,
        model,
        dry_run,
    )
    is_spent = result.tool_calls >= budget
    _report_uncovered(
        result,
        "The --budget is spent: run it again." if is_spent else "Try a --hint for a required parameter.",
    )


def _run_batch(
    function: Callable[..., Progress], options: ToolOptions, model: str | None, dry_run: bool
) -> Progress:
    import rich.progress
    from rich.console import Console

    from self_demos.models.choice import choose_model

    tools = options.load_tools()
    writer = choose_model(model) if dry_run else start_model(model)
    with rich.progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Building demos", total=None)

        def show_progress(status: Progress) -> None:
            if not status.finished:
                typer.echo(
                    f"{len(status.pending)} tools lack demos: about {status.estimated_tokens:,} tokens."
                )
            bar.update(task, total=len(status.pending), completed=len(status.finished))

        result = function(writer, tools, seeds=options.get_seeds(), dry_run=dry_run, progress=show_progress)
    if result.finished:
        tokens = sum(usage["input_tokens"] + usage["output_tokens"] for usage in result.usage)
        typer.echo(
            f"Stored {len(result.demos)} demos for {tokens:,} tokens. Review: `self-demos demos list`."
        )
    return result


def _report_uncovered(result: Progress, advice: str) -> None:
    covered_names = {call["name"] for demo in result.demos for call in demo.calls}
    if names := [name for name in result.finished if name not in covered_names]:
        typer.echo(f"No usable demo of {', '.join(names)}. {advice}")


def _parse_hint(text: str) -> tuple[str, Any]:
    name, separator, value = text.partition("=")
    if not separator:
        raise UsageError(f"The hint {text!r} has no '='. Write it as name=value, such as repo_path=/srv/app.")
    return name.strip(), value
