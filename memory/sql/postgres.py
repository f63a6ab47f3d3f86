"""A PostgreSQL connection with a client-side timeout on every reply."""

from functools import cached_property
from typing import Any

import psycopg


class TimeoutConnection(psycopg.Connection[Any]):
    """A connection that waits at most `connect_timeout` for each reply.

    Neither `statement_timeout` nor TCP keepalives detect a suspended server: the server itself enforces
    the first, and its kernel answers the second.
    """

    @cached_property
    def reply_timeout(self) -> float | None:
        return float(self.info.get_parameters().get("connect_timeout", 0)) or None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.reply_timeout)
        except psycopg.OperationalError:
            self.close()  # A reply may still be in flight, so the pool must not reuse the connection.
            raise
