"""Making the reviewed demos of a namespace match a list, such as the contents of a file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo
from self_demos.memory.insertion import GetEmbedder, assign_topic, build_rows
from self_demos.memory.sql.database import Database
from self_demos.memory.sql.records import DemoRecord, encode_demo, fetch_records
from self_demos.memory.sql.writer import DemoWriter


class DemoChange(NamedTuple):
    old: Demo
    new: Demo


@dataclass(frozen=True)
class SyncDiff:
    """What a sync changes. It is false if that is nothing."""

    added: list[Demo]
    changed: list[DemoChange]
    removed: list[Demo]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


@dataclass(frozen=True)
class DemoSynchronizer:
    """Applies a `SyncDiff` to a namespace, which is in its encoded form."""

    database: Database
    get_embedder: GetEmbedder
    max_demos: int
    namespace: str

    def sync_demos(self, demos: Iterable[Demo], confirm: Callable[[SyncDiff], bool]) -> SyncDiff:
        """Apply the difference if `confirm` accepts it, and return it either way."""
        listed_demos = _reject_conflicts(map(assign_topic, demos))
        # Confirming and embedding take too long to hold the write lock. If another writer changes the
        # difference meanwhile, the new one is confirmed again.
        while True:
            diff = compute_diff(fetch_records(self.database.fetch_rows, self.namespace), listed_demos)
            if not diff or not confirm(diff):
                return diff
            rows = build_rows([*diff.added, *(change.new for change in diff.changed)], self.get_embedder)
            with self.database.begin_transaction() as transaction:
                if compute_diff(fetch_records(transaction.execute, self.namespace), listed_demos) == diff:
                    writer = DemoWriter(transaction, self.max_demos)
                    writer.remove_demos(self.namespace, [*diff.removed, *(c.old for c in diff.changed)])
                    writer.insert_demos(self.namespace, rows)
                    return diff


def compute_diff(records: Sequence[DemoRecord], listed_demos: Sequence[Demo]) -> SyncDiff:
    """Compare a namespace's records with the demos that it should hold as reviewed.

    Besides the reviewed demos, a sync takes over those that importing the list would have stored, now or
    before a correction: the same demo, or one with the same query and the source that the list gives it.
    """
    targets = {(d.topic, d.id): d.model_copy(update={"source": "reviewed"}) for d in listed_demos}
    target_rows = {key: encode_demo(demo) for key, demo in targets.items()}
    imported_queries = {(demo.query, demo.source) for demo in listed_demos}
    changed, obsolete_by_query = [], dict[str, list[Demo]]()
    for old in map(DemoRecord.to_demo, records):
        if new := targets.pop((old.topic, old.id), None):
            if encode_demo(old) != target_rows[old.topic, old.id]:
                changed.append(DemoChange(old, new))
        elif old.source == "reviewed" or (old.query, old.source) in imported_queries:
            obsolete_by_query.setdefault(old.query, []).append(old)
    added = []
    for new in targets.values():
        if earlier_versions := obsolete_by_query.get(new.query):
            changed.append(DemoChange(earlier_versions.pop(), new))
        else:
            added.append(new)
    return SyncDiff(added, changed, [old for group in obsolete_by_query.values() for old in group])


def _reject_conflicts(demos: Iterable[Demo]) -> list[Demo]:
    """Return the distinct demos, or raise `UsageError` if two differ only in a field such as `note`."""
    distinct: dict[tuple[str, str], tuple[int, Demo]] = {}
    for number, demo in enumerate(demos, 1):
        first_number, first = distinct.setdefault((demo.topic, demo.id), (number, demo))
        if fields := [name for name, value in demo if value != getattr(first, name)]:
            raise UsageError(
                f"Demos {first_number} and {number} ({demo.query!r:.60}) differ only in "
                f"{' and '.join(fields)}. Remove one of them."
            )
    return [demo for _, demo in distinct.values()]
