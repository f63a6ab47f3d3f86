"""Queries, transactions and migration, with one interface for SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Dialect, Engine, PoolProxiedConnection, exc, inspect, text
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from self_demos.core.errors import StoreError
from self_demos.memory.sql.engine import build_engine, get_timeout, parse_url, prepare_sqlite_file
from self_demos.memory.sql.migrations import CURRENT_FORMAT, MIGRATIONS

BEGIN_STATEMENTS = {
    "sqlite": "BEGIN IMMEDIATE",
    # An advisory lock, because the tables may not exist yet. The timeout frees it from a suspended replica.
    # Both end with the transaction, as PgBouncer's transaction mode requires.
    "postgresql": "BEGIN ISOLATION LEVEL READ COMMITTED;"
    "SET LOCAL idle_in_transaction_session_timeout = '30s';"
    "SELECT pg_advisory_xact_lock(hashtext('self_demos'))",
}

type Rows = Sequence[Any]


class Transaction(NamedTuple):
    """An open write transaction."""

    execute: Callable[..., Rows]
    """Executes a statement, with its `:name` parameters as keyword arguments, and returns its rows."""
    revision: int
    """Greater than the revision of every transaction that committed earlier."""

    def delete_oldest(self, table: str, namespace: str, max_count: int) -> None:
        """Delete a namespace's rows of `self_demos_<table>`, beyond the `max_count` latest by revision."""
        delete = f"""DELETE FROM self_demos_{table} WHERE namespace = :namespace AND revision <= (
            SELECT revision FROM self_demos_{table} WHERE namespace = :namespace
            ORDER BY revision DESC LIMIT 1 OFFSET :max_count)"""
        self.execute(delete, namespace=namespace, max_count=max_count)


class Database:
    """A store's database, opened and migrated at first use. Every failure is raised as `StoreError`."""

    def __init__(self, url: str | None) -> None:
        self._url = parse_url(url or os.environ.get("SELF_DEMOS_MEMORY_URL"))
        self._timeout = get_timeout(self._url)
        self._engine: Engine | None = None
        self._write_lock = threading.RLock()

    def fetch_rows(self, statement: str, **parameters: object) -> Rows:
        """Execute one statement outside any transaction, and return its rows."""
        engine = self._get_engine()
        try:
            with engine.raw_connection() as connection:
                return _execute_statement(connection, engine.dialect, statement, **parameters)
        except (exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            raise self._build_error(error) from None

    @contextmanager
    def begin_transaction(self) -> Iterator[Transaction]:
        """Open a write transaction that commits when the block ends, or rolls back if it raises.

        Writers are serialized, so revisions increase in commit order, unlike a PostgreSQL sequence.
        Revisions follow the clock, so that a store restored from a backup repeats none.
        """
        advance_revision = """UPDATE self_demos_store
            SET revision = CASE WHEN revision < :now THEN :now ELSE revision + 1 END
            RETURNING format, revision"""
        engine = self._get_engine()
        try:
            # The pool rolls back a connection when it is returned.
            with self._acquire_write_lock(), engine.raw_connection() as connection:
                execute = partial(_execute_statement, connection, engine.dialect)
                execute(BEGIN_STATEMENTS[engine.name])
                [(stored_format, revision)] = execute(advance_revision, now=time.time_ns())
                self._check_format(stored_format)
                yield Transaction(execute, revision)
                connection.commit()
        except (exc.SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            raise self._build_error(error) from None

    def truncate_wal(self) -> None:
        """Empty SQLite's write-ahead log, which may contain deleted rows. Does nothing on PostgreSQL."""
        if self._get_engine().name == "sqlite":
            self.fetch_rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.dispose()

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        # Threads queue here, because SQLite's busy handler polls, which starves some of them.
        if not self._write_lock.acquire(timeout=self._timeout):
            raise self._build_error(TimeoutError(f"the write lock timed out after {self._timeout} s"))
        try:
            yield
        finally:
            self._write_lock.release()

    def _get_engine(self) -> Engine:
        if engine := self._engine:
            return engine
        with self._acquire_write_lock():
            try:
                self._engine = self._engine or self._open_engine()
            except (exc.SQLAlchemyError, OSError) as error:
                raise self._build_error(error) from None
            return self._engine

    def _open_engine(self) -> Engine:
        self._url = prepare_sqlite_file(self._url)
        engine = build_engine(self._url)
        try:
            with engine.connect() as connection:
                if self._read_format(connection) < CURRENT_FORMAT:
                    self._apply_migrations(connection)
        except BaseException:
            engine.dispose()
            raise
        return engine

    def _apply_migrations(self, connection: Connection) -> None:
        if connection.dialect.name == "sqlite":
            self._enable_wal(connection)
        connection.exec_driver_sql(BEGIN_STATEMENTS[connection.dialect.name])
        # Read again under the lock, because another process may have migrated the store meanwhile.
        for migration in MIGRATIONS[self._read_format(connection) :]:
            migration(connection)
        connection.exec_driver_sql(f"UPDATE self_demos_store SET format = {CURRENT_FORMAT}")
        connection.commit()

    def _enable_wal(self, connection: Connection) -> None:
        # When two processes change the journal mode at once, SQLite fails one without waiting.
        is_locked = retry_if_exception(lambda error: "locked" in str(error))
        retrying = Retrying(
            retry=is_locked, stop=stop_after_delay(self._timeout), wait=wait_random(0, 0.05), reraise=True
        )
        retrying(connection.exec_driver_sql, "PRAGMA journal_mode = WAL").close()

    def _read_format(self, connection: Connection) -> int:
        if not inspect(connection).has_table("self_demos_store"):
            return 0
        stored_format: int = connection.exec_driver_sql("SELECT format FROM self_demos_store").scalar_one()
        self._check_format(stored_format)
        return stored_format

    def _check_format(self, stored_format: int) -> None:
        if stored_format > CURRENT_FORMAT:
            raise StoreError(
                f"The demo store {self} has format {stored_format}, from a newer release. This release reads "
                f"up to format {CURRENT_FORMAT}, and has changed nothing. Upgrade self-demos."
            )

    def _build_error(self, error: Exception) -> StoreError:
        cause = getattr(error, "orig", None) or error
        is_corrupt = type(cause) is sqlite3.DatabaseError
        fix = (
            "Restore the file from a backup, or move it away to start an empty store."
            if is_corrupt
            else "Check that it is reachable and writable, and that its disk has free space."
        )
        # Only the driver's first line: the rest, and SQLAlchemy's wrapper, can contain user data.
        reason = str(cause).partition("\n")[0].rstrip(".")
        return StoreError(f"Cannot use the demo store {self}: {reason}. {fix}")

    def __str__(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)


def _execute_statement(
    connection: PoolProxiedConnection, dialect: Dialect, statement: str, **parameters: object
) -> Rows:
    # The driver's own cursor, because a SQLAlchemy result object costs more than a whole search.
    cursor = connection.cursor()
    cursor.execute(_compile_statement(statement, dialect), parameters)
    return cursor.fetchall() if cursor.description else []


@lru_cache(maxsize=128)
def _compile_statement(statement: str, dialect: Dialect) -> str:
    return str(text(statement).compile(dialect=dialect))
