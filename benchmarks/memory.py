"""Search, add and cold-start times of DemoMemory, langchain-community's FAISS store and LangGraph's stores.

    pip install langchain-community langgraph-checkpoint-sqlite langgraph-checkpoint-postgres
    python -m benchmarks.memory --size 100000 [--postgres-url postgresql://user:password@host/database]

Each user has 100 demos, and one has ten. Vectors have 384 dimensions and are looked up, not computed, so
the times exclude embedding. The PostgreSQL stores run in a temporary schema of `--postgres-url`.
SqliteStore needs a Python whose sqlite3 loads extensions, and PostgresStore needs pgvector installed but
not yet created in that database. A store that cannot run reports the reason. Memory use is read from /proc.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore

from benchmarks.memory_faults import create_temporary_schema
from self_demos.core.vectors import normalize_vectors
from self_demos.memory import Demo, DemoMemory

with warnings.catch_warnings(action="ignore"):
    from langchain_community.vectorstores import FAISS

DIMENSIONS, K, DEMOS_PER_USER = 384, 2, 100
SAMPLING_SECONDS = 4  # Sampling stops after this time, once there are three samples.
COLUMN_DECIMALS = {
    "First search, ms": 3,
    "Repeat search, ms": 3,
    "Recall": 3,
    "Recall, user with ten": 2,
    "Durable add, ms": 2,
    "Cold start, ms": 0,
    "Cold start, MB": 0,
}


@lru_cache(maxsize=256)
def get_vectors(user):
    """Return a user's demo vectors, then 10 query vectors, around one of 20 centroids that users share."""
    centroid = np.random.default_rng([0, user % 20]).standard_normal(DIMENSIONS, np.float32)
    noise = np.random.default_rng([1, user]).standard_normal((DEMOS_PER_USER + 10, DIMENSIONS), np.float32)
    return normalize_vectors(centroid + noise)


class LookupEmbeddings(Embeddings):
    """The text "7/3" is user 7's fourth vector."""

    def __init__(self, as_lists=False):
        self.as_lists = as_lists

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        user, _, n = text.partition("/")
        vector = get_vectors(int(user))[int(n)] if n else get_vectors(0)[0]
        return vector.tolist() if self.as_lists else vector


def get_texts(user):
    return [f"{user}/{n}" for n in range(10 if user == 0 else DEMOS_PER_USER)]


def build_calls(text):
    return [{"name": "weather", "args": {"city": text, "days": 3}}]


class DemoMemoryAdapter:
    is_durable = True

    def __init__(self, url):
        self.memory = DemoMemory(url, embeddings=LookupEmbeddings())

    def add(self, user, texts):
        self.memory.add([Demo(query=text, calls=build_calls(text)) for text in texts], str(user))

    def search(self, user, query):
        return [demo.query for demo in self.memory.search(query, K, str(user))]

    def save(self):
        """`add` has already committed."""


class CommunityFaissAdapter:
    is_durable = True

    def __init__(self, directory):
        self.directory, self.store = Path(directory), None
        if (self.directory / "index.pkl").exists():  # Safe to unpickle: this run wrote it.
            self.store = FAISS.load_local(directory, LookupEmbeddings(), allow_dangerous_deserialization=True)

    def add(self, user, texts):
        metadatas = [{"user": user, "calls": build_calls(text)} for text in texts]
        if self.store:
            self.store.add_texts(texts, metadatas)
        else:
            self.store = FAISS.from_texts(texts, LookupEmbeddings(), metadatas)

    def search(self, user, query):
        documents = self.store.similarity_search(query, K, filter={"user": user})
        return [document.page_content for document in documents]

    def save(self):
        self.store.save_local(self.directory)
        for path in self.directory.iterdir():
            with path.open("rb") as file:
                os.fsync(file)


class LangGraphAdapter:
    def __init__(self, kind, address):
        fields = {"text_fields" if kind == "sqlite" else "fields": ["query"]}
        index = {"dims": DIMENSIONS, "embed": LookupEmbeddings(as_lists=kind != "memory"), **fields}
        self.is_durable = kind != "memory"
        if kind == "memory":
            self.store = InMemoryStore(index=index)
            return
        if kind == "sqlite":
            from langgraph.store.sqlite import SqliteStore as Store
        else:
            from langgraph.store.postgres import PostgresStore as Store
        self.connection = Store.from_conn_string(address, index=index)
        self.store = self.connection.__enter__()
        self.store.setup()

    def add(self, user, texts):
        self.store.batch(
            [PutOp((str(user),), text, {"query": text, "calls": build_calls(text)}) for text in texts]
        )

    def search(self, user, query):
        return [item.key for item in self.store.search((str(user),), query=query, limit=K)]

    def save(self):
        """`batch` has already committed."""


