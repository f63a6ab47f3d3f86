"""Preparing demos for insertion. This precedes the transaction, so that no writer waits for an embedder."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from self_demos.core.errors import UsageError
from self_demos.memory.demo import Demo
from self_demos.memory.sql.names import has_fingerprint
from self_demos.memory.sql.records import encode_demo

if TYPE_CHECKING:
    from self_demos.memory.vectors import Embedder

type GetEmbedder = Callable[[], Embedder]
"""Returns a store's embedder, whose libraries are imported at the first call."""


def assign_topic(demo: Demo) -> Demo:
    """Return `demo`, with the name of its last step's first call as the topic if it has none."""
    if not isinstance(demo, Demo):
        raise UsageError(f"demos must be a list of Demo objects, but contains a {type(demo).__name__}.")
    if demo.topic or not demo.steps:
        return demo
    return demo.model_copy(update={"topic": demo.steps[-1].calls[0]["name"]})


def deduplicate_demos(demos: Iterable[Demo]) -> list[Demo]:
    """Return one demo, the last, for each topic and id. Each has its topic assigned."""
    return list({(demo.topic, demo.id): demo for demo in map(assign_topic, demos)}.values())


def is_shareable(demo: Demo) -> bool:
    # Anyone can guess a topic without a fingerprint, and a verified demo may hold more than its schema does.
    return has_fingerprint(demo.topic) and not demo.is_verified


def build_rows(demos: Sequence[Demo], get_embedder: GetEmbedder) -> list[dict[str, object]]:
    """Return the rows that `DemoWriter.insert_demos` takes, with their vectors."""
    if not (rows := [encode_demo(demo) for demo in demos]):
        return []
    embedder = get_embedder()
    vectors = embedder.embed_texts([demo.query for demo in demos])
    return [
        row | {"embedder": embedder.id, "vector": vector.tobytes()}
        for row, vector in zip(rows, vectors, strict=True)
    ]
