"""Database URLs, and the SQLAlchemy engine for each backend."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, QueuePool, create_engine, event, exc, make_url

from self_demos.core.errors import StoreError, UsageError
from self_demos.core.paths import get_home_directory

TIMEOUT_OPTIONS = {"sqlite": ("timeout", 15), "postgresql": ("connect_timeout", 5)}
"""For each backend, the URL option that sets its timeout, and the default in seconds."""

POOL_SIZE = 8


def parse_url(address: str | None) -> URL:
    """Validate a database URL, and add its timeout option if that is absent.

    Args:
        address: A SQLite or PostgreSQL URL, or `None` for the default SQLite file.

    Raises:
        UsageError: `address` is invalid. The message never quotes it, because it may contain a password.
    """
    try:
        normalized_address = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql+psycopg://", address or "")
        url = make_url(normalized_address or "sqlite://")
        option, default_timeout = TIMEOUT_OPTIONS[url.get_backend_name()]
    except exc.ArgumentError, KeyError, ValueError:
        raise UsageError(
            "The memory URL must look like sqlite:///demos.db or postgresql://user:password@host/database."
        ) from None
    timeout = str(url.query.get(option, default_timeout))
    if not re.fullmatch(r"[1-9]\d*", timeout):
        raise UsageError(f"In the memory URL, {option} must be a whole number of seconds, 1 or more.")
    url = url.update_query_dict({option: timeout})
    if not address:
        return url
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite", database=url.database or ":memory:")
    if address.count("@") > 1:  # The end of the password would be parsed as the host, and shown in errors.
        raise UsageError("The memory URL has more than one @. In a user name or password, write it as %40.")
    return url


def get_timeout(url: URL) -> int:
    """Return the timeout, in seconds, of a URL from `parse_url`."""
    option, _ = TIMEOUT_OPTIONS[url.get_backend_name()]
    return int(str(url.query[option]))


def prepare_sqlite_file(url: URL) -> URL:
    """Create the file of a SQLite URL with owner-only permissions, and return the URL with its path.

    Any other URL is returned unchanged.
    """
    if url.get_backend_name() != "sqlite" or url.database == ":memory:":
        return url
    path = Path(url.database or get_home_directory() / "demos.db").expanduser()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives its write-ahead log the same mode.
    return url.set(database=str(path))


def build_engine(url: URL) -> Engine:
    """Return an autocommit engine with a bounded connection pool.

    Raises:
        StoreError: `url` is a PostgreSQL URL, and the driver is not installed.
    """
    options: dict[str, Any] = {
        "isolation_level": "AUTOCOMMIT",  # A read is then one round trip. Writes send BEGIN explicitly.
        "poolclass": QueuePool,
        "pool_size": 1 if url.database == ":memory:" else POOL_SIZE,
        "max_overflow": 0,
        "pool_timeout": get_timeout(url),
    }
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, paramstyle="named", connect_args={"check_same_thread": False}, **options)
        pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
        return engine
    try:
        from self_demos.memory.sql.postgres import TimeoutConnection
    except ImportError:
        raise StoreError("PostgreSQL needs its driver: pip install 'self-demos[postgres]'") from None
    # Prepared statements are session state, which PgBouncer's transaction mode does not preserve.
    engine = create_engine(url, pool_pre_ping=True, connect_args={"prepare_threshold": None}, **options)
    event.listen(engine, "do_connect", lambda _, __, args, kwargs: TimeoutConnection.connect(*args, **kwargs))
    return engine
