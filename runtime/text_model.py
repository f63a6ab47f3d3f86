"""A model wrapper that keeps calls written as text out of the token stream."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, InvalidToolCall, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig

from self_demos.models.messages import remove_text, replace_tool_calls
from self_demos.tools.markup import is_markup_prefix

type CallParser = Callable[[str], list[ToolCall | InvalidToolCall]]

# The wrapper reports the request to the run's callbacks, so the wrapped model must not.
_NO_CALLBACKS = RunnableConfig(callbacks=[])


class TextCallingModel(BaseChatModel):
    """Streams an answer as it arrives, and buffers a reply for as long as it may be call markup."""

    model: BaseChatModel
    parse_calls: CallParser

    @property
    def _llm_type(self) -> str:
        return "text-calling"

    def _should_stream(self, **kwargs: Any) -> bool:
        return self.model._should_stream(**kwargs)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return self._build_result(self.model.invoke(messages, _NO_CALLBACKS, stop=stop, **kwargs))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return self._build_result(await self.model.ainvoke(messages, _NO_CALLBACKS, stop=stop, **kwargs))

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        buffer = _MarkupBuffer(self.parse_calls)
        for chunk in self.model.stream(messages, _NO_CALLBACKS, stop=stop, **kwargs):
            yield from buffer.push(chunk)
        yield from buffer.flush()

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        buffer = _MarkupBuffer(self.parse_calls)
        async for chunk in self.model.astream(messages, _NO_CALLBACKS, stop=stop, **kwargs):
            for released in buffer.push(chunk):
                yield released
        for released in buffer.flush():
            yield released

    def _build_result(self, reply: AIMessage) -> ChatResult:
        if not reply.tool_calls and (calls := self.parse_calls(reply.text)):
            reply = replace_tool_calls(remove_text(reply), calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class _MarkupBuffer:
    def __init__(self, parse_calls: CallParser) -> None:
        self._parse_calls = parse_calls
        self._chunks: list[AIMessageChunk] = []
        self._text = ""
        self._is_buffering = True

    def push(self, chunk: AIMessage) -> list[ChatGenerationChunk]:
        """Add a chunk, and return those that can be streamed now."""
        # A model that cannot stream yields one whole message.
        is_chunk = isinstance(chunk, AIMessageChunk)
        self._chunks.append(chunk if is_chunk else AIMessageChunk(**chunk.model_dump(exclude={"type"})))  # type: ignore[arg-type]
        if self._is_buffering:
            self._text += chunk.text
            self._is_buffering = is_markup_prefix(self._text)
        return [] if self._is_buffering else self._release()

    def flush(self) -> list[ChatGenerationChunk]:
        """Return the buffered chunks: as tool calls if they are markup, and otherwise as text."""
        if self._is_buffering and (calls := self._parse_calls(self._text)):
            call_chunks = [
                tool_call_chunk(name=call["name"], args=_encode_arguments(call), id=call["id"], index=index)
                for index, call in enumerate(calls)
            ]
            empty_chunks = (chunk.model_copy(update={"content": ""}) for chunk in self._chunks)
            self._chunks = [AIMessageChunk(content="", tool_call_chunks=call_chunks), *empty_chunks]
        return self._release()

    def _release(self) -> list[ChatGenerationChunk]:
        chunks, self._chunks = self._chunks, []
        return [ChatGenerationChunk(message=chunk.model_copy(update={"id": None})) for chunk in chunks]


def _encode_arguments(call: ToolCall | InvalidToolCall) -> str | None:
    return json.dumps(call["args"]) if isinstance(call["args"], dict) else call["args"]
