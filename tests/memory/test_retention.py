"""Deletion, eviction, failure records and erasure."""

import subprocess
from contextlib import closing

from self_demos.memory import DemoMemory

from .builders import DAY_SECONDS, HashEmbeddings, build_demo, dump_tables, get_queries


def test_tombstone_blocks_all_but_user_source(memory):
    generated = build_demo("a", source="generated")
    memory.add([generated])
    assert memory.delete(generated.id)
    assert memory.failures(["find@1", "other"]) == {"find@1"}
    assert memory.add([generated, build_demo("a", "find@2", source="generated")]) == memory.list() == []
    assert memory.add([build_demo("a")]) == memory.list() == [build_demo("a")]


def test_tombstones_are_per_namespace(memory):
    learned = build_demo("a", source="learned")
    memory.add([learned], "alice")
    memory.delete(learned.id, "alice")
    assert memory.failures(["find@1"]) == set()
    assert memory.add([learned], "alice") == []
    assert memory.add([learned], "bob") == [learned]


def test_failure_record_expires(open_replica, set_elapsed_time):
    open_replica().record_failure(["a", "b"])
    set_elapsed_time(DAY_SECONDS - 60)
    assert open_replica().failures(["a", "c"]) == {"a"}
    set_elapsed_time(DAY_SECONDS + 60)
    assert open_replica().failures(["a", "c"]) == set()


def test_oldest_unpinned_demos_are_evicted(open_replica, caplog):
    memory = open_replica(max_demos=3)
    memory.add([build_demo("other")], "bob")
    memory.add([build_demo("a"), build_demo("b"), build_demo("c")], "alice")
    memory.pin(build_demo("a").id, "alice")
    memory.add([build_demo("demo")], "alice")
    assert get_queries(memory.list("alice")) == ["a", "c", "demo"]
    memory.delete(build_demo("demo").id, "alice")
    memory.add([build_demo("e")], "alice")
    assert get_queries(memory.list("alice")) == ["a", "c", "e"]
    memory.add([build_demo(query, pinned=True) for query in "fgh"], "alice")
    assert memory.add([build_demo("i")], "alice") == []
    assert "max_demos is 3" in caplog.text
    assert get_queries(memory.list("alice")) == ["a", "f", "g", "h"]
    assert get_queries(memory.list("bob")) == ["other"]


def test_tombstone_count_is_bounded(open_replica):
    memory = open_replica(max_demos=2)
    learned_demos = [build_demo(query, source="learned") for query in "abc"]
    for demo in learned_demos:
        memory.add([demo], "alice")
        memory.delete(demo.id, "alice")
    assert memory.add(learned_demos, "alice") == learned_demos[:1]


def test_export_and_erase(memory, url, tmp_path):
    memory.add([build_demo("shared")])
    for user in ("alice", "bob"):
        memory.add([build_demo(f"{user} keeps"), build_demo(f"{user} deletes")], user)
        memory.delete(build_demo(f"{user} deletes").id, user)
        memory.ledger.begin(f"{user} pays", user)
        memory.ledger.finish(f"{user} pays", f"{user} paid")
    assert memory.export("alice") == [build_demo("alice keeps")]
    assert [call["result"] for call in memory.ledger.export("alice")] == ["alice paid"]
    assert memory.erase("alice") == 1
    assert get_queries(memory.list("alice")) == ["shared"]
    dump = dump_tables(url)
    assert "alice" not in dump
    assert "bob keeps" in dump
    assert "bob paid" in dump


def test_erase_overwrites_sqlite_files(tmp_path):
    with closing(DemoMemory(f"sqlite:///{tmp_path}/demos.db", embeddings=HashEmbeddings())) as memory:
        memory.add([build_demo("my diagnosis")], "alice")
        memory.erase("alice")
        # In a subprocess, because closing the files in this one would drop SQLite's locks.
        assert subprocess.run(["grep", "-rlE", "alice|diagnosis", tmp_path]).returncode == 1
