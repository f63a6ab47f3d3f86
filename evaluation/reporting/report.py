"""Render outcomes for the terminal and for files. Each format escapes text from users and models."""

import base64
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import rich.table
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from rich import box
from rich.text import Text

from self_demos.core.errors import UsageError
from self_demos.evaluation.case import Case
from self_demos.evaluation.outcomes import Outcome
from self_demos.evaluation.reporting.episode_tables import build_episode_tables, select_runs
from self_demos.evaluation.reporting.tables import build_model_tables, build_tables, pair_outcomes
from self_demos.tools.calls import Call
from self_demos.tools.syntax import format_calls

REPORT_SUFFIXES = (".html", ".md", ".json", ".csv", ".svg", ".png")


class Report:
    """A comparison of methods on the cases that all of them completed.

    Args:
        outcomes: The outcomes to compare.
        cases: The cases whose queries and labels the HTML report shows next to wrong replies.
        against: Show only the differences from this method.

    Raises:
        UsageError: No case was completed by every method, or `outcomes` mix episodes and single calls.
    """

    def __init__(
        self, outcomes: Iterable[Outcome], cases: Iterable[Case] = (), against: str | None = None
    ) -> None:
        self.runs = pair_outcomes(outcomes)
        if not self.runs:
            raise UsageError(
                "No case was completed by every method. Run more cases, or report fewer methods."
            )
        self.outcomes = [outcome for run in self.runs.values() for outcome in run]
        self.cases = {case.id: case for case in cases}
        self.has_episodes = any(outcome.episode for outcome in self.outcomes)
        if self.has_episodes and not all(outcome.episode for outcome in self.outcomes):
            raise UsageError("Episodes and single calls cannot be compared. Report them separately.")
        self.tables = (build_episode_tables if self.has_episodes else build_tables)(self.runs, against)
        self.tables += build_model_tables(self.runs)

    def __rich_console__(self, *_: object) -> Iterator[Text | rich.table.Table]:
        for title, rows in self.tables:
            yield Text(title, style="bold")
            table = rich.table.Table(box=box.SIMPLE_HEAD, collapse_padding=True)
            for name, value in rows[0].items():
                is_text = isinstance(value, str)
                table.add_column(
                    Text(name), justify="left" if is_text else "right", no_wrap=is_text, overflow="fold"
                )
            for row in rows:
                table.add_row(*(Text(str(value)) for value in row.values()))
            yield table

    def write(self, path: str | Path) -> None:
        """Write the report in the format given by the suffix of `path`.

        Raises:
            UsageError: The suffix is unknown, or `path` is not writable.
        """
        path = Path(path)
        validate_report_path(path)
        text_renderers: dict[str, Callable[[], str]] = {
            "html": self._render_html,
            "md": self._render_markdown,
            "json": self._render_json,
            "csv": self._render_csv,
        }
        file_format = path.suffix.lower().removeprefix(".")
        render_text = text_renderers.get(file_format)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(render_text().encode() if render_text else self._render_image(file_format))
        except OSError as error:
            raise UsageError(f"Cannot write the report to {path}: {error.strerror}.") from error

    def _render_image(self, image_format: str) -> bytes:
        # matplotlib is slow to import, and only some formats need it.
        from self_demos.evaluation.reporting.plots import render_plot

        return render_plot(select_runs(self.runs, needs_action=True) or self.runs, image_format)

    def _render_html(self) -> str:
        loader = FileSystemLoader(Path(__file__).with_name("templates"))
        environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        return environment.get_template("report.html.jinja").render(
            vars(self),
            models=sorted({name for o in self.outcomes for name in o.answered_by or [o.model]}),
            plot=base64.b64encode(self._render_image("svg")).decode(),
            format_reply=_format_reply,
        )

    def _render_markdown(self) -> str:
        return "\n".join(
            f"**{title}**\n\n"
            + _format_markdown_row(rows[0])
            + _format_markdown_row("---" if isinstance(value, str) else "---:" for value in rows[0].values())
            + "".join(_format_markdown_row(row.values()) for row in rows)
            for title, rows in self.tables
        )

    def _render_json(self) -> str:
        tables = [table._asdict() for table in self.tables]
        outcomes = [outcome.model_dump(exclude_none=True) for outcome in self.outcomes]
        return json.dumps({"tables": tables, "outcomes": outcomes}, indent=1)

    def _render_csv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer)
        rows = [
            outcome.model_dump(exclude={"episode"})
            | {"reply": _format_reply(outcome.reply), "answered_by": ", ".join(outcome.answered_by)}
            | (outcome.episode.model_dump(include={"needs_action", "damaged"}) if outcome.episode else {})
            for outcome in self.outcomes
        ]
        writer.writerow(rows[0])
        writer.writerows(map(_escape_formula, row.values()) for row in rows)
        return buffer.getvalue()


def validate_report_path(path: Path) -> None:
    """Raise `UsageError` unless the suffix of `path` is a report format."""
    if path.suffix.lower() not in REPORT_SUFFIXES:
        raise UsageError(f"Unknown report format for {path}. Use one of: {', '.join(REPORT_SUFFIXES)}.")


def _format_reply(reply: list[Call] | str) -> str:
    return reply if isinstance(reply, str) else format_calls(reply)


def _format_markdown_row(cells: Iterable[object]) -> str:
    escaped = (re.sub(r"[|<\[*`\\]", r"\\\g<0>", " ".join(str(cell).split())) for cell in cells)
    return f"| {' | '.join(escaped)} |\n"


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell
