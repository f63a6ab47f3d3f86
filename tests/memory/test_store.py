"""Adding and searching demos, on every backend."""

import numpy as np
import pytest

from self_demos.core.errors import UsageError
from self_demos.memory import Demo, DemoMemory

from .builders import HashEmbeddings, build_demo, get_queries


def test_search_is_exact_and_filtered(memory):
    stored = {
        namespace: [build_demo(f"{namespace} {n}", topic=f"f@{n % 3}") for n in range(size)]
        for namespace, size in {None: 30, "alice": 10, "bob": 200}.items()
    }
    for namespace, demos in stored.items():
        assert memory.add(demos, namespace) == demos
    for topics in (None, ["f@0", "f@2", "absent"]):
        visible = [demo for demo in stored[None] + stored["alice"] if topics is None or demo.topic in topics]
        vectors = np.array(HashEmbeddings().embed_documents(get_queries(visible)))
        for query in ("bob 1", "bob 2", "alice 3"):
            vector = HashEmbeddings().embed_query(query)
            order = np.argsort(-(vectors @ vector) / np.linalg.norm(vectors, axis=1))
            expected = [visible[n] for n in order[:5]]
            assert memory.search(query, 5, "alice", topics=topics) == expected
            assert memory.search(vector, 5, "alice", topics=topics) == expected
    assert memory.search("alice 3", 5, "alice", min_similarity=0.99) == [stored["alice"][3]]
    assert memory.search("alice 3", 5, "alice", topics=[]) == memory.search("alice 3", 0, "alice") == []
    assert len(memory.search("alice 3", 1000)) == 30
    assert memory.counts(["f@0", "absent"], "alice") == {"f@0": 14, "absent": 0}


def test_duplicates_are_stored_and_returned_once(memory):
    assert memory.add([build_demo("a"), build_demo("a")]) == [build_demo("a")]
    assert memory.add([build_demo("a"), build_demo("b")]) == [build_demo("b")]
    assert memory.add([build_demo("a", "find@2")]) == [build_demo("a", "find@2")]  # The schema changed.
    assert memory.add([build_demo("a")], "alice") == [build_demo("a")]
    assert get_queries(memory.search("a", 2, "alice")) == ["a", "b"]
    assert memory.counts(["find@1", "find@2", "find@3"], "alice") == {"find@1": 2, "find@2": 1, "find@3": 0}


def test_topic_defaults_to_first_call_name(sqlite_memory):
    assert [
        demo.topic for demo in sqlite_memory.add([build_demo("a", ""), Demo(query="2+2", answer="4")])
    ] == ["find", ""]
    assert get_queries(sqlite_memory.list(topics="find")) == ["a"]


def test_results_are_copies(sqlite_memory):
    sqlite_memory.add([build_demo("a")])
    sqlite_memory.search("a")[0].calls[0]["args"].clear()
    assert sqlite_memory.search("a") == [build_demo("a")]


def test_replica_sees_changes_on_next_search(open_replica):
    writer, reader = open_replica(), open_replica()

    def get_pinned_flags():
        found = reader.search("a", 9, "alice")
        assert found == reader.search("a", 9, "alice", topics=["find@1"])
        assert reader.counts(["find@1"], "alice") == {"find@1": len(found)}
        return {demo.query: demo.pinned for demo in found}

    assert get_pinned_flags() == {}
    writer.add([build_demo("a"), build_demo("b")], "alice")
    writer.add([build_demo("shared")])
    assert get_pinned_flags() == {"a": False, "b": False, "shared": False}
    writer.pin(build_demo("a").id, "alice")
    writer.delete(build_demo("b").id, "alice")
    writer.add([build_demo("c")], "alice")
    assert get_pinned_flags() == {"a": True, "c": False, "shared": False}
    writer.erase("alice")
    writer.add([build_demo("demo")], "alice")
    assert get_pinned_flags() == {"demo": False, "shared": False}


def test_namespaces_are_isolated(memory):
    memory.add([build_demo("shared")])
    memory.add([build_demo("private")], "alice")
    for target in (build_demo("shared"), build_demo("private")):
        assert not memory.pin(target.id, "bob")
        assert not memory.delete(target.id, "bob")
    assert memory.list("alice") == [build_demo("shared"), build_demo("private")]
    for other in ("bob", "Alice", "alice ", "alice\0", "ali%", "' OR 1=1 --", "\\x61lice", None):
        assert memory.list(other) == [build_demo("shared")]


def test_arbitrary_text_round_trips(open_replica):
    text = "a\0b \ud800 é 東京 \\u0041 %s :name ?"
    stored = Demo(query=text, calls=[{"name": text, "args": {text: [text, 2**70]}}], answer=text, topic=text)
    open_replica().add([stored], text)
    open_replica().record_failure([text])
    open_replica().ledger.begin(text * 1000, text)
    open_replica().ledger.finish(text * 1000, text)
    memory = open_replica()
    assert memory.search(text, 1, text, topics=[text]) == [stored]
    assert memory.counts([text], text) == {text: 1}
    assert memory.failures([text]) == {text}
    assert memory.ledger.begin(text * 1000, text) == text
    assert not memory.delete(text, text)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda memory: memory.add([build_demo("b")], ""), "None for the shared demos"),
        (lambda memory: memory.list("x" * 256), "at most 255 bytes"),
        (lambda memory: memory.add([build_demo("b"), build_demo("x" * 60_000)]), "Shorten it"),
        (lambda memory: memory.add([{"query": "b"}]), "list of Demo"),
        (lambda memory: memory.search("a", -1), "k must be"),
        (lambda memory: memory.search([1.0, 2.0]), "32 finite numbers"),
        (lambda memory: memory.search([float("nan")] * 32), "32 finite numbers"),
        (lambda memory: memory.erase(None), "needs a user"),
        (lambda memory: DemoMemory(max_demos=0), "1 or more"),
        (lambda memory: DemoMemory("demos.db"), "sqlite:///demos.db"),
        (lambda memory: DemoMemory("sqlite:///demos.db?timeout=soon"), "whole number"),
        (lambda memory: DemoMemory("mysql://me:secret@127.0.0.1/demos"), "postgresql://"),
        (lambda memory: DemoMemory("postgresql://me:secret/demos"), "postgresql://"),
        (lambda memory: DemoMemory("postgresql://me:top@secret@127.0.0.1/demos"), "%40"),
    ],
)
def test_invalid_arguments_raise_usage_error(sqlite_memory, operation, message):
    sqlite_memory.add([build_demo("a")])
    with pytest.raises(UsageError, match=message) as caught:
        operation(sqlite_memory)
    assert "secret" not in str(caught.value)
    assert sqlite_memory.list() == [build_demo("a")]


@pytest.mark.parametrize("source", ["user", "seed", "tried", "learned"])
def test_listed_sources_are_verified(source):
    assert build_demo("a", source=source).is_verified


@pytest.mark.parametrize("source", ["generated", "future_source"])
def test_other_sources_are_verified_only_if_pinned(source):
    assert not build_demo("a").model_copy(update={"source": source}).is_verified
    assert build_demo("a", pinned=True).model_copy(update={"source": source}).is_verified
