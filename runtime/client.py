"""Model requests within a turn's limits."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.constants import TAG_NOSTREAM

from self_demos.core.concurrency import DeadlineExceededError, run_with_timeout
from self_demos.core.markup import strip_reasoning
from self_demos.runtime.usage import UsageTracker

type SampleFunction = Callable[..., Awaitable[list[AIMessage]]]
"""Has the signature of `Sampler.sample`."""


@dataclass(frozen=True)
class ModelClient:
    """A model as one step uses it. Each request is checked against the limits, and recorded.

    Its methods raise `LimitError` when a limit is reached, and `ModelError` when the provider fails.
    """

    sample: SampleFunction
    usage: UsageTracker

    async def complete_prompt(self, prompt: str, *, temperature: float = 0, n: int = 1) -> list[str]:
        """Return from 1 to `n` completions of `prompt`, without their reasoning."""
        replies = await self.send_request([HumanMessage(prompt)], temperature=temperature, n=n)
        return [strip_reasoning(reply.text) for reply in replies]

    async def continue_examples(
        self, instruction: str, examples: Mapping[str, str], prompt: str, *, temperature: float = 0
    ) -> str:
        """Return the reply to `prompt`, after a turn for each prompt and reply in `examples`.

        Given the examples within one message, a small model often repeats the first.
        """
        turns = (
            message for text, reply in examples.items() for message in (HumanMessage(text), AIMessage(reply))
        )
        messages = [SystemMessage(instruction), *turns, HumanMessage(prompt)]
        [reply] = await self.send_request(messages, temperature=temperature)
        return strip_reasoning(reply.text).strip()

    async def send_request(
        self, messages: Sequence[BaseMessage], *, stream: bool = False, **options: Any
    ) -> list[AIMessage]:
        """Send one request with the options of `Sampler.sample`. It streams only if `stream` is set."""
        self.usage.check_limits()
        config = merge_configs(ensure_config(), {"tags": [] if stream else [TAG_NOSTREAM]})
        wave = self.usage.next_wave

        async def sample() -> list[AIMessage]:
            return await self.sample(messages, config, stream=stream, **options)

        try:
            replies = await run_with_timeout(sample(), self.usage.remaining_seconds)
        except DeadlineExceededError:
            raise self.usage.create_limit_error("max_seconds") from None
        self.usage.record_reply(replies[0], wave)
        return replies
