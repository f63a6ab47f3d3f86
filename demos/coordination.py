"""In-process state that generation branches and concurrent runs share. Entries expire, so it is bounded."""

import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from cachetools import TTLCache

from self_demos.core.concurrency import wait_for_future
from self_demos.core.errors import ModelError
from self_demos.core.hashing import compute_digest
from self_demos.demos.methods.base import Branch, Sample

MAX_ENTRIES, TTL_SECONDS = 10_000, 900


@dataclass
class StragglerTimeout:
    """Once half of a run's branches have finished, the rest get twice the time so far, or `min_seconds`."""

    branch_count: int
    min_seconds: float
    deadline: float = math.inf
    _start_time: float = field(default_factory=time.monotonic)
    _finished_count: int = 0

    def mark_finished(self) -> None:
        self._finished_count += 1
        if self._finished_count >= self.branch_count / 2 and self.deadline == math.inf:
            now = time.monotonic()
            self.deadline = now + max(self.min_seconds, 2 * (now - self._start_time))


class StragglerTimeouts:
    """Gives the branches of one fan-out the same timeout, which the state cannot carry."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timeouts: MutableMapping[str, StragglerTimeout] = TTLCache(MAX_ENTRIES, TTL_SECONDS)

    def get_timeout(self, fan_out_id: str, branch_count: int, min_seconds: float) -> StragglerTimeout:
        with self._lock:
            return self._timeouts.setdefault(fan_out_id, StragglerTimeout(branch_count, min_seconds))


class SingleFlight:
    """Lets concurrent runs share the generation of a branch, until its demos reach memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._futures: MutableMapping[Branch, Future[list[Sample]]] = TTLCache(MAX_ENTRIES, TTL_SECONDS)

    async def run_once(self, branch: Branch, generate: Callable[[], Awaitable[list[Sample]]]) -> list[Sample]:
        """Return the result of `generate`, or that of the run which already started this branch."""
        future: Future[list[Sample]] = Future()
        with self._lock:
            first_future = self._futures.setdefault(branch, future)
        if first_future is not future:
            return await wait_for_future(first_future)
        try:
            future.set_result(await generate())
        except BaseException:
            self.clear_topics([branch.topic])
            future.set_exception(ModelError("The run that was generating this demo failed."))
            raise
        return future.result()

    def clear_topics(self, topics: Iterable[str]) -> None:
        cleared = set(topics)
        with self._lock:
            for branch in [branch for branch in self._futures if branch.topic in cleared]:
                self._futures.pop(branch, None)


class ProvenanceRegistry:
    """Remembers what the writer produced, since a server's client can put anything in the state."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._digests: MutableMapping[str, None] = TTLCache(MAX_ENTRIES, TTL_SECONDS)

    def register(self, item: Mapping[str, object]) -> None:
        with self._lock:
            self._digests[compute_digest(item)] = None

    def __contains__(self, item: Mapping[str, object]) -> bool:
        with self._lock:
            return compute_digest(item) in self._digests
