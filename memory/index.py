"""Small FAISS indexes over the demos in SQL, built on demand and refreshed by revision.

An index covers one topic of a namespace, or the whole namespace. A search reads only the indexes that it
needs, so its cost is independent of the store's size, and there is no index file to keep consistent.
"""

import logging
import threading
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache

from self_demos.core.errors import StoreError
from self_demos.memory.insertion import GetEmbedder
from self_demos.memory.sql.database import Database
from self_demos.memory.sql.names import GENERATED_NAMESPACE, SHARED_NAMESPACE
from self_demos.memory.sql.ratings import fetch_retired_ids
from self_demos.memory.sql.records import RECORD_COLUMNS, DemoRecord

if TYPE_CHECKING:
    import faiss

    from self_demos.core.vectors import Vectors

MAX_CACHED_DEMOS = 50_000
EMBEDDING_BATCH_SIZE = 256

logger = logging.getLogger(__name__)


@dataclass
class DemoIndex:
    """A snapshot of demos at one revision. A change replaces the snapshot, so searches need no lock."""

    topic: str | None
    revision: int
    records: list[DemoRecord]
    get_embedder: GetEmbedder
    database: Database

    @cached_property
    def demo_ids(self) -> frozenset[str]:
        return frozenset(record.id for record in self.records)

    @cached_property
    def retirable_ids(self) -> frozenset[str]:
        return self.demo_ids - {record.id for record in self.records if not record.is_retirable}

    def find_nearest(self, query_vector: Vectors, k: int) -> list[tuple[float, DemoRecord]]:
        """Return the nearest records with their similarities, enough to include `k` distinct demos."""
        duplicate_count = len(self.records) - len(self.demo_ids)  # One demo can be stored under two topics.
        limit = min(k + duplicate_count, len(self.records))
        similarities, indices = self._faiss_index.search(query_vector, limit)
        matches = zip(similarities.tolist()[0], indices.tolist()[0], strict=True)
        return [(similarity, self.records[index]) for similarity, index in matches]

    @cached_property
    def _faiss_index(self) -> faiss.IndexFlatIP:
        import faiss  # Only a search pays for the import.

        stored_vectors = ((record.embedder, record.vector) for record in self.records)
        vectors, invalid_indices = self.get_embedder().decode_vectors(stored_vectors)
        for batch in batched(invalid_indices, EMBEDDING_BATCH_SIZE, strict=False):
            vectors[list(batch)] = self._recompute_vectors(batch)
        faiss_index = faiss.IndexFlatIP(vectors.shape[1])
        faiss_index.add(vectors)
        return faiss_index

    def _recompute_vectors(self, indices: Collection[int]) -> Vectors:
        """Embed the records at `indices` with the current embedder, and try to save the vectors."""
        embedder = self.get_embedder()
        vectors = embedder.embed_texts([self.records[index].to_demo().query for index in indices])
        embedder_id = embedder.id
        for index, vector in zip(indices, vectors, strict=True):
            self.records[index] = self.records[index]._replace(embedder=embedder_id, vector=vector.tobytes())
        # The revision is unchanged, or replicas with different embedders would invalidate each other forever.
        update = """UPDATE self_demos_demos SET embedder = :embedder, vector = :vector
            WHERE seq = :seq AND revision = :revision"""
        try:
            with self.database.begin_transaction() as transaction:
                for index in indices:
                    transaction.execute(update, **self.records[index]._asdict())
        except StoreError as error:
            logger.warning("Recomputed vectors are in use, but were not saved. %s", error)
        return vectors


class IndexView(NamedTuple):
    """An index without the demos that one reader has retired. All readers share the index itself."""

    demo_index: DemoIndex
    hidden_ids: frozenset[str]

    @property
    def records(self) -> list[DemoRecord]:
        return [record for record in self.demo_index.records if record.id not in self.hidden_ids]

    @property
    def demo_ids(self) -> frozenset[str]:
        return self.demo_index.demo_ids - self.hidden_ids if self.hidden_ids else self.demo_index.demo_ids

    def find_nearest(self, query_vector: Vectors, k: int) -> list[tuple[float, DemoRecord]]:
        matches = self.demo_index.find_nearest(query_vector, k + len(self.hidden_ids))
        return [(similarity, record) for similarity, record in matches if record.id not in self.hidden_ids]


