"""The threads of a LangGraph checkpointer, as the records of a log."""

from collections.abc import Iterator
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from self_demos.memory.traces.records import Record


def read_threads(checkpointer: BaseCheckpointSaver[Any]) -> Iterator[Record]:
    """Yield the latest state of each thread, with the checkpoint's metadata and the `thread_id`."""
    # Listing may hold the checkpointer's lock, so it ends before the first thread is fetched.
    thread_ids = dict.fromkeys(item.config["configurable"]["thread_id"] for item in checkpointer.list(None))
    for thread_id in thread_ids:
        if latest := checkpointer.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}):
            data = {
                "messages": latest.checkpoint["channel_values"].get("messages"),
                "metadata": {**latest.metadata, "thread_id": thread_id},
                "timestamp": latest.checkpoint["ts"],
            }
            yield Record(f"thread {thread_id}", data)
