"""Retrieval for tasks without tools, by the similarity of queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from self_demos.demos.context import QueryContext
from self_demos.demos.retrieval.base import Coverage, prepend_seeds
from self_demos.memory import Demo, DemoMemory
from self_demos.runtime.notes import Notes


@dataclass(frozen=True)
class SimilarityRetriever:
    topic: str
    memory: DemoMemory | None

    def check_coverage(self, context: QueryContext, notes: Notes) -> Coverage:
        required_count = context.settings.min_demos
        count = len(self._search(context, required_count, notes))
        gaps = [self.topic] if count < required_count and context.n and context.k else []
        return Coverage(
            [self.topic], gaps, f"Memory holds {count} of the {required_count} similar demos needed."
        )

    def retrieve_demos(self, context: QueryContext, selected: Sequence[Demo], notes: Notes) -> list[Demo]:
        return prepend_seeds(context.seeds, selected[: context.k] or self._search(context, context.k, notes))

    def _search(self, context: QueryContext, count: int, notes: Notes) -> list[Demo]:
        if self.memory is not None:
            settings, topics = context.settings, [self.topic, ""]  # Demos added by hand have no topic.
            with notes.suppress_errors("search the memory"):
                return self.memory.search(
                    context.query,
                    count,
                    settings.namespace,
                    topics=topics,
                    min_similarity=settings.min_similarity,
                )
        return []
