"""Resolving an argument and the environment to a chat model."""

import math
import os
from contextlib import suppress
from typing import Any, cast

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from self_demos.core.errors import UsageError
from self_demos.models.embedded.chat_model import EmbeddedChatModel
from self_demos.models.profiles import build_timeout_options
from self_demos.models.profiles import get_model_name as get_model_name

DEFAULT_OPENAI_MODEL = "gpt-5.4-mini"
DEFAULT_TIMEOUT_SECONDS = 180


def choose_model(model: BaseChatModel | str | None = None) -> BaseChatModel:
    """Return `model`, else `SELF_DEMOS_MODEL`, else OpenAI's default if configured, else the embedded model.

    A model that is created from its name has the timeout in `SELF_DEMOS_TIMEOUT`, or 180 seconds.

    Raises:
        UsageError: If the name or the timeout is invalid, or the provider's package or key is missing.
    """
    if isinstance(model, BaseChatModel):
        return model
    if not isinstance(model, str | None):
        raise UsageError(
            f'Pass a chat model with no tools bound, or "provider:name", not a {type(model).__name__}.'
        )
    api_key, base_url = os.environ.get("OPENAI_API_KEY"), os.environ.get("OPENAI_BASE_URL")
    default_name = DEFAULT_OPENAI_MODEL if api_key or base_url else "local:"
    name = model or os.environ.get("SELF_DEMOS_MODEL") or default_name
    provider, _, model_id = name.partition(":")
    if provider == "local":
        return EmbeddedChatModel(model=model_id) if model_id else EmbeddedChatModel()
    timeout = _read_timeout()
    try:
        if provider != "openai" and not base_url:
            return _create_with_timeout(name, timeout)
        if provider != "openai" and model_id and (other := _create_for_provider(provider, model_id, timeout)):
            return other
        # A server such as vLLM or Ollama needs no key, but the client requires one.
        options: dict[str, Any] = {"api_key": "none"} if base_url and not api_key else {}
        options |= {"model_provider": "openai", "timeout": timeout}
        return cast(BaseChatModel, init_chat_model(name.removeprefix("openai:"), **options))
    except Exception as error:  # Each provider's package has its own class for a missing key.
        detail = str(error).partition("\n")[0]
        raise UsageError(
            f'Cannot use the model {name!r}. Name it as "provider:name", such as '
            f'"openai:{DEFAULT_OPENAI_MODEL}", with that provider\'s package and key. {detail}'
        ) from error


def _create_with_timeout(name: str, timeout: float, provider: str | None = None) -> BaseChatModel:
    # The name of the argument depends on the class, which LangChain reveals only by instantiating it.
    model = init_chat_model(name, model_provider=provider)
    options = build_timeout_options(model, timeout)
    return init_chat_model(name, model_provider=provider, **options) if options else model


def _create_for_provider(provider: str, model_id: str, timeout: float) -> BaseChatModel | None:
    """Return None if the prefix is not a provider: `llama3:8b` is a model at OPENAI_BASE_URL."""
    try:
        return _create_with_timeout(model_id, timeout, provider)
    except ValueError as error:
        if "Unsupported provider" in str(error):  # LangChain's list of providers is private.
            return None
        raise


def _read_timeout() -> float:
    value = os.environ.get("SELF_DEMOS_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS
    with suppress(ValueError):
        if 0 < (seconds := float(value)) < math.inf:
            return seconds
    raise UsageError(
        f"SELF_DEMOS_TIMEOUT={value} is not a number of seconds, such as {DEFAULT_TIMEOUT_SECONDS}."
    )
