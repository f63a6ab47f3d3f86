"""The paper's retrieval baselines (section 5.3): the nearest problems of a training set."""

import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Literal

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.core.paths import get_home_directory
from self_demos.evaluation.case import Case
from self_demos.evaluation.datasets.public import read_gsm8k_training_set
from self_demos.memory import Demo, DemoMemory

TOP_K = 5

type RetrieverName = Literal["bm25", "dense"]
type Retriever = Callable[[str], list[Demo]]

# `cache` alone would let concurrent jobs each build the same index.
_index_lock = threading.Lock()


def retrieve_training_demos(name: RetrieverName, case: Case) -> list[Demo]:
    """Return the `TOP_K` training problems that are most similar to `case.query`.

    Raises:
        UsageError: The case has no training set.
    """
    if case.training is None:
        raise UsageError(
            f"The method {name} needs GSM8K, with train.jsonl in the directory of its test file."
        )
    with _index_lock:
        retrieve = _get_retriever(name, case.training)
    return retrieve(case.query)


@cache
def _get_retriever(name: RetrieverName, training_path: Path) -> Retriever:
    demos = read_gsm8k_training_set(training_path)
    return _build_dense_retriever(demos) if name == "dense" else _build_bm25_retriever(demos)


def _build_dense_retriever(demos: list[Demo]) -> Retriever:
    # The index is stored on disk, because embedding the whole training set takes minutes.
    url = f"sqlite:///{get_home_directory()}/training-{compute_digest(demos)}.db"
    memory = DemoMemory(url, max_demos=len(demos))
    if not memory.search("", 1):
        memory.add(demos)
    return lambda query: memory.search(query, TOP_K)


def _build_bm25_retriever(demos: list[Demo]) -> Retriever:
    with warnings.catch_warnings(action="ignore"):  # The package emits a deprecation warning on import.
        from langchain_community.retrievers import BM25Retriever
    demos_by_query = {demo.query: demo for demo in demos}
    retriever = BM25Retriever.from_texts(
        list(demos_by_query), k=TOP_K, preprocess_func=lambda text: text.lower().split()
    )
    return lambda query: [demos_by_query[document.page_content] for document in retriever.invoke(query)]
