"""Failures that a run survives."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from langgraph.errors import GraphBubbleUp

from self_demos.core.concurrency import DeadlineExceededError
from self_demos.core.errors import SelfDemosError, UsageError

logger = logging.getLogger("self_demos")


class Notes:
    """Collects one step's entries for the state's `notes`, and logs each."""

    def __init__(self, step: str) -> None:
        self.entries: list[str] = []
        self._step = step

    def add(self, text: str, *, with_traceback: bool = False) -> None:
        logger.warning("%s: %s", self._step, text, exc_info=with_traceback)
        self.entries.append(text)

    @contextmanager
    def suppress_errors(self, action: str) -> Iterator[None]:
        """Turn an exception into a note, since work on demos must not fail the answer.

        An exception that the library did not raise is logged with its traceback. `UsageError` propagates.
        """
        try:
            yield
        except GraphBubbleUp, UsageError:
            raise
        except (SelfDemosError, DeadlineExceededError) as error:
            self.add(f"Could not {action}: {error}")
        except Exception as error:
            self.add(f"Could not {action}: {type(error).__name__}: {error}", with_traceback=True)
