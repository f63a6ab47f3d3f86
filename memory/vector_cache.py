"""Vectors of texts that every process needs again, such as tool descriptions."""

import logging
import time
from collections.abc import Iterable, Sequence
from itertools import batched

from self_demos.core.errors import StoreError
from self_demos.core.hashing import compute_digest
from self_demos.core.vectors import Vectors
from self_demos.memory.sql.database import Database
from self_demos.memory.vectors import Embedder

MAX_STORED_VECTORS = 50_000
BATCH_SIZE = 250

logger = logging.getLogger(__name__)


class VectorCache:
    """Stores each vector under a digest of its text. Beyond `MAX_STORED_VECTORS`, the oldest are evicted.

    The rows belong to no namespace and `erase` leaves them, so a user's text must not be passed.
    """

    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database, self._embedder = database, embedder

    def embed_texts(self, texts: list[str]) -> Vectors:
        """Return a matrix with one unit vector for each text, embedding only those that the store lacks.

        Raises:
            StoreError: The embedder failed. A failure of the database only costs time.
        """
        digests = [compute_digest(text) for text in texts]
        try:
            embedder_id, stored = self._embedder.id, self._fetch_vectors(digests)
        except StoreError:
            return self._embedder.embed_texts(texts)
        vectors, missing_indices = self._embedder.decode_vectors(
            (embedder_id, stored.get(digest, b"")) for digest in digests
        )
        # An embedder pads a batch to its longest text. Saving each batch lets an interrupted start resume.
        missing_indices.sort(key=lambda index: len(texts[index]))
        for batch in map(list, batched(missing_indices, BATCH_SIZE, strict=False)):
            vectors[batch] = self._embedder.embed_texts([texts[index] for index in batch])
            try:
                self._save_vectors((digests[index], vectors[index].tobytes()) for index in batch)
            except StoreError as error:
                logger.warning("The vectors of tool descriptions are in use, but were not saved. %s", error)
        return vectors

    def _fetch_vectors(self, digests: Sequence[str]) -> dict[str, bytes]:
        vectors: dict[str, bytes] = {}
        for batch in batched(digests, BATCH_SIZE, strict=False):
            parameters = {f"digest_{index}": digest for index, digest in enumerate(batch)}
            select = f"""SELECT digest, vector FROM self_demos_vectors
                WHERE embedder = :embedder AND digest IN ({", ".join(f":{name}" for name in parameters)})"""
            vectors.update(self._database.fetch_rows(select, embedder=self._embedder.id, **parameters))
        return vectors

    def _save_vectors(self, rows: Iterable[tuple[str, bytes]]) -> None:
        upsert = """INSERT INTO self_demos_vectors VALUES (:embedder, :digest, :now, :vector)
            ON CONFLICT (embedder, digest) DO UPDATE SET recorded = :now, vector = :vector"""
        evict = """DELETE FROM self_demos_vectors WHERE (embedder, digest) IN (
            SELECT embedder, digest FROM self_demos_vectors ORDER BY recorded LIMIT :excess_count)"""
        embedder_id, now = self._embedder.id, time.time()
        with self._database.begin_transaction() as transaction:
            for digest, vector in rows:
                transaction.execute(upsert, embedder=embedder_id, digest=digest, now=now, vector=vector)
            [(row_count,)] = transaction.execute("SELECT count(*) FROM self_demos_vectors")
            if row_count > MAX_STORED_VECTORS:
                transaction.execute(evict, excess_count=row_count - MAX_STORED_VECTORS)
