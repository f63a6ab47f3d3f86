"""Settings for a graph or for one run. Studio shows them as a form."""

from collections.abc import Sequence
from datetime import date
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from self_demos.core.errors import UsageError

MISSPELLING_SIMILARITY = 0.88
"""High enough that an app's own keys, such as `max_results` or `max_retries`, are not taken for settings."""


def _define_field(default: Any, description: str, node: str, **bounds: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"langgraph_nodes": [node]}, **bounds)


class Settings(BaseModel):
    """Settings and limits. Other fields are the app's own, and reach its tools as `runtime.context`.

    Raises:
        UsageError: If another field's name looks like a misspelled setting.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    n: int | None = _define_field(
        None, "Candidates to generate. Empty: the method's.", "generate", ge=0, le=32
    )
    k: int | None = _define_field(
        None, "Demos to show beside the seeds. Empty: the method's.", "select", ge=0
    )
    use_n: bool = _define_field(False, "Request several candidates at once, with `n`.", "generate")
    patience: float = _define_field(
        3, "Minimum seconds to wait for the other branches once half have replied.", "generate", ge=0
    )
    min_demos: int = _define_field(1, "Stored demos needed for one tool or problem.", "route", ge=1)
    min_similarity: float = _define_field(
        0.7, "Cosine similarity from which a stored problem counts.", "route", ge=-1, le=1
    )
    shown_tools: int = _define_field(11, "Tools to offer from a large catalogue.", "route", ge=1)
    always_offered: Sequence[str] = _define_field((), "Tools to offer beside those, by name.", "route")
    trust_writer: bool | None = _define_field(
        None, "Generate demos even beside verified ones. Empty: if the writer is another model.", "route"
    )
    today: date | None = _define_field(None, "The date that the model is told. Empty: today.", "respond")
    max_repairs: int = _define_field(2, "Retries after a reply with no runnable call.", "respond", ge=0)
    max_rounds: int = _define_field(8, "Rounds of tool calls in one turn.", "respond", ge=1)
    tool_seconds: float = _define_field(60, "Timeout of one tool call.", "execute", gt=0)
    max_result_chars: int = _define_field(12_000, "Longer tool results are truncated.", "execute", ge=1)
    max_model_calls: int = _define_field(40, "Model requests in one turn.", "respond", ge=1)
    max_tokens: int = _define_field(200_000, "Uncached tokens in one turn.", "respond", ge=1)
    max_seconds: float = _define_field(900, "Timeout of one turn, excluding interrupts.", "respond", gt=0)
    namespace: SkipJsonSchema[str | None] = Field(default=None, min_length=1)
    """The user whose private demos the run may read and write."""
    learn: SkipJsonSchema[bool] = False
    """Store corrected calls as that user's demos."""

    def __init__(self, /, **values: Any) -> None:
        for name in values.keys() - Settings.model_fields.keys():
            if matches := get_close_matches(name.lower(), Settings.model_fields, 1, MISSPELLING_SIMILARITY):
                raise UsageError(
                    f"There is no setting {name!r}. Did you mean {matches[0]!r}? "
                    "If it is a key of your own, rename it."
                )
        super().__init__(**values)

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the fields that were passed, as opposed to left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}
