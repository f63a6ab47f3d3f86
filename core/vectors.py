"""Embedding vectors."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Vectors = NDArray[np.float32]


def normalize_vectors(vectors: ArrayLike) -> Vectors:
    """Return a copy of a vector, or of each row of a matrix, scaled to unit length. Zero stays zero."""
    array = np.array(vectors, np.float32)
    lengths = np.linalg.norm(array, axis=-1, keepdims=True)
    return np.divide(array, lengths, out=array, where=lengths > 0)