STORES = {
    "sqlite": ("DemoMemory, SQLite", lambda location: DemoMemoryAdapter(f"sqlite:///{location}/demos.db")),
    "postgres": ("DemoMemory, PostgreSQL", DemoMemoryAdapter),
    "community": ("langchain-community FAISS", CommunityFaissAdapter),
    "lg-memory": ("LangGraph InMemoryStore", partial(LangGraphAdapter, "memory")),
    "lg-sqlite": (
        "LangGraph SqliteStore",
        lambda location: LangGraphAdapter("sqlite", f"{location}/store.db"),
    ),
    "lg-postgres": ("LangGraph PostgresStore", partial(LangGraphAdapter, "postgres")),
}


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return (time.perf_counter() - start) * 1000, result


def limit_by_time(samples):
    deadline = time.monotonic() + SAMPLING_SECONDS
    for n, sample in enumerate(samples):
        if n >= 3 and time.monotonic() > deadline:
            return
        yield sample


def measure_operations(name, location, user_count):
    """Fill a store, and return its recall and its median search and add times."""
    store = STORES[name][1](location)
    for user in range(user_count):
        store.add(user, get_texts(user))
    store.save()
    first_search_times, repeat_search_times, recalls, add_times = [], [], {}, []
    sampled_users = [0, *np.random.default_rng(0).permutation(range(1, user_count))[:99].tolist()]
    for user in limit_by_time(sampled_users):
        user_vectors = get_vectors(user)[: len(get_texts(user))]
        for n in range(DEMOS_PER_USER, DEMOS_PER_USER + 10):
            expected = {f"{user}/{index}" for index in np.argsort(-user_vectors @ get_vectors(user)[n])[:K]}
            elapsed, results = time_call(store.search, user, f"{user}/{n}")
            (first_search_times if n == DEMOS_PER_USER else repeat_search_times).append(elapsed)
            recalls.setdefault(user, []).append(len(expected & set(results)) / K)

    def add_durably(user):
        store.add(user, [f"{user}/{DEMOS_PER_USER}"])
        store.save()

    for user in limit_by_time(sampled_users if store.is_durable else []):
        get_vectors(user)
        add_times.append(time_call(add_durably, user)[0])
    return {
        "First search, ms": statistics.median(first_search_times),
        "Repeat search, ms": statistics.median(repeat_search_times),
        "Recall": np.mean([*recalls.values()]),
        "Recall, user with ten": np.mean(recalls[0]),
    } | ({"Durable add, ms": statistics.median(add_times)} if add_times else {})


def read_memory_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_cold_start(name, location):
    """Return the time to open a store and search once, and the growth of peak memory. Excludes imports."""
    initial_megabytes = read_memory_megabytes("VmRSS")
    elapsed, _ = time_call(lambda: STORES[name][1](location).search(1, f"1/{DEMOS_PER_USER}"))
    return {"Cold start, ms": elapsed, "Cold start, MB": read_memory_megabytes("VmHWM") - initial_megabytes}


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_store(name, size, postgres_url=None):
    """Return the metrics of the store `name` with `size` demos, keyed as `COLUMN_DECIMALS` is."""
    needs_postgres = name.endswith("postgres")
    if needs_postgres and not postgres_url:
        raise ValueError("it needs --postgres-url")
    with create_temporary_schema(postgres_url) if needs_postgres else TemporaryDirectory() as location:
        metrics = run_in_subprocess(measure_operations, name, location, size // DEMOS_PER_USER + 1)
        return metrics | (
            {} if name == "lg-memory" else run_in_subprocess(measure_cold_start, name, location)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="demos stored, 100 or more")
    parser.add_argument("--stores", nargs="+", choices=STORES, default=list(STORES))
    parser.add_argument("--postgres-url", help="a PostgreSQL database in which to create temporary schemas")
    options = parser.parse_args()
    print(f"| {options.size:,} demos |", " | ".join(COLUMN_DECIMALS), "|\n" + "| --- " * 8 + "|")
    for name in options.stores:
        try:
            metrics = measure_store(name, options.size, options.postgres_url)
            cells = [
                f"{metrics[c]:,.{digits}f}" if c in metrics else "" for c, digits in COLUMN_DECIMALS.items()
            ]
        except Exception as error:
            cells = [f"not run: {str(error).splitlines()[0]}", *[""] * 6]
        print("|", " | ".join([STORES[name][0], *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
