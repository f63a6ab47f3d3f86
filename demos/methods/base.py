"""`Method`: the paper's four steps, as replaceable functions."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from self_demos.demos.context import QueryContext
from self_demos.demos.responding import Reply
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient

WRITER_TEMPERATURE = 0.7

type Sample = str | Demo | ValueError
"""What a writer produced: a text to parse, a demo, or the reason why it has neither."""


class Branch(NamedTuple):
    """One generation request."""

    topic: str
    sample_index: int
    """Numbers the branches of one topic, from 0."""
    sample_count: int = 1
    is_single_call: bool = False
    """The demo is to be executed, so it must be one call and not a plan with invented results."""


@dataclass(frozen=True)
class Method:
    """Four steps, each a plain or async function. Replace one with `dataclasses.replace`.

    Each takes the task, the query's context, and a model: the responder for `answer`, else the writer.
    """

    understand: Callable[[Task, QueryContext, ModelClient], MaybeAwaitable[tuple[str, Sequence[str]]]]
    """Returns an understanding of the query, and the topics to generate demos for."""
    write: Callable[[Task, QueryContext, ModelClient, Branch], MaybeAwaitable[Sequence[Sample]]]
    """Returns up to `sample_count` candidates on the branch's topic: texts to parse, or demos."""
    select: Callable[[Task, QueryContext, ModelClient, list[Demo]], MaybeAwaitable[list[Demo]]]
    """Returns the candidates to keep."""
    answer: Callable[[Task, QueryContext, ModelClient, Sequence[Demo]], MaybeAwaitable[Reply]]
    """Returns the model's next reply, given the demos."""
    n: int = 5
    k: int = 2
    shortlist: int = 1
    """How many of the most likely tools to retrieve demos for."""
    checked: bool = False
    """Whether code rejects faulty candidates before selection."""
    shows_seeds: bool = True
    """Whether the writer sees the seeds, all tools and the system prompt, which then enter the topic key."""
    writes_plans: bool = False
    """Whether a tool that depends on lookups gets demos of the whole sequence."""
    prefers_verified: bool = False
    """Whether verified demos displace generated ones, unless the writer is trusted."""


type MaybeAwaitable[T] = T | Awaitable[T]
