"""Topics for which demo generation recently failed. Topics are in their encoded form."""

import time
from collections.abc import Iterable

from self_demos.memory.sql.database import Database, Transaction

FAILURE_TTL_SECONDS = 24 * 3600


def insert_failures(transaction: Transaction, topics: Iterable[str]) -> None:
    """Record a failure for each topic, and delete the expired records."""
    upsert = """INSERT INTO self_demos_failures VALUES (:topic, :now)
        ON CONFLICT (topic) DO UPDATE SET recorded = excluded.recorded"""
    now = time.time()
    transaction.execute(
        "DELETE FROM self_demos_failures WHERE recorded < :cutoff", cutoff=now - FAILURE_TTL_SECONDS
    )
    for topic in topics:
        transaction.execute(upsert, topic=topic, now=now)


def fetch_failed_topics(database: Database) -> set[str]:
    """Return the topics that have an unexpired failure record."""
    select = "SELECT topic FROM self_demos_failures WHERE recorded > :cutoff"
    return {topic for (topic,) in database.fetch_rows(select, cutoff=time.time() - FAILURE_TTL_SECONDS)}
