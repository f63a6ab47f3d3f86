"""The outcome record and its file format. Reports are computed from outcomes alone."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from self_demos.core.errors import UsageError
from self_demos.tools.calls import Call


class TranscriptEntry(NamedTuple):
    kind: Literal["call", "result", "text", "follow-up", "omitted"]
    text: str


class EpisodeRecord(BaseModel):
    """The part of an outcome that only an episode has. Its texts and lists are truncated."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    needs_action: bool
    damaged: bool
    """Whether the case was not solved, and the sandbox's state changed."""
    transcript: list[TranscriptEntry] = []
    demos: list[str] = []


class Outcome(BaseModel):
    """The score and cost of one model and method on one case."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    case: str
    digest: str = ""
    """Of the case's query and label. It identifies the case in a baseline, even if its id has changed."""
    group: str
    category: str = ""
    model: str
    answered_by: list[str] = []
    """The model names in the provider's responses, if they differ from the requested ones."""
    method: str
    calling: str
    exact: bool = False
    """Whether the reply equals the label, or the episode solved its case."""
    partial: float = 0
    loose: bool = False
    error: str = ""
    """The error category of a wrong answer."""
    failure: str = ""
    """The message of the exception or failed request that invalidated the run, if any."""
    demos: str = ""
    """For a wrong answer: whether its generated demos were irrelevant, incorrect or correct."""
    copied: bool = False
    """For a wrong answer: whether an argument value was copied from a demo."""
    route: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    repeated_tokens: int = 0
    """Input tokens of prompts that the method had already sent for this case."""
    ahead_tokens: int = 0
    """Tokens spent before the query arrived. The other fields exclude them."""
    requests: int = 0
    waves: int = 0
    """The number of sequential rounds of concurrent requests."""
    seconds: float = 0
    reply: list[Call] | str = ""
    episode: EpisodeRecord | None = None

    @property
    def is_damaged(self) -> bool:
        return bool(self.episode and self.episode.damaged)

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.model, self.method, self.calling, self.case


def read_outcomes(paths: Iterable[str | Path]) -> list[Outcome]:
    """Read JSON Lines files of outcomes. Of several with the same `key`, the last one is kept.

    Raises:
        UsageError: A file is unreadable, or a line is not an outcome.
    """
    outcomes = {}
    for path in paths:
        try:
            lines = Path(path).read_bytes().splitlines()
        except OSError as error:
            raise UsageError(f"Cannot read the outcomes in {path}: {error.strerror}.") from error
        for line_number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    outcome = Outcome.model_validate_json(line)
                    outcomes[outcome.key] = outcome
            except ValidationError as error:
                raise UsageError(
                    f"{path}, line {line_number}, is not an outcome. Delete the line."
                ) from error
    return list(outcomes.values())
