"""Writes to the demo tables, with their tombstones, eviction and namespace revisions.

A row of the generated namespace is a copy of a user's row with the same topic and id. Whatever removes the
user's row removes the copy too, or `erase_namespace` could no longer find it.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from self_demos.memory.demo import Demo
from self_demos.memory.sql.database import Rows, Transaction
from self_demos.memory.sql.failures import insert_failures
from self_demos.memory.sql.names import GENERATED_NAMESPACE, SHARED_NAMESPACE, escape_text, has_fingerprint
from self_demos.memory.sql.uses import record_erasure

INSERT_DEMO = """INSERT INTO self_demos_demos
    (namespace, topic, id, revision, source, pinned, embedder, body, vector)"""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemoWriter:
    """The write operations of one transaction. Namespaces, topics and ids are in their encoded form."""

    transaction: Transaction
    max_demos: int

    def insert_demos(self, namespace: str, rows: Sequence[Mapping[str, object]]) -> dict[int, int]:
        """Insert the rows that are new, and evict the oldest demos beyond `max_demos`.

        A tombstone blocks a row unless its source is "user" or "reviewed".

        Returns:
            For each row that was inserted and not evicted, its index in `rows` mapped to its `seq`.
        """
        insert = f"""{INSERT_DEMO}
            SELECT :namespace, :topic, :id, :revision, :source, :pinned, :embedder, :body, :vector
            WHERE :source IN ('user', 'reviewed') OR NOT EXISTS (
                SELECT 1 FROM self_demos_deleted WHERE namespace = :namespace AND id = :id)
            ON CONFLICT DO NOTHING RETURNING seq"""
        inserted = {
            index: seq for index, row in enumerate(rows) for (seq,) in self._execute(insert, namespace, **row)
        }
        evicted_seqs = self._register_insertions(namespace, len(inserted))
        retained = {index: seq for index, seq in inserted.items() if seq not in evicted_seqs}
        if dropped_count := len(inserted) - len(retained):
            logger.warning("%d new demos were evicted: max_demos is %d.", dropped_count, self.max_demos)
        return retained

    def insert_copies(self, seqs: Iterable[int]) -> None:
        """Copy rows to the generated namespace, unless it or the shared namespace has a tombstone."""
        insert = f"""{INSERT_DEMO}
            SELECT :namespace, topic, id, :revision, source, pinned, embedder, body, vector
            FROM self_demos_demos AS original WHERE seq = :seq AND NOT EXISTS (
                SELECT 1 FROM self_demos_deleted
                WHERE namespace IN (:namespace, :shared) AND id = original.id)
            ON CONFLICT DO NOTHING RETURNING seq"""
        copy_count = sum(
            len(self._execute(insert, GENERATED_NAMESPACE, shared=SHARED_NAMESPACE, seq=seq)) for seq in seqs
        )
        self._register_insertions(GENERATED_NAMESPACE, copy_count)

    def set_pinned(self, namespace: str, id: str, pinned: bool) -> bool:
        """Set a demo's `pinned` flag, and return whether `namespace` has the demo."""
        update = """UPDATE self_demos_demos SET pinned = :pinned, revision = :revision
            WHERE namespace = :namespace AND id = :id RETURNING seq"""
        if updated := self._execute(update, namespace, id=id, pinned=pinned):
            self.invalidate_indexes(namespace)
        return bool(updated)

    def delete_demo(self, namespace: str, id: str) -> bool:
        """Replace a demo and its copies with tombstones, and return whether `namespace` had the demo."""
        delete = """DELETE FROM self_demos_demos WHERE namespace = :namespace AND id = :id
            RETURNING topic, source"""
        deleted = self._execute(delete, namespace, id=id)
        if not deleted:
            return False
        self._insert_tombstone(namespace, id)
        self._update_namespace(namespace, -len(deleted))
        # Without a failure record, the next query would pay to generate the same demo again.
        if namespace == SHARED_NAMESPACE:
            insert_failures(self.transaction, [topic for topic, source in deleted if source != "user"])
        elif copy_topics := self._delete_copies((topic, id) for topic, _ in deleted):
            self._insert_tombstone(GENERATED_NAMESPACE, id)
            insert_failures(self.transaction, copy_topics)
        return True

    def remove_demos(self, namespace: str, demos: Iterable[Demo]) -> None:
        """Delete demos and their copies without tombstones, so that any source may store them again."""
        delete = """DELETE FROM self_demos_demos WHERE namespace = :namespace AND topic = :topic AND id = :id
            RETURNING topic, id"""
        deleted = [
            row
            for d in demos
            for row in self._execute(delete, namespace, topic=escape_text(d.topic), id=d.id)
        ]
        self._register_removals(namespace, deleted)

    def remove_turn_demo(self, namespace: str, id: str) -> None:
        """Delete a demo without a tombstone, if a rating or `learn` stored it and nobody pinned it."""
        delete = """DELETE FROM self_demos_demos WHERE namespace = :namespace AND id = :id
            AND source IN ('rated', 'learned') AND pinned = FALSE RETURNING topic, id"""
        self._register_removals(namespace, self._execute(delete, namespace, id=id))

    def invalidate_indexes(self, namespace: str) -> None:
        """Make every replica read the namespace again at its next search."""
        self._update_namespace(namespace, 0)

    def erase_namespace(self, namespace: str) -> int:
        """Delete all rows of a user and their copies, and return the number of the user's demos."""
        delete_demos = "DELETE FROM self_demos_demos WHERE namespace = :namespace RETURNING topic, id"
        delete_copy_tombstones = """DELETE FROM self_demos_deleted WHERE namespace = :generated
            AND id IN (SELECT id FROM self_demos_deleted WHERE namespace = :namespace)"""
        deleted = self._execute(delete_demos, namespace)
        self._delete_copies(deleted)
        self._execute(delete_copy_tombstones, namespace, generated=GENERATED_NAMESPACE)
        for table in ("deleted", "calls", "uses", "ratings", "retired", "last_turns", "namespaces"):
            self._execute(f"DELETE FROM self_demos_{table} WHERE namespace = :namespace", namespace)
        record_erasure(self.transaction, namespace)
        return len(deleted)

    def _delete_copies(self, keys: Iterable[tuple[str, str]]) -> list[str]:
        """Delete the generated namespace's rows with these topics and ids, and return their topics."""
        delete = """DELETE FROM self_demos_demos WHERE namespace = :namespace AND topic = :topic AND id = :id
            RETURNING seq"""
        topics = [
            topic
            for topic, id in keys
            if has_fingerprint(topic) and self._execute(delete, GENERATED_NAMESPACE, topic=topic, id=id)
        ]
        if topics:
            self._update_namespace(GENERATED_NAMESPACE, -len(topics))
        return topics

    def _insert_tombstone(self, namespace: str, id: str) -> None:
        upsert = """INSERT INTO self_demos_deleted VALUES (:namespace, :id, :revision)
            ON CONFLICT (namespace, id) DO UPDATE SET revision = excluded.revision"""
        self._execute(upsert, namespace, id=id)
        self.transaction.delete_oldest("deleted", namespace, self.max_demos)

    def _register_insertions(self, namespace: str, row_count: int) -> set[int]:
        """Add `row_count` to a namespace's size, evict beyond `max_demos`, and return the evicted `seq`s."""
        evict = """DELETE FROM self_demos_demos WHERE seq IN (
            SELECT seq FROM self_demos_demos WHERE namespace = :namespace AND pinned = FALSE
            AND source != 'reviewed' ORDER BY seq LIMIT :excess) RETURNING seq, topic, id"""
        if not row_count or (excess := self._update_namespace(namespace, row_count) - self.max_demos) <= 0:
            return set()
        evicted = self._execute(evict, namespace, excess=excess)
        self._register_removals(namespace, [(topic, id) for _, topic, id in evicted])
        return {seq for seq, _, _ in evicted}

    def _register_removals(self, namespace: str, keys: Sequence[tuple[str, str]]) -> None:
        """Reduce a namespace's size by the deleted rows' topics and ids, and delete the rows' copies."""
        if keys:
            self._update_namespace(namespace, -len(keys))
        if namespace not in (SHARED_NAMESPACE, GENERATED_NAMESPACE):
            self._delete_copies(keys)

    def _update_namespace(self, namespace: str, size_change: int) -> int:
        """Set a namespace's revision, which invalidates every replica's indexes, and return its new size."""
        upsert = """INSERT INTO self_demos_namespaces AS old VALUES (:namespace, :revision, :size_change)
            ON CONFLICT (namespace) DO UPDATE SET revision = :revision, size = old.size + :size_change
            RETURNING size"""
        [(size,)] = self._execute(upsert, namespace, size_change=size_change)
        return int(size)

    def _execute(self, statement: str, namespace: str, **parameters: object) -> Rows:
        revision = self.transaction.revision
        return self.transaction.execute(statement, namespace=namespace, revision=revision, **parameters)
