"""Each user's ratings, and the retirements that follow from them. Namespaces and ids are encoded."""

from collections.abc import Collection

from self_demos.memory.sql.database import Database, Transaction

MAX_ROWS = 10_000
"""Of one namespace, in each table of feedback."""

RATING_WINDOW = 10
BAD_RATINGS_PER_GOOD = 3
"""A demo is retired when its latest `RATING_WINDOW` ratings hold this many bad ones, and as many again for
each good one. One failure says little, because a turn can fail whatever it is shown."""

DELETE_RETIREMENT = "DELETE FROM self_demos_retired WHERE namespace = :namespace AND id = :id RETURNING id"


def replace_rating(
    transaction: Transaction, namespace: str, turn_id: str, demo_ids: Collection[str], score: int
) -> set[str]:
    """Make `score` the only rating of a turn, and return the ids that it or the previous rating concerns."""
    delete = """DELETE FROM self_demos_ratings WHERE namespace = :namespace AND turn_id = :turn_id
        RETURNING id"""
    insert = "INSERT INTO self_demos_ratings VALUES (:namespace, :turn_id, :id, :score, :revision)"
    previous_rows = transaction.execute(delete, namespace=namespace, turn_id=turn_id)
    for id in demo_ids:
        transaction.execute(
            insert, namespace=namespace, turn_id=turn_id, id=id, score=score, revision=transaction.revision
        )
    transaction.delete_oldest("ratings", namespace, MAX_ROWS)
    return {*demo_ids, *(id for (id,) in previous_rows)}


def update_retirement(transaction: Transaction, namespace: str, id: str) -> bool:
    """Retire or restore a demo according to its ratings, and return whether that changed its status."""
    select = """SELECT score FROM self_demos_ratings WHERE namespace = :namespace AND id = :id
        ORDER BY revision DESC LIMIT :window"""
    insert = """INSERT INTO self_demos_retired VALUES (:namespace, :id, :revision)
        ON CONFLICT DO NOTHING RETURNING id"""
    scores = [
        score for (score,) in transaction.execute(select, namespace=namespace, id=id, window=RATING_WINDOW)
    ]
    is_failing = scores.count(0) >= BAD_RATINGS_PER_GOOD * (scores.count(1) + 1)
    changed_rows = transaction.execute(
        insert if is_failing else DELETE_RETIREMENT, namespace=namespace, id=id, revision=transaction.revision
    )
    if changed_rows:
        transaction.delete_oldest("retired", namespace, MAX_ROWS)
    return bool(changed_rows)


def delete_retirement(transaction: Transaction, namespace: str, id: str) -> bool:
    """Delete a demo's retirement with the user's ratings of it, and return whether it was retired."""
    delete_ratings = "DELETE FROM self_demos_ratings WHERE namespace = :namespace AND id = :id"
    if deleted_rows := transaction.execute(DELETE_RETIREMENT, namespace=namespace, id=id):
        transaction.execute(delete_ratings, namespace=namespace, id=id)
    return bool(deleted_rows)


def fetch_retired_ids(database: Database, namespace: str) -> frozenset[str]:
    """Return the ids that a user's ratings have retired. `DemoRecord.is_retirable` exempts some demos."""
    select = "SELECT id FROM self_demos_retired WHERE namespace = :namespace"
    return frozenset(id for (id,) in database.fetch_rows(select, namespace=namespace))
