"""Storing the vectors of tool descriptions."""

import numpy as np
from langchain_core.embeddings import DeterministicFakeEmbedding

from self_demos.memory import DemoMemory, vector_cache


class RecordingEmbeddings(DeterministicFakeEmbedding):
    texts: list[str]

    def embed_documents(self, texts):
        self.texts += texts
        return super().embed_documents(texts)


def test_oldest_vectors_are_evicted(url, monkeypatch):
    monkeypatch.setattr(vector_cache, "MAX_STORED_VECTORS", 2)
    memory = DemoMemory(url, embeddings=RecordingEmbeddings(size=8, texts=[]))
    expected = np.vstack([memory.vector_cache.embed_texts([text]) for text in "abc"])
    memory.embeddings.texts.clear()
    assert (memory.vector_cache.embed_texts(["a", "b", "c"]) == expected).all()
    assert memory.embeddings.texts == ["a"]
    memory.close()


def test_unusable_store_still_returns_vectors(tmp_path):
    (tmp_path / "demos.db").write_text("This is not a database." * 10)
    memory = DemoMemory(f"sqlite:///{tmp_path}/demos.db", embeddings=RecordingEmbeddings(size=8, texts=[]))
    assert memory.vector_cache.embed_texts(["a", "b"]).shape == (2, 8)
