"""Conversion between a `Demo` and its row in `self_demos_demos`."""

import json
from collections.abc import Callable
from typing import NamedTuple

from self_demos.core.errors import StoreError, UsageError
from self_demos.memory.demo import Demo, Source
from self_demos.memory.sql.database import Rows
from self_demos.memory.sql.names import encode_name

MAX_DEMO_BYTES = 100_000


class DemoRecord(NamedTuple):
    """A stored demo. `seq` and `revision` together identify one version of its row."""

    seq: int
    revision: int
    topic: str
    id: str
    source: Source
    pinned: bool
    body: str
    embedder: int
    vector: bytes

    @property
    def is_retirable(self) -> bool:
        """Whether bad ratings can hide the demo. Only a person removes one that a person approved."""
        return not self.pinned and self.source not in ("reviewed", "seed")

    def to_demo(self) -> Demo:
        """Return a new `Demo` on each call, so that a caller's mutation cannot reach the cache.

        Raises:
            StoreError: The stored body is corrupt.
        """
        try:
            return Demo(**json.loads(self.body), source=self.source, pinned=self.pinned)
        except TypeError, ValueError:
            raise StoreError(f"The stored demo {self.id} is corrupt. Delete it by that id.") from None


RECORD_COLUMNS = ", ".join(DemoRecord._fields)


def fetch_records(execute: Callable[..., Rows], namespace: str) -> list[DemoRecord]:
    """Return the records of an encoded namespace, oldest first. `execute` runs the query."""
    select = f"SELECT {RECORD_COLUMNS} FROM self_demos_demos WHERE namespace = :namespace ORDER BY seq"
    return [DemoRecord._make(row) for row in execute(select, namespace=namespace)]


def encode_demo(demo: Demo) -> dict[str, object]:
    """Return the column values that derive from `demo` alone.

    Raises:
        UsageError: The demo or its topic exceeds its size limit.
    """
    redundant_keys = {"calls"} if demo.is_sequence else set()
    body = json.dumps(demo.model_dump(exclude={"source", "pinned", *redundant_keys}), default=str)
    if len(body) > MAX_DEMO_BYTES:
        raise UsageError(
            f"The demo {demo.id} is {len(body):,} bytes as JSON. Shorten it to {MAX_DEMO_BYTES:,}."
        )
    return {
        "id": demo.id,
        "topic": encode_name(demo.topic, "topic"),
        "source": demo.source,
        "pinned": demo.pinned,
        "body": body,
    }
