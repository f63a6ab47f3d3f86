"""The command line: arguments in, readable output out.

Commands import the library inside their bodies, so that `--help` is fast.
"""

import sys

import typer

from self_demos.cli import demos
from self_demos.cli.ask import answer_query, run_chat
from self_demos.cli.eval import eval_command
from self_demos.cli.feedback import rate_last_turn
from self_demos.cli.prepare import explore_tools, warm_tools
from self_demos.cli.tools import list_tools
from self_demos.core.errors import SelfDemosError

app = typer.Typer(
    help="An agent that writes its own examples of how to call your tools.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("ask")(answer_query)
app.command("chat")(run_chat)
app.command("feedback")(rate_last_turn)
app.command("warm")(warm_tools)
app.command("explore")(explore_tools)
app.command("tools")(list_tools)
app.add_typer(demos.app, name="demos")
app.command("eval")(eval_command)


def main() -> None:
    try:
        app()
    except (SelfDemosError, OSError) as error:
        sys.exit(f"Error: {error}")
