"""The `feedback` command, and the keys that do the same in `chat`."""

import getpass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from self_demos.cli.options import show_spinner
from self_demos.cli.terminal import format_line
from self_demos.core.errors import UsageError

if TYPE_CHECKING:
    from self_demos.memory.feedback import Feedback

SCORES = {"good": 1, "bad": 0}
MAX_QUERY_CHARS = 80


def rate_last_turn(
    rating: Annotated[Literal["good", "bad"], typer.Argument(help="How the turn went.")],
) -> None:
    """Rate your last turn of `ask` or `chat`. Rating it again replaces the rating."""
    with show_spinner():
        from self_demos.memory import DemoMemory

    log, namespace = DemoMemory().feedback, getpass.getuser()
    if (turn := log.get_last_turn(namespace)) is None:
        raise UsageError("There is no turn to rate. Run `self-demos ask` or `self-demos chat` first.")
    typer.echo(format_feedback(SCORES[rating], log.rate_turn(turn, SCORES[rating], namespace)))


def format_feedback(score: int, feedback: Feedback) -> str:
    """Return a line for the rating, and one for each demo that it stored or retired."""
    changes = [("Stored", feedback.stored), *(("Retired", demo) for demo in feedback.retired)]
    lines = (
        f"{verb} the demo {demo.id}: {format_line(demo.query, MAX_QUERY_CHARS)}"
        for verb, demo in changes
        if demo
    )
    return "\n".join([f"Rated the last turn as {'good' if score else 'bad'}.", *lines])
