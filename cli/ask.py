"""The `ask` and `chat` commands."""

import json
import sys
from typing import Annotated

import typer

from self_demos.cli.options import Json, SessionOptions, expand_options, show_spinner
from self_demos.core.errors import ModelError, StoreError

RATING_KEYS = {"+": 1, "-": 0}


@expand_options
def answer_query(
    options: SessionOptions, query: Annotated[str, typer.Argument(help="The query.")], as_json: Json = False
) -> None:
    """Answer one query, and show each step. The default tools are the built-in atlas."""
    if not query.strip():
        raise typer.BadParameter('The query is empty. Pass one, such as "How far is Oslo from Rome?"')
    with show_spinner():
        from self_demos.cli.session import TerminalSession

    result = TerminalSession(options, quiet=as_json).run_turn(query)
    if as_json:
        typer.echo(json.dumps(result, ensure_ascii=False, default=str))
    if result["stop_reason"] not in ("answered", "tool_calls"):
        raise typer.Exit(1)


@expand_options
def run_chat(options: SessionOptions) -> None:
    """Answer queries in one conversation. Enter + or - to rate an answer, and Ctrl-D or "exit" to end."""
    with show_spinner():
        from self_demos.cli.session import TerminalSession

    session = TerminalSession(options, quiet=False)
    typer.echo('Enter + or - to rate the last answer, and "exit" to end.', err=True)
    while True:
        typer.echo("> ", nl=False, err=True)
        line = sys.stdin.readline()
        if not line or line.strip() in ("exit", "quit"):
            return
        try:
            if line.strip() in RATING_KEYS:
                typer.echo(session.rate_last_turn(RATING_KEYS[line.strip()]), err=True)
            elif line.strip():
                session.run_turn(line.strip())
        except (ModelError, StoreError) as error:  # The conversation survives an outage.
            typer.echo(f"Error: {error}", err=True)
