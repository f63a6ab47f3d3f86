"""Unit vectors for a store, each tagged with the id of the embedder that computed it."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import ArrayLike

from self_demos.core.errors import SelfDemosError, StoreError, UsageError
from self_demos.core.vectors import Vectors, normalize_vectors
from self_demos.memory.embeddings import shorten_for_embedding
from self_demos.memory.sql.database import Database
from self_demos.memory.sql.names import escape_text

PROBE_TEXT = "How far is Oslo from Rome, and what will 3 tickets cost on Monday?"
"""Part of the stored format: an embedder is identified by its name and its vector for this text."""

MAX_PROBE_DISTANCE = 0.05
"""Above zero, because one model computes slightly different vectors on different hardware."""


class Embedder:
    """LangChain embeddings with validation, normalization and an identity in one store."""

    def __init__(self, embeddings: Embeddings, database: Database) -> None:
        self._embeddings = embeddings
        self._database = database
        model = getattr(embeddings, "model", None) or getattr(embeddings, "model_name", None)
        self.name = escape_text(model if isinstance(model, str) else type(embeddings).__name__)

    @cached_property
    def id(self) -> int:
        """The id of this embedder's row in the store, which is inserted at first use."""
        if existing_id := self._find_id():
            return existing_id
        insert = "INSERT INTO self_demos_embedders VALUES (:id, :name, :probe)"
        # Replicas that start together may each insert a row. All of them then use the first.
        with self._database.begin_transaction() as transaction:
            transaction.execute(
                insert, id=transaction.revision, name=self.name, probe=self._probe_vector.tobytes()
            )
        return self._find_id()

    def embed_texts(self, texts: list[str]) -> Vectors:
        """Return a matrix with one unit vector for each text.

        Raises:
            StoreError: The embeddings failed, or returned anything but one finite vector for each text.
        """
        shortened_texts = [shorten_for_embedding(text) for text in texts]
        vectors = self._call_embeddings(self._embeddings.embed_documents, shortened_texts)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise StoreError(
                f"The embedder {self.name} must return one vector of finite numbers for each text."
            )
        return normalize_vectors(vectors)

    def embed_query(self, query: str | ArrayLike) -> Vectors:
        """Return a matrix of one unit vector, for a text or for a vector that the caller computed.

        Raises:
            StoreError: The embeddings failed.
            UsageError: The vector has the wrong dimension or is not finite.
        """
        if isinstance(query, str):
            query = self._call_embeddings(self._embeddings.embed_query, shorten_for_embedding(query))
        vector = np.asarray(query, np.float32).reshape(1, -1)
        if vector.size != self._probe_vector.size or not np.isfinite(vector).all():
            raise UsageError(
                f"The query vector must be {self._probe_vector.size} finite numbers, as {self.name} returns. "
                "Embed the query with memory.embeddings, or pass its text."
            )
        return normalize_vectors(vector)

    def decode_vectors(self, stored_vectors: Iterable[tuple[int, bytes]]) -> tuple[Vectors, list[int]]:
        """Decode pairs of an embedder id and a vector's bytes.

        Returns:
            The matrix, and the indices of its rows that are corrupt or come from another embedder.
        """
        current_id, zero_vector = self.id, bytes(self._probe_vector.nbytes)
        rows = [
            vector if embedder_id == current_id and len(vector) == len(zero_vector) else zero_vector
            for embedder_id, vector in stored_vectors
        ]
        vectors = np.frombuffer(bytearray().join(rows), np.float32).reshape(len(rows), -1)
        has_unit_length = abs(np.einsum("ij,ij->i", vectors, vectors) - 1) < 1e-3
        return vectors, np.flatnonzero(~has_unit_length).tolist()

    def _call_embeddings[T](self, embed: Callable[[T], ArrayLike], argument: T) -> Vectors:
        try:
            return np.asarray(embed(argument), np.float32)
        except SelfDemosError:
            raise
        except Exception as error:
            # The original message is omitted, because a provider's message can contain the API key.
            raise StoreError(
                f"The embedder {self.name} failed with {type(error).__name__}. Call it directly to see why."
            ) from None

    @cached_property
    def _probe_vector(self) -> Vectors:
        vector: Vectors = self.embed_texts([PROBE_TEXT])[0]
        return vector

    def _find_id(self) -> int:
        """Return the id of the first row that matches this embedder, or 0 if none does."""
        expected = self._probe_vector
        select = "SELECT id, probe FROM self_demos_embedders WHERE name = :name ORDER BY id"
        for embedder_id, probe in self._database.fetch_rows(select, name=self.name):
            if len(probe) != expected.nbytes:
                continue
            if np.linalg.norm(np.frombuffer(probe, np.float32) - expected) < MAX_PROBE_DISTANCE:
                return int(embedder_id)
        return 0
