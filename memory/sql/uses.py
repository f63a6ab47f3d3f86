"""How often each demo was shown to each user. Namespaces and ids are in their encoded form."""

import atexit
import logging
import threading
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from self_demos.core.errors import StoreError
from self_demos.memory.sql.database import Database, Transaction
from self_demos.memory.sql.ratings import MAX_ROWS

FLUSH_INTERVAL_SECONDS = 10
ERASURE_BUCKET_COUNT = 256
"""Few enough that a bucket does not identify the user who was erased."""

logger = logging.getLogger(__name__)


@dataclass
class _Batch:
    counts: Counter[str] = field(default_factory=Counter)
    start_time: float = field(default_factory=lambda: time.time())


class UseCounter:
    """Counts in RAM, so that a query never waits for a write. A timer, or else the exit, flushes them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._buffer_lock, self._flush_lock = threading.Lock(), threading.Lock()
        self._batches: defaultdict[str, _Batch] = defaultdict(_Batch)
        self._timer: threading.Timer | None = None

    def count_uses(self, namespace: str, ids: Iterable[str]) -> None:
        with self._buffer_lock:
            self._batches[namespace].counts.update(ids)
            if self._timer is None:
                self._timer = threading.Timer(FLUSH_INTERVAL_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()
                atexit.register(self.flush)

    def flush(self) -> None:
        """Write the buffered counts. If the store fails they are dropped, so the buffer cannot grow."""
        with self._flush_lock:  # `close` and the exit must wait for a write that the timer has begun.
            with self._buffer_lock:
                if self._timer is None:
                    return
                self._timer.cancel()
                batches, self._batches, self._timer = self._batches, defaultdict(_Batch), None
            try:
                with self._database.begin_transaction() as transaction:
                    for namespace, batch in batches.items():
                        _write_batch(transaction, namespace, batch)
            except StoreError as error:
                logger.warning("The latest counts of the demos' uses were not saved. %s", error)
            with self._buffer_lock:
                if self._timer is None:
                    atexit.unregister(self.flush)


def record_erasure(transaction: Transaction, namespace: str) -> None:
    """Make every replica drop the counts that it has buffered for `namespace`, which would store it again."""
    upsert = """INSERT INTO self_demos_erasures VALUES (:bucket, :now)
        ON CONFLICT (bucket) DO UPDATE SET recorded = excluded.recorded"""
    transaction.execute(upsert, bucket=_compute_bucket(namespace), now=time.time())


def _write_batch(transaction: Transaction, namespace: str, batch: _Batch) -> None:
    select_erasure = "SELECT 1 FROM self_demos_erasures WHERE bucket = :bucket AND recorded >= :start_time"
    upsert = """INSERT INTO self_demos_uses AS old VALUES (:namespace, :id, :count, :revision)
        ON CONFLICT (namespace, id) DO UPDATE SET use_count = old.use_count + :count, revision = :revision"""
    if transaction.execute(select_erasure, bucket=_compute_bucket(namespace), start_time=batch.start_time):
        return
    for id, count in batch.counts.items():
        transaction.execute(upsert, namespace=namespace, id=id, count=count, revision=transaction.revision)
    transaction.delete_oldest("uses", namespace, MAX_ROWS)


def _compute_bucket(namespace: str) -> int:
    return zlib.crc32(namespace.encode()) % ERASURE_BUCKET_COUNT
