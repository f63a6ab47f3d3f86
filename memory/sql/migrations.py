"""Numbered schema migrations. A released migration never changes: append a new one."""

from collections.abc import Callable

from sqlalchemy import Connection


def migrate_to_format_1(connection: Connection) -> None:
    serial, blob = {
        "sqlite": ("INTEGER PRIMARY KEY", "BLOB"),
        "postgresql": ("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "BYTEA"),
    }[connection.dialect.name]
    script = f"""
        CREATE TABLE self_demos_store (format INTEGER NOT NULL, revision BIGINT NOT NULL);
        INSERT INTO self_demos_store VALUES (1, 0);

        CREATE TABLE self_demos_namespaces (
            namespace TEXT PRIMARY KEY, revision BIGINT NOT NULL, size INTEGER NOT NULL);

        CREATE TABLE self_demos_embedders (id BIGINT PRIMARY KEY, name TEXT NOT NULL, probe {blob} NOT NULL);

        CREATE TABLE self_demos_demos (
            seq {serial}, namespace TEXT NOT NULL, topic TEXT NOT NULL, id TEXT NOT NULL,
            revision BIGINT NOT NULL, source TEXT NOT NULL, pinned BOOLEAN NOT NULL,
            embedder BIGINT NOT NULL, body TEXT NOT NULL, vector {blob} NOT NULL,
            UNIQUE (namespace, topic, id));
        CREATE INDEX self_demos_demos_by_age ON self_demos_demos (namespace, pinned, seq);

        CREATE TABLE self_demos_deleted (
            namespace TEXT NOT NULL, id TEXT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (namespace, id));

        CREATE TABLE self_demos_failures (topic TEXT PRIMARY KEY, recorded DOUBLE PRECISION NOT NULL);

        CREATE TABLE self_demos_calls (
            id TEXT PRIMARY KEY, namespace TEXT NOT NULL, recorded DOUBLE PRECISION NOT NULL, result TEXT);
        CREATE INDEX self_demos_calls_by_age ON self_demos_calls (recorded)
    """
    for statement in script.split(";"):
        connection.exec_driver_sql(statement)


def migrate_to_format_2(connection: Connection) -> None:
    """A body may now hold `steps` and `date`, and a source may be "explored".

    Every row of format 1 is valid as it is. The new version number makes an older release refuse the
    store, instead of reporting such demos as corrupt.
    """


def migrate_to_format_3(connection: Connection) -> None:
    """Add a cache of the vectors of tool descriptions, and feedback. A body may now hold a `note`."""
    blob = {"sqlite": "BLOB", "postgresql": "BYTEA"}[connection.dialect.name]
    script = f"""
        CREATE TABLE self_demos_vectors (
            embedder BIGINT NOT NULL, digest TEXT NOT NULL, recorded DOUBLE PRECISION NOT NULL,
            vector {blob} NOT NULL, PRIMARY KEY (embedder, digest));

        CREATE TABLE self_demos_uses (
            namespace TEXT NOT NULL, id TEXT NOT NULL, use_count BIGINT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (namespace, id));
        CREATE INDEX self_demos_uses_by_age ON self_demos_uses (namespace, revision);

        CREATE TABLE self_demos_ratings (
            namespace TEXT NOT NULL, turn_id TEXT NOT NULL, id TEXT NOT NULL, score INTEGER NOT NULL,
            revision BIGINT NOT NULL, PRIMARY KEY (namespace, turn_id, id));
        CREATE INDEX self_demos_ratings_by_demo ON self_demos_ratings (namespace, id, revision);
        CREATE INDEX self_demos_ratings_by_age ON self_demos_ratings (namespace, revision);

        CREATE TABLE self_demos_retired (
            namespace TEXT NOT NULL, id TEXT NOT NULL, revision BIGINT NOT NULL,
            PRIMARY KEY (namespace, id));

        CREATE TABLE self_demos_last_turns (namespace TEXT PRIMARY KEY, body TEXT NOT NULL);

        CREATE TABLE self_demos_erasures (bucket INTEGER PRIMARY KEY, recorded DOUBLE PRECISION NOT NULL)
    """
    for statement in script.split(";"):
        connection.exec_driver_sql(statement)


MIGRATIONS: list[Callable[[Connection], None]] = [
    migrate_to_format_1,
    migrate_to_format_2,
    migrate_to_format_3,
]
CURRENT_FORMAT = len(MIGRATIONS)
