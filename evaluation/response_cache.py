"""A persistent cache of model responses."""

import json
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from self_demos.core.errors import LimitError, StoreError


class ResponseCache:
    """Responses in a SQLite file, which threads and processes may share."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_stopped = False
        self._key_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT, seconds REAL)")

    def get_or_fetch(self, key: str, send_request: Callable[[], Any]) -> tuple[Any, float]:
        """Return the response for `key` and its original latency in seconds.

        A miss calls `send_request`. Concurrent callers with the same `key` wait for that one request.

        Raises:
            LimitError: A miss occurred after `stop_fetching`.
            StoreError: The file is not a usable cache.
        """
        with self._key_locks[key]:
            # The row is read back after the insert, because another process may have stored its own first.
            while not (row := self._execute("SELECT reply, seconds FROM replies WHERE key = ?", key)):
                if self._is_stopped:
                    raise LimitError("The evaluation was stopped.")
                start_time = time.perf_counter()
                response = json.dumps(send_request(), default=str)
                latency = time.perf_counter() - start_time
                self._execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", key, response, latency)
        return json.loads(row[0]), row[1]

    def stop_fetching(self) -> None:
        """Send no new requests. Responses to the requests in flight are still stored."""
        self._is_stopped = True

    def _execute(self, statement: str, *parameters: object) -> Any:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as connection, connection:
                return connection.execute(statement, parameters).fetchone()
        except sqlite3.Error as error:
            raise StoreError(
                f"Cannot use {self._path} as the response cache: {error}. Pass another file with --cache."
            ) from error
