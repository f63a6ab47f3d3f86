"""`DemoMemory.feedback`: uses, ratings and retirement."""

import subprocess
import sys
import time
from uuid import uuid4

import pytest

from self_demos.core.errors import UsageError
from self_demos.memory.feedback import DemoStats, TurnSummary
from self_demos.memory.sql import uses

from .builders import build_demo, dump_tables, get_queries, run_sql

DEMO = build_demo("a", source="generated")
OWN_DEMO = build_demo("my words", topic="find", source="rated")


def build_turn(demo=None):
    return TurnSummary(id=uuid4().hex, shown_demo_ids=[DEMO.id], demo=demo)


def rate_turns(memory, scores, namespace="alice"):
    """Rate one new turn for each score, and return the demos that the last rating retired."""
    return [memory.feedback.rate_turn(build_turn(), score, namespace) for score in scores][-1].retired


def get_visible(memory, namespace):
    found = memory.search("a", 1, namespace, topics=[DEMO.topic])
    listed = memory.list(namespace, topics=[DEMO.topic])
    assert memory.counts([DEMO.topic], namespace) == {DEMO.topic: len(listed)}
    assert found == listed[:1]
    return get_queries(listed)


@pytest.mark.parametrize("owner", [None, "alice", "carol"])
def test_failing_demo_is_retired_for_one_user_on_every_replica(open_replica, owner):
    writer, reader = open_replica(), open_replica()
    writer.add_generated([DEMO, build_demo("b", source="generated")], owner)
    assert (rate_turns(writer, [0, 0]), get_visible(reader, "alice")) == ([], ["a", "b"])
    assert rate_turns(writer, [0]) == reader.feedback.list_retired("alice") == [DEMO]
    assert [get_visible(reader, user) for user in ("alice", "bob")] == [["b"], ["a", "b"]]
    assert not writer.feedback.restore_demo(DEMO.id, "bob")
    assert writer.feedback.restore_demo(DEMO.id, "alice")
    assert (rate_turns(writer, [0]), get_visible(reader, "alice")) == ([], ["a", "b"])


@pytest.mark.parametrize(
    ("scores", "is_retired"),
    [([1] + [0] * 5, False), ([1] + [0] * 6, True), ([1, 0, 0] * 6, False), ([1] * 20 + [0] * 9, True)],
)
def test_recent_good_ratings_delay_retirement(sqlite_memory, scores, is_retired):
    sqlite_memory.add([DEMO])
    assert bool(rate_turns(sqlite_memory, scores)) == is_retired


@pytest.mark.parametrize("fields", [{"pinned": True}, {"source": "reviewed"}, {"source": "seed"}])
def test_approved_demo_is_counted_but_not_retired(sqlite_memory, fields):
    sqlite_memory.add([DEMO.model_copy(update=fields)])
    assert (rate_turns(sqlite_memory, [0] * 4), get_visible(sqlite_memory, "alice")) == ([], ["a"])
    assert sqlite_memory.feedback.get_stats("alice") == {DEMO.id: DemoStats(bad_count=4)}


def test_pinning_shows_a_retired_demo_again(sqlite_memory):
    sqlite_memory.add([DEMO])
    rate_turns(sqlite_memory, [0] * 3)
    sqlite_memory.pin(DEMO.id)
    assert (get_visible(sqlite_memory, "alice"), sqlite_memory.feedback.list_retired("alice")) == (["a"], [])


def test_rating_again_replaces_the_rating(memory):
    memory.add([DEMO])
    rate_turns(memory, [0, 0])
    turn = build_turn(OWN_DEMO)
    for _ in range(2):
        memory.feedback.rate_turn(turn, 0, "alice")
        assert (memory.list("alice"), memory.feedback.get_stats("alice")) == (
            [],
            {DEMO.id: DemoStats(0, 0, 3)},
        )
        assert [memory.feedback.rate_turn(turn, 1, "alice").stored for _ in range(2)] == [OWN_DEMO, None]
        assert memory.list("alice") == [DEMO, OWN_DEMO]
        assert memory.feedback.get_stats("alice")[DEMO.id] == DemoStats(0, 1, 2)


@pytest.mark.parametrize(
    ("score", "namespace", "message"),
    [(5, "alice", "score must be 1"), ("1", "alice", "not '1'"), (1, None, "one user"), (1, "", "namespace")],
)
def test_invalid_rating_is_rejected(sqlite_memory, score, namespace, message):
    with pytest.raises(UsageError, match=message):
        sqlite_memory.feedback.rate_turn(build_turn(OWN_DEMO), score, namespace)


def test_uses_are_buffered_until_close_and_private(open_replica):
    first, second = open_replica(), open_replica()
    for replica in (first, first, second):
        replica.feedback.count_uses([DEMO], "alice")
    assert second.feedback.get_stats("alice") == {DEMO.id: DemoStats(use_count=1)}
    first.close()
    assert second.feedback.get_stats("alice") == {DEMO.id: DemoStats(use_count=3)}
    assert second.feedback.get_stats("bob") == second.feedback.get_stats(None) == {}


def test_uses_are_flushed_periodically(open_replica, monkeypatch):
    monkeypatch.setattr(uses, "FLUSH_INTERVAL_SECONDS", 0.01)
    reader = open_replica()
    open_replica().feedback.count_uses([DEMO], "alice")
    while not (stats := reader.feedback.get_stats("alice")):
        time.sleep(0.01)
    assert stats == {DEMO.id: DemoStats(use_count=1)}


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_uses_are_flushed_at_exit(memory, url):
    code = f"""from self_demos.memory import Demo, DemoMemory
DemoMemory({url!r}).feedback.count_uses([Demo(query="a", answer="b")], "alice")"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert list(memory.feedback.get_stats("alice").values()) == [DemoStats(use_count=1)]


def test_failed_flush_is_logged(memory, url, caplog):
    memory.add([DEMO])
    memory.feedback.count_uses([DEMO], "alice")
    run_sql(url, "DROP TABLE self_demos_uses")
    memory.close()
    assert "were not saved" in caplog.text


def test_erase_removes_feedback_that_is_stored_or_buffered(open_replica, url):
    memory, other_replica = open_replica(), open_replica()
    memory.add([DEMO])
    rate_turns(memory, [0] * 3)
    memory.feedback.save_last_turn(build_turn(OWN_DEMO), "alice")
    assert other_replica.feedback.get_last_turn("alice").demo == OWN_DEMO
    assert get_visible(other_replica, "alice") == []
    for replica in (memory, other_replica):
        replica.feedback.count_uses([DEMO], "alice")
        replica.feedback.count_uses([DEMO], "bob")
    memory.erase("alice")
    assert other_replica.feedback.get_stats("bob") == {DEMO.id: DemoStats(use_count=2)}
    assert get_visible(other_replica, "alice") == ["a"]
    assert not any(text in dump_tables(url) for text in ("alice", OWN_DEMO.query))
