"""`DemoMemory`, the public interface of the demo store.

NumPy, FAISS and LangChain are imported at first use, so that listing or exporting demos loads none of them.
"""

import builtins
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo
from self_demos.memory.feedback import FeedbackLog
from self_demos.memory.index import DemoIndexCache, IndexView
from self_demos.memory.insertion import build_rows, deduplicate_demos, is_shareable
from self_demos.memory.sql.database import Database
from self_demos.memory.sql.failures import fetch_failed_topics, insert_failures
from self_demos.memory.sql.ledger import Ledger
from self_demos.memory.sql.names import encode_namespace, encode_topics, escape_text
from self_demos.memory.sql.records import fetch_records
from self_demos.memory.sql.writer import DemoWriter
from self_demos.memory.sync import DemoSynchronizer, SyncDiff

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from numpy.typing import ArrayLike

    from self_demos.memory.interop import DemoRetriever, DemoSelector
    from self_demos.memory.vector_cache import VectorCache
    from self_demos.memory.vectors import Embedder


class DemoMemory:
    """Demos in SQLite or PostgreSQL, with semantic search. Threads and processes may share one store.

    A namespace belongs to one user, and `None` is the shared namespace. Reads cover the given namespace and
    the shared one, except for the demos that the user's ratings have retired. Writes affect only the given
    namespace; `add_generated` describes the one exception.
    The database is opened at first use. Methods raise `UsageError` for an invalid argument, and
    `StoreError` if the database or the embedder fails.

    Args:
        url: `sqlite:///path` or `postgresql://...`. Default: `SELF_DEMOS_MEMORY_URL`, or a local file.
        embeddings: Any LangChain embedder. Default: local MiniLM.
        max_demos: The size of a namespace beyond which its oldest demos are evicted, unless they are
            pinned or reviewed.
    """

    def __init__(
        self, url: str | None = None, *, embeddings: Embeddings | None = None, max_demos: int = 10_000
    ) -> None:
        if max_demos < 1:
            raise UsageError(f"max_demos must be 1 or more, not {max_demos}.")
        self._embeddings, self.max_demos = embeddings, max_demos
        self._embedder: Embedder | None = None
        self._database = Database(url)
        self.ledger = Ledger(self._database)
        self.feedback = FeedbackLog(self._database, self._get_embedder, max_demos)
        self._index_cache = DemoIndexCache(self._database, self._get_embedder)

    @cached_property
    def embeddings(self) -> Embeddings:
        from self_demos.memory.embeddings import get_default_embeddings

        return get_default_embeddings() if self._embeddings is None else self._embeddings

    @cached_property
    def vector_cache(self) -> VectorCache:
        from self_demos.memory.vector_cache import VectorCache

        return VectorCache(self._database, self._get_embedder())

    def search(
        self,
        query: str | ArrayLike,
        k: int = 2,
        namespace: str | None = None,
        *,
        topics: Iterable[str] | None = None,
        min_similarity: float | None = None,
    ) -> builtins.list[Demo]:
        """Return the `k` demos nearest to a text or its vector, by exact cosine similarity, nearest first."""
        matches = self.search_with_similarity(query, k, namespace, topics=topics)
        return [
            demo for demo, similarity in matches if min_similarity is None or similarity >= min_similarity
        ]

    def search_with_similarity(
        self, query: str | ArrayLike, k: int, namespace: str | None, *, topics: Iterable[str] | None = None
    ) -> builtins.list[tuple[Demo, float]]:
        """Return the results of `search`, each with its similarity."""
        if k < 0:
            raise UsageError(f"k must be 0 or more, not {k}.")
        indexes = self._get_indexes(namespace, topics)
        if not indexes or not k:
            return []
        query_vector = self._get_embedder().embed_query(query)
        # The reader's own indexes come last, so their records replace other copies of the same demo.
        matches = {
            record.id: (similarity, record)
            for index in indexes
            for similarity, record in index.find_nearest(query_vector, k)
        }
        ranked_matches = sorted(matches.values(), key=itemgetter(0), reverse=True)
        return [(record.to_demo(), similarity) for similarity, record in ranked_matches[:k]]

    def counts(self, topics: Iterable[str], namespace: str | None = None) -> dict[str, int]:
        """Return the number of distinct visible demos of each topic."""
        topic_names = encode_topics(topics)
        ids: dict[str | None, frozenset[str]] = {}
        for view in self._index_cache.get_visible_indexes(encode_namespace(namespace), topic_names):
            topic = view.demo_index.topic
            ids[topic] = ids[topic] | view.demo_ids if topic in ids else view.demo_ids
        return {name: len(ids.get(topic, ())) for topic, name in topic_names.items()}

    def list(
        self, namespace: str | None = None, *, topics: Iterable[str] | None = None
    ) -> builtins.list[Demo]:
        """Return the demos that `search` could find, oldest first, and once for each of their topics."""
        indexes = self._get_indexes(namespace, topics)
        records = {(record.topic, record.id): record for index in indexes for record in index.records}
        return [record.to_demo() for record in sorted(records.values())]

    def add(self, demos: Iterable[Demo], namespace: str | None = None) -> builtins.list[Demo]:
        """Store demos atomically and durably, and return those that are new.

        A demo that was deleted is stored again only if its source is "user" or "reviewed".
        """
        return self._insert_demos(demos, namespace, share_by_topic=False)

    def add_generated(self, demos: Iterable[Demo], namespace: str | None) -> builtins.list[Demo]:
        """Store demos that the model wrote from a tool schema alone, and return those new to `namespace`.

        As `add`, except that each unverified demo with a `name@fingerprint` topic also becomes visible to
        any reader who passes that topic in `topics`, which only a holder of the same schema can do.
        Deleting, evicting or erasing the demo in `namespace` removes it for those readers too.
        """
        return self._insert_demos(demos, namespace, share_by_topic=namespace is not None)

    def sync(
        self,
        demos: Iterable[Demo],
        namespace: str | None = None,
        *,
        dry_run: bool = False,
        confirm: Callable[[SyncDiff], bool] = lambda _: True,
    ) -> SyncDiff:
        """Atomically make `demos` the reviewed demos of `namespace`, and return the difference.

        Other demos are left alone, except those that `add` stored from these demos or an earlier version.

        Args:
            dry_run: Change nothing.
            confirm: Called with the difference, if there is one. Nothing changes if it returns false.
        """
        synchronizer = DemoSynchronizer(
            self._database, self._get_embedder, self.max_demos, encode_namespace(namespace)
        )
        return synchronizer.sync_demos(demos, lambda diff: not dry_run and confirm(diff))

    def pin(self, id: str, namespace: str | None = None, pinned: bool = True) -> bool:
        """Set whether a demo is exempt from eviction and retirement. Return whether `namespace` has it."""
        encoded_namespace = encode_namespace(namespace)
        with self._open_writer() as writer:
            return writer.set_pinned(encoded_namespace, escape_text(id), pinned)

    def delete(self, id: str, namespace: str | None = None) -> bool:
        """Delete a demo, and block it from being stored again. Return `False` if `namespace` lacks it."""
        encoded_namespace = encode_namespace(namespace)
        with self._open_writer() as writer:
            return writer.delete_demo(encoded_namespace, escape_text(id))

    def export(self, namespace: str | None) -> builtins.list[Demo]:
        """Return the demos stored in `namespace` itself, oldest first."""
        records = fetch_records(self._database.fetch_rows, encode_namespace(namespace))
        return [record.to_demo() for record in records]

    def erase(self, namespace: str) -> int:
        """Remove a user's demos, tombstones, feedback, ledger rows and name. Return the number of demos."""
        if not (encoded_namespace := encode_namespace(namespace)):
            raise UsageError("erase needs a user's namespace. Remove shared demos with delete(id).")
        self.feedback.flush()
        with self._open_writer() as writer:
            demo_count = writer.erase_namespace(encoded_namespace)
        self._index_cache.clear()
        self._database.truncate_wal()
        return demo_count

    def record_failure(self, topics: Iterable[str]) -> None:
        """Record, for one day and for every user, that generating demos for `topics` failed."""
        if topic_names := encode_topics(topics):
            with self._database.begin_transaction() as transaction:
                insert_failures(transaction, topic_names)

    def failures(self, topics: Iterable[str]) -> set[str]:
        """Return those of `topics` that have an unexpired failure record."""
        topic_names = encode_topics(topics)
        failed_topics = fetch_failed_topics(self._database) if topic_names else set()
        return {name for topic, name in topic_names.items() if topic in failed_topics}

    def as_retriever(self, k: int = 2, namespace: str | None = None, **filters: Any) -> DemoRetriever:
        """Return a retriever that calls `search` with `filters`. A document's text is the demo's query."""
        from self_demos.memory.interop import DemoRetriever

        return DemoRetriever(search=partial(self.search, k=k, namespace=namespace, **filters))

    def as_example_selector(
        self,
        k: int = 2,
        namespace: str | None = None,
        *,
        input_key: str | None = None,
        escape_braces: bool = False,
        **filters: Any,
    ) -> DemoSelector:
        """Return a selector that calls `search` with `filters`. An example has a `query` and an `answer`.

        Args:
            input_key: The prompt variable to search by. Default: all variables.
            escape_braces: Set it for `FewShotPromptTemplate`, which parses the examples as a template.
        """
        from self_demos.memory.interop import DemoSelector

        search = partial(self.search, k=k, namespace=namespace, **filters)
        return DemoSelector(search, partial(self.add, namespace=namespace), input_key, escape_braces)

    def close(self) -> None:
        """Write buffered counts, and release connections and indexes. A later call reopens the store."""
        self.feedback.flush()
        self._database.close()
        self._index_cache.clear()

    def _get_embedder(self) -> Embedder:
        if self._embedder is None:
            from self_demos.memory.vectors import Embedder

            self._embedder = Embedder(self.embeddings, self._database)
        return self._embedder

    def _get_indexes(self, namespace: str | None, topics: Iterable[str] | None) -> builtins.list[IndexView]:
        encoded_topics = None if topics is None else encode_topics(topics)
        return self._index_cache.get_visible_indexes(encode_namespace(namespace), encoded_topics)

    @contextmanager
    def _open_writer(self) -> Iterator[DemoWriter]:
        with self._database.begin_transaction() as transaction:
            yield DemoWriter(transaction, self.max_demos)

    def _insert_demos(
        self, demos: Iterable[Demo], namespace: str | None, *, share_by_topic: bool
    ) -> builtins.list[Demo]:
        encoded_namespace = encode_namespace(namespace)
        unique_demos = deduplicate_demos(demos)
        if not (rows := build_rows(unique_demos, self._get_embedder)):
            return []
        with self._open_writer() as writer:
            seqs = writer.insert_demos(encoded_namespace, rows)
            if share_by_topic:
                writer.insert_copies(seq for index, seq in seqs.items() if is_shareable(unique_demos[index]))
        return [unique_demos[index] for index in seqs]
