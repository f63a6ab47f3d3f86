"""The store under contention, killed writers, a file size limit and database outages."""

import signal
import sqlite3
import subprocess
import sys
import traceback
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from support.postgres import PASSWORD, needs_postgres

from self_demos.core.errors import StoreError
from self_demos.memory import Demo, DemoMemory

from .builders import HashEmbeddings, get_queries

FIRST, SECOND = Demo(query="first"), Demo(query="second")


def open_memory(url):
    return closing(DemoMemory(url, embeddings=HashEmbeddings()))


@pytest.fixture
def start_writer():
    """A factory of `writer_process.py` processes, which are killed after the test."""
    with ExitStack() as stack:

        def start_writer(*arguments):
            command = [sys.executable, Path(__file__).with_name("writer_process.py"), *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process

        yield start_writer


def expand_batches(batch_names):
    return [f"{name}/{index}" for name in batch_names for index in range(3)]


def test_contention_loses_no_demo(url, start_writer):
    writers = [start_writer(url, name, "--threads=8", "--batches=3") for name in "abc"]
    batch_names = [name for writer in writers for name in writer.communicate()[0].split()]
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert len(batch_names) == 3 * 8 * 3
    with open_memory(url) as memory:
        assert sorted(get_queries(memory.export("alice"))) == sorted(expand_batches(batch_names))


def test_killed_writer_loses_no_acknowledged_batch(url, start_writer):
    for name in "ab":
        writer = start_writer(url, name)
        batch_names = [writer.stdout.readline().strip() for _ in range(5)]
        writer.kill()
        batch_names += writer.stdout.read().split()
        assert writer.wait() == -signal.SIGKILL
        with open_memory(url) as memory:
            stored = [query for query in get_queries(memory.export("alice")) if query.startswith(name)]
            assert get_queries(memory.search(stored[-1], 1, "alice")) == stored[-1:]
        # The batch in flight may have committed, but only as a whole.
        in_flight_name = f"{name}/0/{len(batch_names)}"
        assert stored in (expand_batches(batch_names), expand_batches([*batch_names, in_flight_name]))


def test_file_size_limit_loses_no_acknowledged_batch(tmp_path, start_writer):
    url = f"sqlite:///{tmp_path}/demos.db"
    writer = start_writer(url, "a", "--max-file-bytes=500000")
    *batch_names, last_line = writer.communicate()[0].splitlines()
    assert batch_names
    assert last_line == f"add failed, and search found {batch_names[0]}/0"
    with open_memory(url) as memory:
        assert get_queries(memory.export("alice")) == expand_batches(batch_names)
        assert memory.add([FIRST]) == [FIRST]


def test_locked_file_allows_search_and_times_out_write(tmp_path):
    with open_memory(f"sqlite:///{tmp_path}/demos.db?timeout=1") as memory:
        memory.add([FIRST])
        with closing(sqlite3.connect(tmp_path / "demos.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            assert memory.search("first") == [FIRST]
            with pytest.raises(StoreError, match="locked"):
                memory.add([SECOND])
        assert memory.add([SECOND]) == [SECOND]


def test_newer_sqlite_file_is_unchanged(tmp_path):
    with closing(sqlite3.connect(tmp_path / "demos.db")) as newer:
        newer.executescript("CREATE TABLE self_demos_store AS SELECT 99 AS format")
    before = (tmp_path / "demos.db").read_bytes()
    with (
        open_memory(f"sqlite:///{tmp_path}/demos.db") as memory,
        pytest.raises(StoreError, match="newer release"),
    ):
        memory.add([FIRST])
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@needs_postgres
def test_reconnects_after_outage(cluster):
    url = cluster.new_url()
    with open_memory(url) as memory, open_memory(url) as idle, open_memory(url) as unopened:
        memory.add([FIRST])
        idle.list()
        cluster.crash()
        for operation in (lambda: memory.search("first"), lambda: memory.add([SECOND]), unopened.list):
            with pytest.raises(StoreError, match=f"127.0.0.1:{cluster.port}.*is reachable"):
                operation()
        cluster.start()
        assert memory.add([SECOND]) == [SECOND]
        assert idle.list() == unopened.list() == [FIRST, SECOND]


@needs_postgres
def test_suspended_server_times_out(cluster):
    with open_memory(cluster.new_url() + "?connect_timeout=1") as memory:
        memory.add([FIRST])
        with cluster.suspend_processes(), pytest.raises(StoreError, match="timeout"):
            memory.search("first")
        assert memory.search("first") == [FIRST]


@needs_postgres
@pytest.mark.parametrize(
    "url_template", ["postgres://demos:{}@127.0.0.1:{}/a", "postgresql://demos@127.0.0.1:{1}/a?password={0}"]
)
def test_authentication_error_hides_password(cluster, url_template):
    wrong_password = PASSWORD[::-1]
    with (
        open_memory(url_template.format(wrong_password, cluster.port)) as memory,
        pytest.raises(StoreError) as caught,
    ):
        memory.list()
    assert "password authentication failed" in str(caught.value)
    assert wrong_password not in "".join(traceback.format_exception(caught.value))
