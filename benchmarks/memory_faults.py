"""The demo store under contention, kill -9 and a full disk. Exits with 1 on any loss, wrong result or error.

    python -m benchmarks.memory_faults [--small-disk DIRECTORY] [--postgres-url URL]

SQLite always runs. PostgreSQL runs in a temporary schema of `--postgres-url`, if that is given.
"""

import argparse
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from uuid import uuid4

from langchain_core.embeddings import Embeddings

from self_demos.core.errors import StoreError
from self_demos.memory import Demo, DemoMemory

# Forked children skip the imports. No store is open across a fork.
FORK_CONTEXT = multiprocessing.get_context("fork")
PROCESS_COUNT, THREAD_COUNT = 4, 16


class SeededEmbeddings(Embeddings):
    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return [byte - 127.5 for byte in random.Random(text).randbytes(384)]


def open_memory(url):
    return closing(DemoMemory(url, embeddings=SeededEmbeddings(), max_demos=10**6))


def build_demo(query):
    return Demo(query=query, calls=[{"name": "f", "args": {"text": query}}], topic="f@1")


def add_and_search(memory, add_count, process, thread):
    """Add demos and search for each. Four threads of every process share one user."""
    user, counts = f"user {thread % 4}", Counter()
    for n in range(add_count):
        demo = build_demo(f"{user}/{process}/{thread}/{n}")
        try:
            memory.add([demo], user)
            results = memory.search(demo.query, 3, user, topics=["f@1"] if n % 2 else None)
        except StoreError:
            counts["errors"] += 1
        else:
            counts["added"] += 1
            counts["wrong"] += results[:1] != [demo] or not all(
                result.query.startswith(user) for result in results
            )
    return counts


def run_threads(url, add_count, process):
    with open_memory(url) as memory, ThreadPoolExecutor(THREAD_COUNT) as pool:
        return sum(
            pool.map(partial(add_and_search, memory, add_count, process), range(THREAD_COUNT)), Counter()
        )


def run_contention(url, add_count):
    """Add and search from many processes, which also race to create the store."""
    with ProcessPoolExecutor(PROCESS_COUNT, FORK_CONTEXT) as pool:
        counts = sum(pool.map(partial(run_threads, url, add_count), range(PROCESS_COUNT)), Counter())
    with open_memory(url) as memory:
        counts["lost"] = counts["added"] - sum(len(memory.export(f"user {n}")) for n in range(4))
    return counts


def build_batch(namespace, n):
    return [build_demo(f"{namespace}/{n}/{part}") for part in range(3)]


def verify_batches(memory, namespace, batch_count):
    """Verify that `batch_count` acknowledged batches are complete, and the next absent or complete."""
    stored = memory.export(namespace)
    expected = [demo for n in range(batch_count) for demo in build_batch(namespace, n)]
    unsearchable = [demo for demo in stored[-6:] if memory.search(demo.query, 1, namespace) != [demo]]
    return Counter(
        added=len(expected),
        lost=len({demo.id for demo in expected} - {demo.id for demo in stored}),
        wrong=len(unsearchable) + (stored not in (expected, expected + build_batch(namespace, batch_count))),
    )


def write_until_stopped(url, namespace, batch_count):
    with open_memory(url) as memory:
        for n in count():
            memory.add(build_batch(namespace, n), namespace)
            batch_count.value = n + 1


def run_kills(url, kill_count):
    rng, counts = random.Random(0), Counter()
    for namespace in map(str, range(kill_count)):
        batch_count = FORK_CONTEXT.RawValue("i")
        writer = FORK_CONTEXT.Process(target=write_until_stopped, args=(url, namespace, batch_count))
        writer.start()
        while not batch_count.value and writer.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.05))
        writer.kill()
        writer.join()
        with open_memory(url) as memory:
            counts += verify_batches(memory, namespace, batch_count.value) + Counter(
                errors=writer.exitcode != -signal.SIGKILL
            )
    return counts


def fill_disk(directory, max_file_bytes):
    """Write until the disk or `max_file_bytes` is full. Then read, free some space, and write again."""
    url, reserve_file = f"sqlite:///{directory}/demos.db", directory / "reserve"
    reserve_file.write_bytes(bytes(2**19))
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
    with open_memory(url) as memory:
        for batch_count in count():
            try:
                memory.add(build_batch("full", batch_count), "full")
            except StoreError:
                break
        counts = verify_batches(memory, "full", batch_count)
    with open_memory(url) as memory:
        counts |= verify_batches(memory, "full", batch_count)
        reserve_file.unlink()
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
        memory.add(build_batch("full", batch_count), "full")
        return counts | verify_batches(memory, "full", batch_count + 1)


def run_full_disk(small_disk):
    with (
        tempfile.TemporaryDirectory(dir=small_disk) as directory,
        ProcessPoolExecutor(1, FORK_CONTEXT) as pool,
    ):
        return pool.submit(fill_disk, Path(directory), None if small_disk else 2**20).result()


@contextmanager
def create_temporary_schema(url):
    """Yield `url` with a new, empty schema as its search path, and drop the schema afterwards."""
    import psycopg

    schema = f"benchmark_{uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
        finally:
            connection.execute(f"DROP SCHEMA {schema} CASCADE")


def run_scenarios(database, url, options):
    yield database, f"{PROCESS_COUNT} processes of {THREAD_COUNT} threads", run_contention(url, options.adds)
    yield database, f"{options.kills} kills", run_kills(url, options.kills)


def run_all(options):
    """Yield the database, the name and the counts of each scenario."""
    with tempfile.TemporaryDirectory() as directory:
        yield from run_scenarios("SQLite", f"sqlite:///{directory}/demos.db", options)
    yield (
        "SQLite",
        "Full disk" if options.small_disk else "File size limit",
        run_full_disk(options.small_disk),
    )
    if options.postgres_url:
        with create_temporary_schema(options.postgres_url) as url:
            yield from run_scenarios("PostgreSQL", url, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adds", type=int, default=50, help="for each thread")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--small-disk", help="a directory on a file system of a few MB, which will be filled")
    parser.add_argument("--postgres-url", help="a PostgreSQL database in which to create a temporary schema")
    options = parser.parse_args()
    print("| Database | Fault | Demos added | Lost | Wrong results | Errors |")
    print("| --- " * 6 + "|", flush=True)
    has_failed = False
    for database, name, counts in run_all(options):
        failure_counts = [counts["lost"], counts["wrong"], counts["errors"]]
        cells = [database, name, *(f"{number:,}" for number in [counts["added"], *failure_counts])]
        print("|", " | ".join(cells), "|", flush=True)
        has_failed |= any(failure_counts)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
