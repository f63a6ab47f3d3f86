"""An embedder for methods that index the same demos for many cases."""

import threading

from langchain_core.embeddings import Embeddings

from self_demos.memory.embeddings import MiniLM, get_default_embeddings


class CachedEmbeddings(Embeddings):
    """The default embedder, computing the vector of each text once in a process."""

    model = MiniLM.model

    def __init__(self) -> None:
        self._vectors: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with self._lock:
            # Texts of similar length share a batch, which saves padding.
            if missing := sorted(set(texts).difference(self._vectors), key=lambda text: (len(text), text)):
                vectors = get_default_embeddings().embed_documents(missing)
                self._vectors.update(zip(missing, vectors, strict=True))
            return [self._vectors[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


CACHED_EMBEDDINGS = CachedEmbeddings()
