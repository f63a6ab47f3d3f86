"""What each user's runs say about the demos: uses, ratings and retirements."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo
from self_demos.memory.insertion import GetEmbedder, assign_topic, build_rows
from self_demos.memory.sql.database import Database
from self_demos.memory.sql.names import GENERATED_NAMESPACE, SHARED_NAMESPACE, encode_namespace, escape_text
from self_demos.memory.sql.ratings import delete_retirement, replace_rating, update_retirement
from self_demos.memory.sql.records import RECORD_COLUMNS, DemoRecord
from self_demos.memory.sql.uses import UseCounter
from self_demos.memory.sql.writer import DemoWriter


class TurnSummary(BaseModel):
    """All that is needed to rate a turn."""

    id: str
    shown_demo_ids: list[str]
    demo: Demo | None
    """The turn itself as a demo, or None if it holds nothing to imitate."""


class Feedback(NamedTuple):
    """The effect of a rating."""

    stored: Demo | None
    """The demo that a good rating added. None if it was stored already, or the turn holds none."""
    retired: list[Demo]
    """The demos that a bad rating retired."""


@dataclass
class DemoStats:
    """How many of one user's turns showed a demo, and how that user rated them."""

    use_count: int = 0
    good_count: int = 0
    bad_count: int = 0


class FeedbackLog:
    """`DemoMemory.feedback`. Each method reads and changes only the feedback of the given namespace."""

    def __init__(self, database: Database, get_embedder: GetEmbedder, max_demos: int) -> None:
        self._database, self._get_embedder, self._max_demos = database, get_embedder, max_demos
        self._use_counter = UseCounter(database)

    def count_uses(self, demos: Iterable[Demo], namespace: str | None) -> None:
        """Count one use of each demo. The counts are buffered, so this never waits for the database."""
        if ids := {demo.id for demo in demos}:
            self._use_counter.count_uses(encode_namespace(namespace), ids)

    def flush(self) -> None:
        """Write the buffered counts now. That also happens every 10 seconds, on `close` and at exit."""
        self._use_counter.flush()

    def rate_turn(self, turn: TurnSummary, score: int, namespace: str) -> Feedback:
        """Rate the demos that a turn showed, and store or remove its own demo, in one transaction.

        The rating replaces any earlier rating of the turn.

        Raises:
            UsageError: `score` is not 0 or 1, or `namespace` is None.
        """
        if score not in (0, 1):
            raise UsageError(f"score must be 1 for a good turn or 0 for a bad one, not {score!r}.")
        user = _encode_user(namespace)
        kept_demos = [assign_topic(turn.demo)] if turn.demo and score else []
        rows = build_rows(kept_demos, self._get_embedder)
        demo_ids = {*map(escape_text, turn.shown_demo_ids), *(demo.id for demo in kept_demos)}
        with self._database.begin_transaction() as transaction:
            writer = DemoWriter(transaction, self._max_demos)
            is_stored = bool(writer.insert_demos(user, rows))
            if turn.demo and not score:
                writer.remove_turn_demo(user, turn.demo.id)
            rated_ids = replace_rating(transaction, user, escape_text(turn.id), demo_ids, int(score))
            if changed_ids := {id for id in rated_ids if update_retirement(transaction, user, id)}:
                writer.invalidate_indexes(user)
        retired = self.list_retired(namespace) if changed_ids else []
        return Feedback(kept_demos[0] if is_stored else None, [d for d in retired if d.id in changed_ids])

    def list_retired(self, namespace: str) -> list[Demo]:
        """Return the stored demos that are retired for this user, oldest first."""
        select = f"""SELECT {RECORD_COLUMNS} FROM self_demos_demos
            WHERE namespace IN (:generated, :shared, :own)
            AND id IN (SELECT id FROM self_demos_retired WHERE namespace = :own) ORDER BY seq"""
        rows = self._database.fetch_rows(
            select, generated=GENERATED_NAMESPACE, shared=SHARED_NAMESPACE, own=_encode_user(namespace)
        )
        records = [DemoRecord._make(row) for row in rows]
        exempt_ids = {record.id for record in records if not record.is_retirable}
        return list({r.id: r.to_demo() for r in records if r.id not in exempt_ids}.values())

    def restore_demo(self, id: str, namespace: str) -> bool:
        """Undo a retirement, and delete the ratings that caused it. Return `False` if there is none."""
        user = _encode_user(namespace)
        with self._database.begin_transaction() as transaction:
            if is_restored := delete_retirement(transaction, user, escape_text(id)):
                DemoWriter(transaction, self._max_demos).invalidate_indexes(user)
        return is_restored

    def get_stats(self, namespace: str | None) -> dict[str, DemoStats]:
        """Map the id of each demo that this user was shown or rated to its counts.

        With `None`, the counts are those of the runs that had no namespace.
        """
        select_uses = "SELECT id, use_count FROM self_demos_uses WHERE namespace = :namespace"
        select_ratings = """SELECT id, sum(score), sum(1 - score) FROM self_demos_ratings
            WHERE namespace = :namespace GROUP BY id"""
        self.flush()
        encoded_namespace = encode_namespace(namespace)
        stats: defaultdict[str, DemoStats] = defaultdict(DemoStats)
        for id, good_count, bad_count in self._database.fetch_rows(
            select_ratings, namespace=encoded_namespace
        ):
            stats[id] = DemoStats(good_count=good_count, bad_count=bad_count)
        for id, use_count in self._database.fetch_rows(select_uses, namespace=encoded_namespace):
            stats[id].use_count = use_count
        return dict(stats)

    def save_last_turn(self, turn: TurnSummary | None, namespace: str) -> None:
        """Keep `turn` in place of this user's previous one, for another process to rate. None clears it."""
        upsert = """INSERT INTO self_demos_last_turns VALUES (:namespace, :body)
            ON CONFLICT (namespace) DO UPDATE SET body = excluded.body"""
        # pydantic's encoder rejects a lone surrogate.
        body = json.dumps(turn and turn.model_dump(), default=str)
        with self._database.begin_transaction() as transaction:
            transaction.execute(upsert, namespace=_encode_user(namespace), body=body)

    def get_last_turn(self, namespace: str) -> TurnSummary | None:
        """Return the turn that `save_last_turn` kept, if any."""
        select = "SELECT body FROM self_demos_last_turns WHERE namespace = :namespace"
        rows = self._database.fetch_rows(select, namespace=_encode_user(namespace))
        fields = rows and json.loads(rows[0][0])
        return TurnSummary(**fields) if fields else None


def _encode_user(namespace: str) -> str:
    if namespace is None:
        raise UsageError("A rating belongs to one user, so namespace cannot be None. Pass the user's name.")
    return encode_namespace(namespace)
