"""One request to a chat model, whatever its provider accepts.

A transient failure is retried by the provider's client, or here if that client has no retries. This layer
also repeats what no client does: a stream that was cut, and a request with an option that was rejected.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, cast, get_args

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs

from self_demos.core.concurrency import call_io
from self_demos.core.errors import SelfDemosError
from self_demos.models.adaptation import ToolSchema as ToolSchema
from self_demos.models.adaptation import adapt_messages, adapt_tools
from self_demos.models.failures import create_model_error, find_rejected_options, get_retry_delay
from self_demos.models.profiles import get_explicit_options, get_profile
from self_demos.models.recovery import recover_reply, restore_malformed_call

DEFAULT_MAX_RETRIES = 2


class _StreamMonitor(BaseCallbackHandler):
    """Records whether a reply has started to stream."""

    run_inline = True
    has_started = False

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        self.has_started = True

    def on_stream_event(self, event: Any, **kwargs: Any) -> None:
        self.has_started = True


class Sampler:
    """A chat model, and the request options that are not sent to it."""

    def __init__(self, model: BaseChatModel) -> None:
        self.model = model
        self._profile = profile = get_profile(model)
        explicit_options = get_explicit_options(model)
        is_allowed = {
            "temperature": profile.accepts_temperature and "temperature" not in explicit_options,
            "n": profile.accepts_n,
            "tool_choice": profile.accepts_tool_choice,
            "stream_usage": getattr(model, "stream_usage", False) is None,
        }
        self._omitted_options = {name for name in is_allowed if not is_allowed[name]}
        field = type(model).model_fields.get("temperature")
        # Gemini's client sends 0.7 unless the field is cleared.
        self._has_default_temperature = (
            "temperature" not in explicit_options
            and field is not None
            and field.default is not None
            and NoneType in get_args(field.annotation)
        )
        self._max_retries = (
            0 if profile.client_retries else explicit_options.get("max_retries", DEFAULT_MAX_RETRIES) or 0
        )

    async def sample(
        self,
        messages: Sequence[BaseMessage],
        config: RunnableConfig,
        *,
        temperature: float = 0,
        n: int = 1,
        tools: Sequence[ToolSchema] = (),
        tool_choice: str | dict[str, Any] | None = None,
        stream: bool = False,
        wrap_model: Callable[[BaseChatModel], BaseChatModel] = lambda model: model,
        **extra_options: Any,
    ) -> list[AIMessage]:
        """Send one request, and return from 1 to `n` replies, each with the usage of the whole request.

        If the provider rejects `temperature`, `n` or `tool_choice`, the request is sent again without it.

        Args:
            temperature: Applies only if the model has no temperature of its own, and accepts one.
            tool_choice: Passed to `bind_tools`. Every client understands `"any"` and a tool's name.
            stream: Let the reply stream, if the run has a streaming handler.
            wrap_model: Applied to the model once its options are set.

        Raises:
            ModelError: If the provider fails, or rejects the request.
        """
        messages, tools = adapt_messages(messages, self._profile), adapt_tools(tools, self._profile)
        would_stream = self._would_stream(config)
        stream = stream and would_stream
        options: dict[str, Any] = {
            "temperature": temperature,
            "n": n if n > 1 and not tools else None,
            "tool_choice": tool_choice if tools else None,
            "stream_usage": stream or None,
        }
        options = {k: v for k, v in options.items() if v is not None and k not in self._omitted_options}
        rejected_options: set[str] = set()
        retry_count = 0
        while True:
            monitor = _StreamMonitor()
            run_config = merge_configs(config, {"callbacks": [monitor]}) if stream else config
            model, arguments = self._configure_model(options, stream, would_stream)
            try:
                replies = await _send(
                    wrap_model(model), messages, run_config, tools, arguments | extra_options
                )
            except SelfDemosError:
                raise
            except Exception as error:
                delay = get_retry_delay(error, retry_count) if retry_count < self._max_retries else None
                if stream and (monitor.has_started or isinstance(error, IncompleteStreamError)):
                    stream = False
                elif names := find_rejected_options(error, options):
                    rejected_options |= names
                    options = {name: value for name, value in options.items() if name not in names}
                elif delay is not None:
                    retry_count += 1
                    await _sleep(delay)
                else:
                    # Not chained, since the provider's message may quote the API key.
                    raise create_model_error(error, self.model) from None
            else:
                self._omitted_options |= rejected_options  # Only now is it known that they were the cause.
                return replies

    def _would_stream(self, config: RunnableConfig) -> bool:
        callbacks = config.get("callbacks")
        manager = (
            callbacks if isinstance(callbacks, BaseCallbackManager) else BaseCallbackManager(callbacks or [])
        )
        return self.model._should_stream(async_api=True, run_manager=cast(Any, manager))

    def _configure_model(
        self, options: dict[str, Any], stream: bool, would_stream: bool
    ) -> tuple[BaseChatModel, dict[str, Any]]:
        """Return the model with those of `options` that are its fields, and the others as arguments."""
        # Every client reads these as fields, but not every client accepts them as arguments.
        field_names = {"temperature", "stream_usage"} & type(self.model).model_fields.keys()
        arguments = {name: value for name, value in options.items() if name not in field_names}
        fields = {k: v for k, v in options.items() if k in field_names and v != getattr(self.model, k)}
        if "temperature" not in options and self._has_default_temperature:
            fields["temperature"] = None
        if would_stream and not stream:
            fields["disable_streaming"] = True
        elif stream and self._profile.has_finish_signal and self.model.require_finish_signal is None:
            fields["require_finish_signal"] = True  # By default, only on the provider's own base URL.
        # A copy would not update the attributes of a stateful model, such as a fake, so it is avoided.
        return self.model.model_copy(update=fields) if fields else self.model, arguments


async def _send(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    config: RunnableConfig,
    tools: Sequence[ToolSchema],
    arguments: dict[str, Any],
) -> list[AIMessage]:
    try:
        if "n" in arguments:  # `invoke` would return only the first sample.
            arguments |= {key: config.get(key) for key in ("callbacks", "tags", "metadata")}
            result = await call_io(model.generate, model.agenerate, [list(messages)], **arguments)
            return [cast(AIMessage, cast(ChatGeneration, g).message) for g in result.generations[0]]
        choice = {"tool_choice": arguments.pop("tool_choice")} if "tool_choice" in arguments else {}
        bound = model.bind_tools(tools, **choice) if tools else model
        reply = await call_io(bound.invoke, bound.ainvoke, messages, config, **arguments)
    except Exception as error:
        if (recovered := recover_reply(error)) is None:
            raise
        return [recovered]
    return [restore_malformed_call(reply) if tools else reply]


async def _sleep(seconds: float) -> None:
    await call_io(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))