class DemoIndexCache:
    """The most recently used indexes. Namespaces and topics are in their encoded form."""

    def __init__(self, database: Database, get_embedder: GetEmbedder) -> None:
        self._database = database
        self._get_embedder = get_embedder
        self._lock = threading.Lock()
        self._indexes: LRUCache[tuple[str, str | None], DemoIndex] = LRUCache(
            MAX_CACHED_DEMOS, lambda index: min(len(index.records) + 1, MAX_CACHED_DEMOS // 2)
        )
        self._retired_ids: LRUCache[tuple[str, int], frozenset[str]] = LRUCache(
            MAX_CACHED_DEMOS, lambda ids: len(ids) + 1
        )

    def get_visible_indexes(self, namespace: str, topics: Collection[str] | None) -> list[IndexView]:
        """Return the current, non-empty indexes that a reader may see. Cached ones cost one query in all.

        Args:
            namespace: The reader's namespace. Its indexes come last.
            topics: The topics to read, or `None` for all. Only explicit topics reach the generated namespace.
        """
        select = """SELECT namespace, revision FROM self_demos_namespaces
            WHERE namespace IN (:generated, :shared, :own)"""
        namespaces = {"generated": GENERATED_NAMESPACE, "shared": SHARED_NAMESPACE, "own": namespace}
        revisions = dict(self._database.fetch_rows(select, **namespaces))
        if topics is None:
            revisions.pop(GENERATED_NAMESPACE, None)
        indexes = (
            self._get_index(name, topic, revisions[name])
            for name in dict.fromkeys(namespaces.values())
            if name in revisions
            for topic in ([None] if topics is None else topics)
        )
        retired_ids = self._get_retired_ids(namespace, revisions.get(namespace))
        return [IndexView(index, retired_ids & index.retirable_ids) for index in indexes if index.records]

    def clear(self) -> None:
        with self._lock:
            self._indexes.clear()
            self._retired_ids.clear()

    def _get_retired_ids(self, namespace: str, revision: int | None) -> frozenset[str]:
        """A retirement gives the namespace a new revision, so the ids are fetched once for each."""
        if revision is None or namespace == SHARED_NAMESPACE:
            return frozenset()
        with self._lock:
            ids = self._retired_ids.get((namespace, revision))
        if ids is None:
            ids = fetch_retired_ids(self._database, namespace)
            with self._lock:
                self._retired_ids[namespace, revision] = ids
        return ids

    def _get_index(self, namespace: str, topic: str | None, revision: int) -> DemoIndex:
        with self._lock:
            index = self._indexes.get((namespace, topic))
        if index is None or index.revision != revision:
            records = self._fetch_records(namespace, topic, index.records if index else [])
            index = DemoIndex(topic, revision, records, self._get_embedder, self._database)
            with self._lock:
                self._indexes[namespace, topic] = index
        return index

    def _fetch_records(self, namespace: str, topic: str | None, cached: list[DemoRecord]) -> list[DemoRecord]:
        """Return an index's current records, oldest first, fetching only those that `cached` lacks."""
        clause = "FROM self_demos_demos WHERE namespace = :namespace"
        clause += "" if topic is None else " AND topic = :topic"
        fetch_rows = partial(self._database.fetch_rows, namespace=namespace, topic=topic)
        revisions = dict(fetch_rows(f"SELECT seq, revision {clause}")) if cached else {}
        records = {record.seq: record for record in cached if revisions.get(record.seq) == record.revision}
        missing_revisions = [revision for seq, revision in revisions.items() if seq not in records]
        if missing_revisions or not cached:
            select = f"SELECT {RECORD_COLUMNS} {clause} AND revision >= :min_revision"
            rows = fetch_rows(select, min_revision=min(missing_revisions, default=0))
            records |= {row[0]: DemoRecord._make(row) for row in rows}
        return sorted(records.values())
