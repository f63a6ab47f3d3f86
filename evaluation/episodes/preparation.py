"""Work that the cases of a run share, such as exploring a toolset."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from self_demos.evaluation.metering import MeteredModel, RequestRecord


class Preparation(NamedTuple):
    value: Any
    error: Exception | None
    requests: list[RequestRecord]
    failures: list[str]


class PreparationCache:
    """Runs each preparation once, and charges its requests to every case that uses it.

    Charging only the first case would make outcomes depend on thread scheduling, and on where a run resumed.
    """

    def __init__(self) -> None:
        self._preparations: dict[Hashable, Preparation] = {}
        self._key_locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def get_or_prepare(self, key: Hashable, prepare: Callable[[], Any], ahead: MeteredModel) -> Any:
        """Return the result of `prepare`, which sends its requests to `ahead`, or raise its exception."""
        with self._key_locks[key]:
            if preparation := self._preparations.get(key):
                ahead.requests.extend(preparation.requests)
                ahead.failures.extend(preparation.failures)
            else:
                preparation = self._preparations[key] = _run_preparation(prepare, ahead)
        if preparation.error:
            raise preparation.error
        return preparation.value


def _run_preparation(prepare: Callable[[], Any], ahead: MeteredModel) -> Preparation:
    request_count, failure_count = len(ahead.requests), len(ahead.failures)
    value, error = None, None
    try:
        value = prepare()
    except Exception as raised:
        error = raised
    return Preparation(value, error, ahead.requests[request_count:], ahead.failures[failure_count:])
