"""`add_generated`: demos that belong to one user and are shared by topic."""

import pytest
import sqlalchemy

from self_demos.core.errors import StoreError

from .builders import build_demo, dump_tables, run_sql

TOPICS = ["find@1"]
GENERATED = build_demo("Alice divorce fund", source="generated")


def is_shared(memory, namespace="bob"):
    """Return whether `namespace` sees `GENERATED` by its topic, asserting that all three reads agree."""
    demos = memory.list(namespace, topics=TOPICS)
    assert memory.search("fund", 5, namespace, topics=TOPICS) == demos
    assert memory.counts(TOPICS, namespace) == {"find@1": len(demos)}
    return GENERATED in demos


def test_visible_only_by_exact_topic(memory):
    assert memory.add_generated([GENERATED], "alice") == [GENERATED]
    for reader in ("bob", None):
        assert is_shared(memory, reader)
        assert memory.search("fund", 5, reader) == memory.list(reader) == memory.export(reader) == []
        assert memory.list(reader, topics=["find", "find@2", "find@%", ""]) == []
    assert memory.list("alice") == memory.export("alice") == [GENERATED]


def test_results_hold_each_demo_once(memory):
    for namespace in ("alice", "Bob", None):
        assert memory.add_generated([GENERATED], namespace) == [GENERATED]
        assert memory.add_generated([GENERATED], namespace) == []
    assert memory.list("alice", topics=TOPICS) == [GENERATED]
    assert is_shared(memory, "alice")
    memory.pin(GENERATED.id, "Bob")
    assert [demo.pinned for demo in memory.search("fund", 5, "Bob", topics=TOPICS)] == [True]
    assert is_shared(memory, "carol")


def test_without_namespace_equals_add(sqlite_memory):
    assert sqlite_memory.add_generated([GENERATED], None) == sqlite_memory.list("bob") == [GENERATED]
    assert sqlite_memory.delete(GENERATED.id)
    assert not is_shared(sqlite_memory)


@pytest.mark.parametrize(
    "fields", [{"topic": "find"}, {"topic": ""}, {"source": "tried"}, {"pinned": True}], ids=str
)
def test_verified_or_unfingerprinted_demo_stays_private(sqlite_memory, fields):
    assert sqlite_memory.add_generated([GENERATED.model_copy(update=fields)], "alice")
    assert sqlite_memory.list("bob", topics=["find", *TOPICS]) == []


def test_add_cannot_reach_reserved_namespace(memory, url):
    memory.add_generated([GENERATED], "alice")
    [(reserved_name,)] = run_sql(
        url, "SELECT namespace FROM self_demos_namespaces WHERE namespace != 'alice'"
    )
    assert memory.export(reserved_name) == []
    memory.add([build_demo("injected", source="generated")], reserved_name)
    assert memory.erase(reserved_name) == 1
    assert memory.list("bob", topics=TOPICS) == [GENERATED]


def test_erase_removes_copy(open_replica, url):
    writer, reader = open_replica(), open_replica()
    deleted, unrelated = (
        build_demo("deleted", source="generated"),
        build_demo("b", "other@1", source="generated"),
    )
    writer.add_generated([GENERATED, deleted], "alice")
    writer.add_generated([unrelated], "bob")
    writer.delete(deleted.id, "alice")
    assert is_shared(reader)
    assert writer.erase("alice") == 1
    assert not is_shared(reader)
    assert reader.list(topics=["other@1"]) == [unrelated]
    dump = dump_tables(url)
    assert [text for text in ("alice", "divorce", GENERATED.id, deleted.id) if text in dump] == []


def test_delete_removes_copy_and_records_failure(open_replica):
    writer, reader = open_replica(), open_replica()
    writer.add_generated([GENERATED], "alice")
    assert not writer.delete(GENERATED.id, "bob")
    assert is_shared(reader)
    assert writer.delete(GENERATED.id, "alice")
    assert not is_shared(reader)
    assert reader.failures(TOPICS) == {"find@1"}
    assert writer.add_generated([GENERATED], "alice") == []
    assert writer.add_generated([GENERATED], "bob") == [GENERATED]
    assert not is_shared(reader, "alice")


def test_shared_tombstone_blocks_copy(memory):
    memory.add([GENERATED])
    memory.delete(GENERATED.id)
    memory.add_generated([GENERATED], "alice")
    assert not is_shared(memory)


def test_eviction_removes_copy(open_replica):
    memory = open_replica(max_demos=1)
    memory.add_generated([GENERATED], "alice")
    assert is_shared(memory)
    memory.add([build_demo("newer")], "alice")
    assert not is_shared(memory)


def test_failed_copy_rolls_back(memory, url):
    memory.add([build_demo("a"), build_demo("b")])
    run_sql(url, "CREATE UNIQUE INDEX one_size ON self_demos_namespaces (size)")
    with pytest.raises(StoreError):
        memory.add_generated([GENERATED], "alice")
    assert memory.export("alice") == []


def test_cached_search_executes_one_statement(sqlite_memory):
    statements = []

    def trace_statements(connection, *_):
        connection.set_trace_callback(statements.append)

    sqlite_memory.add([build_demo("shared")])
    sqlite_memory.add_generated([GENERATED], "alice")
    sqlite_memory.search("fund", 5, "alice", topics=TOPICS)
    sqlalchemy.event.listen(sqlalchemy.Pool, "checkout", trace_statements)
    try:
        assert len(sqlite_memory.search("fund", 5, "alice", topics=TOPICS)) == 2
    finally:
        sqlalchemy.event.remove(sqlalchemy.Pool, "checkout", trace_statements)
    assert len(statements) == 1
