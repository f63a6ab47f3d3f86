"""`DemoMemory.sync`."""

import pytest

from self_demos.core.errors import StoreError, UsageError
from self_demos.memory import Demo

from .builders import build_demo, get_queries, run_sql


def build_listed(query, what=None, **fields):
    return Demo(query=query, calls=[{"name": "find", "args": {"what": what or query}}], **fields)


def get_contents(memory, namespace=None):
    return sorted((d.query, d.calls[0]["args"]["what"], d.source) for d in memory.export(namespace))


def test_additions_edits_and_deletions_reach_every_replica(open_replica):
    writer, reader = open_replica(), open_replica()
    assert get_queries(writer.sync(map(build_listed, "abc")).added) == list("abc")
    assert len(reader.search("a", 9)) == 3
    listed = [build_listed("a", "corrected"), build_listed("b", note="Checked"), build_listed("d")]
    diff = writer.sync(listed)
    assert (get_queries(diff.added), get_queries(diff.removed)) == (["d"], ["c"])
    assert [(old.query, new.note) for old, new in diff.changed] == [("b", "Checked"), ("a", "")]
    assert {demo.id: demo.note for demo in reader.search("a", 9)} == {demo.id: demo.note for demo in listed}
    assert not writer.sync(listed)


def test_other_demos_and_namespaces_are_untouched(memory):
    memory.add([build_listed("added"), build_listed("a", "rated", source="rated")], "alice")
    memory.sync([build_listed("shared")])
    memory.sync([build_listed("a"), build_listed("b")], "alice")
    assert get_queries(memory.sync([], "alice").removed) == ["a", "b"]
    assert get_contents(memory, "alice") == [("a", "rated", "rated"), ("added", "added", "user")]
    assert get_contents(memory) == [("shared", "shared", "reviewed")]


@pytest.mark.parametrize("source", ["user", "generated"])
def test_demos_imported_from_an_earlier_version_are_taken_over(memory, source):
    memory.add([build_listed("a", source=source), build_listed("b", "wrong", source=source)])
    diff = memory.sync([build_listed("a", source=source), build_listed("b", "right", source=source)])
    assert (diff.added, len(diff.changed), diff.removed) == ([], 2, [])
    assert get_contents(memory) == [("a", "a", "reviewed"), ("b", "right", "reviewed")]


def test_reviewed_demo_is_not_shared_by_topic(memory):
    demo = build_demo("a", source="generated")
    memory.add_generated([demo], "alice")
    memory.sync([demo.model_copy(update={"note": "Private"})], "alice")
    assert memory.list("bob", topics=[demo.topic]) == []


def test_deleted_demo_returns_and_is_never_evicted(open_replica):
    memory = open_replica(max_demos=2)
    [demo] = memory.sync([build_listed("a")]).added
    memory.delete(demo.id)
    assert memory.sync([build_listed("a")]).added == [demo]
    memory.add(map(build_listed, "bcd"))
    assert get_queries(memory.export(None)) == ["a", "d"]


@pytest.mark.parametrize("options", [{"dry_run": True}, {"confirm": lambda diff: False}])
def test_unconfirmed_sync_changes_nothing(sqlite_memory, options):
    assert get_queries(sqlite_memory.sync([build_listed("a")], **options).added) == ["a"]
    assert sqlite_memory.list() == []


def test_concurrent_change_is_confirmed_again(open_replica):
    confirmed_removals = []

    def confirm(diff):
        if not confirmed_removals:
            open_replica().sync([build_listed("b")])
        confirmed_removals.append(get_queries(diff.removed))
        return True

    open_replica().sync([build_listed("a")], confirm=confirm)
    assert (confirmed_removals, get_queries(open_replica().list())) == ([[], ["b"]], ["a"])


def test_failed_sync_rolls_back(memory, url):
    memory.sync([build_listed("a")])
    memory.add(map(build_listed, "de"), "bob")
    run_sql(url, "CREATE UNIQUE INDEX one_size ON self_demos_namespaces (size)")
    with pytest.raises(StoreError):
        memory.sync(map(build_listed, "bc"))
    assert get_queries(memory.list()) == ["a"]


def test_duplicates_collapse_unless_they_conflict(sqlite_memory):
    assert len(sqlite_memory.sync([build_listed("a")] * 2).added) == 1
    with pytest.raises(UsageError, match=r"Demos 1 and 2 \('a'\) differ only in note"):
        sqlite_memory.sync([build_listed("a"), build_listed("a", note="Checked")])
