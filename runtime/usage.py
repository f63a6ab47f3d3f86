"""Accounting for a turn's requests, tokens and time."""

import time
from collections.abc import Sequence
from typing import TypedDict

from langchain_core.messages import AIMessage

from self_demos.core.errors import LimitError
from self_demos.runtime.settings import Settings


class Usage(TypedDict):
    """One model request. Requests with the same `wave` were in flight together."""

    step: str
    wave: int
    input_tokens: int
    cached_tokens: int
    """The part of `input_tokens` that the provider read from its prompt cache."""
    output_tokens: int


class UsageTracker:
    """Records the usage of one step, and enforces the turn's limits on it.

    Args:
        budget_share: The fraction of each limit that the turn may have used by the end of this step.
        previous_usage: The requests of the turn's earlier steps.
        previous_seconds: The time that those steps took.
    """

    def __init__(
        self,
        step: str,
        settings: Settings,
        budget_share: float,
        previous_usage: Sequence[Usage],
        previous_seconds: float,
    ) -> None:
        self.records: list[Usage] = []
        self._step, self._settings, self._budget_share = step, settings, budget_share
        self._previous_usage = previous_usage
        self._start_time = time.monotonic() - previous_seconds

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return self._settings.max_seconds * self._budget_share - self.elapsed_seconds

    @property
    def remaining_calls(self) -> int:
        return int(self._settings.max_model_calls * self._budget_share) - len(self._turn_usage)

    @property
    def next_wave(self) -> int:
        return 1 + max((usage["wave"] for usage in self._turn_usage), default=0)

    def record_reply(self, reply: AIMessage, wave: int) -> None:
        tokens = reply.usage_metadata or {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        self.records.append(
            Usage(
                step=self._step,
                wave=wave,
                input_tokens=tokens["input_tokens"],
                cached_tokens=tokens.get("input_token_details", {}).get("cache_read") or 0,
                output_tokens=tokens["output_tokens"],
            )
        )

    def check_limits(self) -> None:
        """Raise `LimitError` if no further request may start."""
        uncached_tokens = sum(
            usage["input_tokens"] - usage.get("cached_tokens", 0) + usage["output_tokens"]
            for usage in self._turn_usage
        )
        if self.remaining_calls <= 0:
            raise self.create_limit_error("max_model_calls")
        if uncached_tokens >= self._settings.max_tokens * self._budget_share:
            raise self.create_limit_error("max_tokens")
        if self.remaining_seconds <= 0:
            raise self.create_limit_error("max_seconds")

    def create_limit_error(self, setting: str) -> LimitError:
        return LimitError(f"The turn reached its limit ({setting}={getattr(self._settings, setting):g}).")

    @property
    def _turn_usage(self) -> list[Usage]:
        return [*self._previous_usage, *self.records]
