"""Opening, migration, transactions and connection pooling."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from self_demos.core.errors import StoreError
from self_demos.memory import DemoMemory

from .builders import HashEmbeddings, build_demo, get_queries, run_sql


def test_corrupt_demo_is_reported_and_deletable(open_replica, url):
    open_replica().add([build_demo("a")])
    run_sql(url, "UPDATE self_demos_demos SET body = '{'")
    with pytest.raises(StoreError, match=f"{build_demo('a').id} is corrupt"):
        open_replica().search("a")
    assert open_replica().delete(build_demo("a").id)


def test_newer_format_is_rejected(open_replica, url, tmp_path):
    running_replica = open_replica()
    running_replica.add([build_demo("a")])
    run_sql(url, "UPDATE self_demos_store SET format = 99")
    before = run_sql(url, "SELECT * FROM self_demos_store")
    for operation in (lambda: running_replica.add([build_demo("b")]), lambda: open_replica().search("a")):
        with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
            operation()
    assert run_sql(url, "SELECT * FROM self_demos_store") == before
    assert run_sql(url, "SELECT count(*) FROM self_demos_demos") == [(1,)]


def test_failed_add_rolls_back(open_replica, url):
    memory = open_replica()
    memory.add([build_demo("a")])
    run_sql(url, "CREATE UNIQUE INDEX one_size ON self_demos_namespaces (size)")
    with pytest.raises(StoreError):
        memory.add([build_demo("b")], "alice")
    assert memory.export("alice") == []
    assert len(memory.add([build_demo("b"), build_demo("c")], "alice")) == 2


def test_concurrent_migration(open_replica):
    replicas = [open_replica() for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: replicas[n].add([build_demo(str(n))]), range(6)))
    assert sorted(get_queries(open_replica().list())) == list("012345")


def test_default_store_is_lazy_and_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SELF_DEMOS_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SELF_DEMOS_MEMORY_URL", raising=False)
    memory = DemoMemory(embeddings=HashEmbeddings())
    assert not (tmp_path / "home").exists()
    memory.add([build_demo("a")])
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "home").iterdir()}
    assert modes == dict.fromkeys(["demos.db", "demos.db-wal", "demos.db-shm"], 0o600)
    memory.close()
    monkeypatch.setenv("SELF_DEMOS_MEMORY_URL", f"sqlite:///{tmp_path}/elsewhere/demos.db")
    assert DemoMemory().list() == []
    assert memory.list() == [build_demo("a")]


def test_non_database_file_is_unchanged(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match=r"notes\.txt.*not a database.*move it away"):
        DemoMemory(f"sqlite:///{tmp_path}/notes.txt").list()
    assert (tmp_path / "notes.txt").read_text() == "Not a database. " * 100


def test_more_writers_than_server_connections(open_replica):
    """Repeats each statement past psycopg's threshold for preparing it, which breaks behind PgBouncer."""

    def write_and_read(user):
        memory = open_replica()
        for query in "abcdefgh":
            assert memory.add([build_demo(query)], user) == memory.search(query, 1, user)
        return len(memory.export(user))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_read, ["alice", "bob", "carol", "dave"])) == [8] * 4
