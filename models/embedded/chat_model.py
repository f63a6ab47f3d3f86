"""A chat model that runs on the local CPU, for use without a provider."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from self_demos.core.errors import UsageError
from self_demos.models.embedded.prompt import build_reply_prefix, extract_content, parse_tool_calls

if TYPE_CHECKING:
    from self_demos.models.embedded.engine import Engine


class EmbeddedChatModel(BaseChatModel):
    """An open model from Hugging Face, quantized to 4 bits at first use and cached on disk.

    `temperature` (0 is greedy), `max_tokens` and `stop` can also be passed to each call.
    """

    model: str = "HuggingFaceTB/SmolLM3-3B"
    temperature: float = Field(default=0, ge=0)
    max_tokens: int = Field(default=1024, gt=0)

    def __init__(self, **fields: Any) -> None:
        if not find_spec("mistralrs"):
            raise UsageError(
                "There is no model to answer. Set OPENAI_API_KEY or OPENAI_BASE_URL to use a provider, or "
                "run `pip install 'self-demos[local]'` to use an open model on this CPU."
            )
        super().__init__(**fields)

    @property
    def _llm_type(self) -> str:
        return "embedded"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"model": self.model, "temperature": self.temperature, "max_tokens": self.max_tokens}

    def start(self) -> Engine:
        """Download, quantize and start the model if necessary, and return its engine.

        Every request calls this. A command calls it first, in its main thread, so that Ctrl-C can interrupt
        the download.

        Raises:
            UsageError: The model cannot be downloaded, or has no chat template.
            ModelError: Quantization failed.
        """
        from self_demos.models.embedded.engine import get_engine

        return get_engine(self.model)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | dict[str, Any] | bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(
            tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=tool_choice, **kwargs
        )

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        # Streamed, so that cancelling the task stops generation at the next token.
        return await agenerate_from_stream(self._astream(messages, stop, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        engine = self.start()
        tool_choice = kwargs.get("tool_choice")
        tools = [] if tool_choice == "none" else kwargs.get("tools") or []
        reply, streamed_length = build_reply_prefix(tool_choice, tools), 0
        events = engine.stream_completion(
            engine.template.render(messages, tools) + reply,
            temperature=self.temperature if kwargs.get("temperature") is None else kwargs["temperature"],
            max_tokens=kwargs.get("max_tokens") or self.max_tokens,
            stop=stop or None,
        )
        for event in events:
            reply += event.get("text", "")
            content = extract_content(reply, has_tools=bool(tools), is_finished="finish" in event)
            yield ChatGenerationChunk(message=AIMessageChunk(content=content[streamed_length:]))
            streamed_length = len(content)
        calls = parse_tool_calls(reply) if tools else []
        finish_reason = "tool_calls" if calls and event["finish"] == "stop" else event["finish"]
        last_chunk = AIMessageChunk(
            content="",
            tool_call_chunks=calls,
            usage_metadata={
                "input_tokens": event["input"],
                "output_tokens": event["output"],
                "total_tokens": event["input"] + event["output"],
            },
            response_metadata={"finish_reason": finish_reason, "model_name": self.model},
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last_chunk)
