"""What routing and retrieval need from memory."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from self_demos.demos.context import QueryContext
from self_demos.memory import Demo
from self_demos.runtime.notes import Notes


class Coverage(NamedTuple):
    topics: list[str]
    """What the query is probably about, most likely first."""
    gaps: list[str]
    """The topics that have too few demos, and whose new demos would be shown."""
    reason: str


class Retriever(Protocol):
    """Both methods block on the embedder and the database. A failure of either becomes a note."""

    def check_coverage(self, context: QueryContext, notes: Notes) -> Coverage:
        """Return whether memory holds enough demos for the query."""

    def retrieve_demos(self, context: QueryContext, selected: Sequence[Demo], notes: Notes) -> list[Demo]:
        """Return the demos to show: the seeds, then up to `k` of those just selected or stored."""


def prepend_seeds(seeds: Sequence[Demo], demos: Sequence[Demo]) -> list[Demo]:
    seed_ids = {seed.id for seed in seeds}
    return [*seeds, *(demo for demo in demos if demo.id not in seed_ids)]
