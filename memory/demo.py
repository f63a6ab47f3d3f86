"""The `Demo` model. It holds data only: renderers decide how a prompt shows it."""

import datetime
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.tools.calls import Call

# Not a `type` statement, for which `get_args` returns nothing.
Source = Literal["user", "seed", "generated", "tried", "learned", "explored", "imported", "rated", "reviewed"]

VERIFIED_SOURCES: frozenset[Source] = frozenset(
    {"user", "seed", "tried", "learned", "explored", "imported", "rated", "reviewed"}
)
"""An allowlist, so that a source added later is unverified until it is listed here."""


def _validate_query(query: str) -> str:
    # pydantic's own string constraints reject text that contains a lone surrogate.
    if not query.strip():
        raise ValueError("it cannot be empty")
    return query.strip()


def _drop_call_metadata(call: object) -> object:
    """Remove the `id` and `type` keys of a LangChain tool call, which leaves a `Call`."""
    if not isinstance(call, dict):
        return call
    return {key: value for key, value in call.items() if key not in ("id", "type")}


Calls = list[Annotated[Call, BeforeValidator(_drop_call_metadata)]]


class Step(BaseModel):
    """The calls of one reply, and what they returned."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    calls: Calls = Field(min_length=1)
    results: list[Any] = []
    """One JSON value for each call, or none if the calls were not executed."""

    @model_validator(mode="after")
    def _validate_result_count(self) -> Self:
        if len(self.results) not in (0, len(self.calls)):
            raise ValueError(f"it has {len(self.calls)} calls and {len(self.results)} results")
        return self


class Demo(BaseModel):
    """A query with the tool calls that serve it, or with a worked answer.

    Give either `steps`, or `calls` for a single step without results. The other is derived.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    query: Annotated[str, AfterValidator(_validate_query)]
    calls: Calls = []
    """The calls of all steps, in order."""
    steps: list[Step] = []
    answer: str = ""
    source: Source = "user"
    topic: str = ""
    """The retrieval key: `tool@fingerprint`, or a task's name. If it is empty, the store uses the name of
    the last step's first call, and the demo applies to any tool of that name whose schema accepts it."""
    pinned: bool = False
    date: datetime.date | None = None
    """The day of the query, on which relative dates such as "tomorrow" depend."""
    note: str = ""
    """A reviewer's remark. It is stored and exported, and never shown to a model."""

    @model_validator(mode="after")
    def _derive_steps_or_calls(self) -> Self:
        steps = self.steps or ([Step(calls=self.calls)] if self.calls else [])
        calls = [call for step in steps for call in step.calls]
        if self.calls and self.calls != calls:
            raise ValueError("`calls` differs from the calls of `steps`. Give only one of the two")
        vars(self).update(steps=steps, calls=calls)  # The model is frozen.
        return self

    @model_serializer(mode="wrap")
    def _serialize(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Dump plain data, without the keys that add nothing to `calls`."""
        data: dict[str, Any] = handler(self)
        if not self.is_sequence:
            data.pop("steps", None)
        if not self.note:
            data.pop("note", None)
        if data.pop("date", None):
            data["date"] = str(self.date)
        return data

    @staticmethod
    def from_messages(messages: Iterable[Any], *, date: datetime.date | None = None) -> Demo:
        """Return the last user turn that led to calls, as a pruned, trimmed and redacted demo.

        Args:
            messages: Messages of LangChain, OpenAI, Anthropic or OpenTelemetry, as objects or plain data.
            date: The day of the conversation.

        Raises:
            UsageError: An item is not a message, or no turn has a successful call.
        """
        from self_demos.memory.traces.extraction import extract_last_demo

        return extract_last_demo(messages, date)

    @property
    def is_sequence(self) -> bool:
        """Whether the demo has several steps, or results."""
        return len(self.steps) > 1 or any(step.results for step in self.steps)

    @property
    def id(self) -> str:
        """A digest of the query, the calls and their results, and the answer."""
        content = [[step.calls, step.results] for step in self.steps] if self.is_sequence else self.calls
        return compute_digest(self.query, content, self.answer)

    @property
    def is_verified(self) -> bool:
        """Whether a person or the tool confirmed the demo, so that it may hold facts beyond the schema."""
        return self.pinned or self.source in VERIFIED_SOURCES


def parse_demo(data: object, location: str) -> Demo:
    """Validate plain data as a demo.

    Args:
        data: A mapping of `Demo` fields. Null values count as absent.
        location: Where `data` came from, such as "line 3". The error message starts with it.

    Raises:
        UsageError: `data` is not a valid demo.
    """
    if isinstance(data, dict):  # Table exports write an absent field as null.
        data = {key: value for key, value in data.items() if value is not None}
    try:
        return Demo.model_validate(data)
    except ValidationError as error:
        details = [f"{'.'.join(map(str, item['loc'])) or 'it'}: {item['msg']}" for item in error.errors()]
        raise UsageError(
            f"{location} is not a demo ({'; '.join(details[:3])}). A demo has a query, and calls or an "
            'answer: {"query": "...", "calls": [{"name": "...", "args": {...}}]}'
        ) from None
