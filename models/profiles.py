"""What differs between providers, by client and by model family."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from self_demos.models.gemini_schemas import convert_for_gemini
from self_demos.models.schemas import SchemaConverter, convert_for_claude, convert_to_portable


@dataclass(frozen=True)
class ProviderProfile:
    """How to send requests through one client. The defaults are for a client that is not listed here."""

    credentials: str = "the API key"
    """What an error tells the user to check."""
    convert_schema: SchemaConverter = convert_to_portable
    accepts_temperature: bool = True
    """If False, the library sets no temperature. One that the user set is still sent."""
    accepts_n: bool = True
    accepts_tool_choice: bool = True
    """False with thinking, which a required call either fails or skips."""
    client_retries: bool = True
    """The client itself retries HTTP 429 and 5xx."""
    has_finish_signal: bool = False
    """Every complete stream has a finish reason, so a stream without one was cut."""
    call_id_pattern: str = ".+"
    requires_reply_after_results: bool = False
    """A user message may not directly follow a tool result."""


_OPENAI = ProviderProfile("OPENAI_API_KEY", has_finish_signal=True)
_CLAUDE_CALL_ID = "[a-zA-Z0-9_-]{1,64}"
_ANTHROPIC = ProviderProfile(
    "ANTHROPIC_API_KEY",
    convert_for_claude,
    accepts_n=False,
    has_finish_signal=True,
    call_id_pattern=_CLAUDE_CALL_ID,
)
_BEDROCK = ProviderProfile("the AWS credentials", accepts_n=False, call_id_pattern=_CLAUDE_CALL_ID)
_GEMINI = ProviderProfile("GOOGLE_API_KEY", convert_for_gemini, accepts_n=False, has_finish_signal=True)

_PROFILES_BY_LLM_TYPE = {
    "openai-chat": _OPENAI,
    "azure-openai-chat": replace(_OPENAI, credentials="AZURE_OPENAI_API_KEY"),
    "anthropic-chat": _ANTHROPIC,
    "anthropic-bedrock-chat": replace(_ANTHROPIC, credentials=_BEDROCK.credentials),
    "amazon_bedrock_chat": _BEDROCK,
    "amazon_bedrock_converse_chat": replace(_BEDROCK, has_finish_signal=True),
    "chat-google-generative-ai": _GEMINI,
    # Its `max_retries` covers only connection errors.
    "mistralai-chat": ProviderProfile(
        "MISTRAL_API_KEY", client_retries=False, has_finish_signal=True, requires_reply_after_results=True
    ),
    "chat-ollama": ProviderProfile("OLLAMA_API_KEY", accepts_n=False, client_retries=False),
}

# A model has these rules through any client, such as OpenAI's in front of vLLM or a gateway.
_OVERRIDES_BY_MODEL_NAME: dict[str, dict[str, Any]] = {
    "claude": {"convert_schema": convert_for_claude},
    "(mi[sx]|dev|code|magi|mini)s?tral": {"requires_reply_after_results": True},
    # From Gemini 3 on, Google warns that a lower temperature can cause loops.
    r"gemini-(?![12]\b)": {"accepts_temperature": False},
}

_OPTION_CONTAINERS = ("model_kwargs", "extra_body", "additional_model_request_fields")
_THINKING_OPTIONS = ("thinking", "reasoning", "reasoning_effort", "reasoningConfig")


def get_profile(model: BaseChatModel) -> ProviderProfile:
    """Return the profile of the client of `model`, adjusted for the model's family and configuration."""
    profile = _PROFILES_BY_LLM_TYPE.get(model._llm_type) or ProviderProfile(
        client_retries="max_retries" in type(model).model_fields
    )
    for pattern, overrides in _OVERRIDES_BY_MODEL_NAME.items():
        if re.search(pattern, get_model_name(model), re.IGNORECASE):
            profile = replace(profile, **overrides)
    if _is_thinking_enabled(model):
        return replace(profile, accepts_temperature=False, accepts_tool_choice=False)
    if (model.profile or {}).get("temperature") is False:
        profile = replace(profile, accepts_temperature=False)
    return profile


def get_model_name(model: BaseChatModel) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__)


def get_explicit_options(model: BaseChatModel) -> dict[str, Any]:
    """Return the options that `model` was constructed with, without its client's defaults."""
    options = {name: getattr(model, name, None) for name in model.model_fields_set}
    for name in _OPTION_CONTAINERS:
        if isinstance(container := options.get(name), Mapping):
            options |= container
    return options


def build_timeout_options(model: BaseChatModel, seconds: float) -> dict[str, Any]:
    """Return the constructor arguments that give the client of `model` a request timeout, if it has any."""
    fields = type(model).model_fields
    if "request_timeout" in fields or "default_request_timeout" in fields:
        return {"timeout": seconds}
    if "timeout" in fields:  # An integer for Bedrock and Mistral.
        return {"timeout": math.ceil(seconds)}
    return {"client_kwargs": {"timeout": seconds}} if model._llm_type == "chat-ollama" else {}


def _is_thinking_enabled(model: BaseChatModel) -> bool:
    options = get_explicit_options(model)
    values = (options.get(name) for name in _THINKING_OPTIONS)
    modes = (v.get("type", v.get("effort", True)) if isinstance(v, Mapping) else v for v in values)
    return any(mode not in (None, False, "none", "disabled") for mode in modes)
