"""Measure the requests, tokens and latency of a method, counting cache hits as if they were sent."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextvars import Context
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, InstanceOf

from self_demos.core.concurrency import run_sync
from self_demos.core.errors import SelfDemosError
from self_demos.core.hashing import compute_digest
from self_demos.evaluation.response_cache import ResponseCache
from self_demos.models.sampling import Sampler
from self_demos.tools.calls import get_calls

METERED_TYPE = "metered"
MODEL_NAME_KEYS = ("model_name", "model", "model_id")
"""Where the providers' packages put the model's name in `response_metadata`."""


class RequestRecord(NamedTuple):
    prompt_digest: str
    """Equal for repeated samples of one prompt, which could share their input tokens."""
    input_tokens: int
    output_tokens: int
    seconds: float
    model_name: str
    """The model that answered, or "" if that is unknown."""


class Cost(NamedTuple):
    """The cost fields of an `Outcome`."""

    input_tokens: int
    output_tokens: int
    repeated_tokens: int
    ahead_tokens: int
    requests: int
    waves: int
    seconds: float


class MeteredModel(BaseChatModel):
    """A chat model for one method on one case, which uses the response cache and records each request.

    The temperature defaults to 0, so that peers are as deterministic as the graph.
    """

    model: str
    sampler: InstanceOf[Sampler]
    response_cache: InstanceOf[ResponseCache]
    requests: list[RequestRecord] = Field(default_factory=list)
    failures: list[str] = Field(default_factory=list)
    sample_counts: Counter[str] = Field(default_factory=Counter)

    @property
    def _llm_type(self) -> str:
        return METERED_TYPE

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **_: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        # An unset `tool_choice` is omitted, so that it does not change the cache key.
        options = {"tool_choice": tool_choice} if tool_choice else {}
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **options)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        options: dict[str, Any] = kwargs | {"temperature": float(kwargs.get("temperature", 0))}
        options.pop("stream", None)
        options |= {"stop": stop} if stop else {}
        # The `n` samples are fetched one at a time, so that they share cache entries with single requests.
        sample_count = options.pop("n", 1)
        digest = self._compute_prompt_digest(messages, options)
        try:
            fetched = [self._fetch_sample(digest, messages, options) for _ in range(sample_count)]
        except SelfDemosError as error:
            self.failures.append(str(error))
            raise
        samples, latencies = zip(*fetched, strict=True)
        usages = [sample["usage_metadata"] or {"input_tokens": 0, "output_tokens": 0} for sample in samples]
        input_tokens = usages[0]["input_tokens"]
        output_tokens = sum(usage["output_tokens"] for usage in usages)
        model_name = get_reported_name(samples[0]["response_metadata"]) or self.model
        self.requests.append(RequestRecord(digest, input_tokens, output_tokens, max(latencies), model_name))
        total_usage = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }
        replies = [AIMessage(**sample | {"usage_metadata": total_usage}) for sample in samples]
        return ChatResult(generations=[ChatGeneration(message=reply) for reply in replies])

    def _compute_prompt_digest(self, messages: list[BaseMessage], options: dict[str, Any]) -> str:
        # Message ids and call ids are excluded, because they differ between runs.
        contents = [
            (
                message.type,
                _remove_ids(message.content),
                get_calls(message) if isinstance(message, AIMessage) else [],
            )
            for message in messages
        ]
        wrapped_model = self.sampler.model
        base_url = getattr(wrapped_model, "openai_api_base", None)
        return compute_digest(
            base_url, self.model, dict(wrapped_model._identifying_params), contents, options
        )

    def _fetch_sample(
        self, digest: str, messages: list[BaseMessage], options: dict[str, Any]
    ) -> tuple[Any, float]:
        def send_request() -> dict[str, Any]:
            # In the caller's context, the run's callbacks would see this request a second time.
            [sample] = Context().run(run_sync, self.sampler.sample(messages, {}, **options))
            return sample.model_dump(exclude={"id"})

        # The nth sample of a prompt has its own key, so a run with N = 3 reuses three samples of N = 5.
        self.sample_counts[digest] += 1
        sample_number = self.sample_counts[digest] if options["temperature"] else 1
        return self.response_cache.get_or_fetch(f"{digest}/{sample_number}", send_request)


def get_reported_name(response_metadata: Mapping[str, Any]) -> str:
    """Return the name of the model that the provider says has answered, or "" if it names none."""
    return next((str(response_metadata[key]) for key in MODEL_NAME_KEYS if response_metadata.get(key)), "")


def _remove_ids(content: str | list[Any]) -> str | list[Any]:
    """Return `content` without the ids that some providers repeat in its blocks."""
    if isinstance(content, str):
        return content
    return [
        {key: value for key, value in block.items() if key not in ("id", "call_id")}
        if isinstance(block, dict)
        else block
        for block in content
    ]


def compute_cost(
    requests: Sequence[RequestRecord],
    ahead_requests: Sequence[RequestRecord],
    usage_records: Sequence[Mapping[str, Any]],
) -> Cost:
    """Sum the cost of one method on one case.

    Args:
        requests: The requests made for the query.
        ahead_requests: The requests made before the query arrived.
        usage_records: The graph's usage records, whose `wave` groups concurrent requests.
            If empty, `requests` count as sequential.
    """
    # A usage record has no request id, so it is joined to its request by the token counts.
    latency_by_tokens = {
        (request.input_tokens, request.output_tokens): request.seconds for request in requests
    }
    latencies_by_wave: dict[Any, list[float]] = defaultdict(list)
    for index, record in enumerate(usage_records or [request._asdict() for request in requests]):
        latency = latency_by_tokens.get((record["input_tokens"], record["output_tokens"]), 0)
        latencies_by_wave[record.get("wave", index)].append(latency)
    input_tokens = sum(request.input_tokens for request in requests)
    distinct_input_tokens = sum(
        {request.prompt_digest: request.input_tokens for request in requests}.values()
    )
    return Cost(
        input_tokens=input_tokens,
        output_tokens=sum(request.output_tokens for request in requests),
        repeated_tokens=input_tokens - distinct_input_tokens,
        ahead_tokens=sum(request.input_tokens + request.output_tokens for request in ahead_requests),
        requests=len(requests),
        waves=len(latencies_by_wave),
        seconds=round(sum(map(max, latencies_by_wave.values())), 1),
    )
