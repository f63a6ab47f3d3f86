"""The queries of demos as search keys for the tools that those demos call."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from self_demos.core.vectors import Vectors
from self_demos.demos.context import QueryContext
from self_demos.memory import Demo, DemoMemory
from self_demos.tools import Toolset
from self_demos.tools.search import extract_query_terms

MIN_SIMILARITY = 0.55
MIN_TERM_OVERLAP = 0.7
"""A demo matches a query with this fraction of terms in common. An embedder may not know its language."""
SEARCHED_DEMOS, MAX_DEMOS = 16, 3


class DemoTools(NamedTuple):
    """Tool names, from the most trusted demo to the least, and within a demo from its last call."""

    matching: list[str]
    """Of the demos that are worded like the query."""
    near: list[str]
    is_verified: bool
    """Whether a matching demo is verified."""


@dataclass(frozen=True)
class DemoKeys:
    toolset: Toolset
    memory: DemoMemory | None
    embed_query: Callable[[str], Vectors]

    def find_tools(self, context: QueryContext) -> DemoTools:
        """Return the tools of the seeds and the stored demos that are nearest to the turn's query."""
        query, stored = context.conversation.query, []
        if self.memory is not None:
            stored = self.memory.search(
                self.embed_query(query),
                SEARCHED_DEMOS,
                context.settings.namespace,
                min_similarity=MIN_SIMILARITY,
            )
        terms = extract_query_terms(query)
        overlaps = {
            demo.query: _measure_overlap(terms, extract_query_terms(demo.query))
            for demo in (*context.seeds, *stored)
        }
        seeds = [
            seed for seed in context.seeds if seed.calls and overlaps[seed.query] >= MIN_TERM_OVERLAP / 2
        ]
        # The store also holds the demos of other toolsets.
        demos = [
            *seeds,
            *(d for d in stored if d.calls and not any(map(self.toolset.validate_call, d.calls))),
        ]
        matching = [demo for demo in demos if overlaps[demo.query] >= MIN_TERM_OVERLAP]
        matching.sort(key=lambda demo: -overlaps[demo.query])
        is_verified = any(demo.is_verified for demo in matching)
        return DemoTools(self._list_tools(matching), self._list_tools(demos), is_verified)

    def _list_tools(self, demos: Iterable[Demo]) -> list[str]:
        trusted = sorted(demos, key=lambda demo: (not demo.pinned, not demo.is_verified))[:MAX_DEMOS]
        calls = (call for demo in trusted for call in reversed(demo.calls))
        return list(dict.fromkeys(self.toolset[call["name"]].name for call in calls))


def _measure_overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)
