"""The one path by which a run writes to memory: its demos, and which ones it showed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo, DemoMemory


@dataclass(frozen=True)
class DemoIngestor:
    task: Task
    memory: DemoMemory | None
    is_generation_shared: bool
    """Whether generated demos depend on schemas alone, so that anyone with the same schemas may use them."""

    def store_generated(
        self, demos: Sequence[Demo], attempted_topics: Iterable[str], namespace: str | None
    ) -> list[Demo]:
        """Store selected demos, and return those that are new.

        Args:
            attempted_topics: The keys that the writer replied for. Any that gets no demo is recorded as a
                failure, so that the next query does not pay for it again.
        """
        stored = self._store(demos, namespace, self.is_generation_shared)
        failed_topics = set(attempted_topics) - {demo.topic for demo in stored}
        if self.memory is not None and self.is_generation_shared:
            self.memory.record_failure(sorted(failed_topics))
        return stored

    def store_private(self, demos: Sequence[Demo], namespace: str | None) -> list[Demo]:
        """Store demos that hold a user's words. Without a namespace, nothing is stored."""
        return self._store(demos, namespace, is_shared=False)

    def store_explored(self, demos: Sequence[Demo], namespace: str | None) -> list[Demo]:
        """Store demos that hold real data. The caller's `None` is an explicit choice to share them."""
        return self._store(demos, namespace, is_shared=namespace is None)

    def exclude_retired(self, demos: Sequence[Demo], namespace: str | None) -> list[Demo]:
        """Return `demos` without those that the user has retired, which a writer may generate again."""
        retired = self.memory.feedback.list_retired(namespace) if self.memory and namespace and demos else []
        retired_ids = {demo.id for demo in retired}
        return [demo for demo in demos if demo.id not in retired_ids]

    def count_uses(self, demos: Iterable[Demo], namespace: str | None) -> None:
        """Count a turn for each demo that it shows. Seeds are not in memory, so they have no counts."""
        if self.memory is not None:
            self.memory.feedback.count_uses((demo for demo in demos if demo.source != "seed"), namespace)

    def _store(self, demos: Sequence[Demo], namespace: str | None, is_shared: bool) -> list[Demo]:
        if self.memory is None or not (is_shared or namespace):
            return []
        valid_demos = [demo for demo in demos if not self.task.check(demo)]
        return (self.memory.add_generated if is_shared else self.memory.add)(valid_demos, namespace)
