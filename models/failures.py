"""What an exception from any provider's client means."""

import random
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from self_demos.core.errors import ContextOverflowError, ModelError
from self_demos.models.profiles import get_model_name, get_profile

FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 60
MAX_DETAIL_CHARS = 600
MIN_SECRET_CHARS = 5

# LangChain's own class covers only some wordings, through some clients.
_CONTEXT_OVERFLOW = re.compile(
    "|".join(
        [
            "maximum (context|model|prompt) length",  # OpenAI, Mistral, vLLM, xAI
            "context[_ ](length|window)[_ ]?exceeded",  # OpenAI, LiteLLM
            "exceeds? (the )?(available |model's |maximum )*context",  # Claude, llama.cpp, Ollama
            "(longer|greater) than the (model's )?context length",  # SGLang, LM Studio
            "(prompt|input) (is )?too long",  # Claude, Bedrock, Ollama
            "too many (total )?input tokens|input tokens exceed",  # Bedrock
            "exceeds the maximum number of tokens",  # Gemini
            "context length is only|reduce the length of the (input|messages)",  # vLLM, Groq
            "`inputs` tokens .* must be <=",  # Text Generation Inference
        ]
    ),
    re.IGNORECASE,
)
_OPTION_PATTERNS = {
    "temperature": "temperature",
    "stream_usage": "stream_options|include_usage",
    "tool_choice": "tool.?choice|forced tool",
    # Servers word this in too many ways, such as "only one completion choice is allowed".
    "n": "",
}
_ADVICE_BY_STATUS = {
    401: "The provider rejected the credentials: check {credentials}",
    403: "The credentials may not use this model: choose another model, or check {credentials}",
    404: "The provider has no such model: name one in --model or SELF_DEMOS_MODEL",
    429: "The rate limit or quota is exceeded: wait, or raise it",
}
_ADVICE_BY_CLASS_NAME = {
    "Timeout": "The request timed out: try again, or raise the model's timeout or SELF_DEMOS_TIMEOUT",
    "Connect": "The provider is unreachable: check its base URL, such as OPENAI_BASE_URL, and the network",
}


def is_context_overflow(error: Exception) -> bool:
    if isinstance(error, ContextOverflowError | exceptions.ContextOverflowError):
        return True
    return get_status_code(error) != 429 and bool(_CONTEXT_OVERFLOW.search(str(error)))


def find_rejected_options(error: Exception, names: Collection[str]) -> set[str]:
    """Return those of the request options `names` that the provider or its client may have rejected."""
    status_code = get_status_code(error)
    is_rejection = status_code in (400, 422) if status_code else isinstance(error, TypeError | ValueError)
    if not is_rejection or is_context_overflow(error):
        return set()
    matches = {name for name in names if re.search(_OPTION_PATTERNS[name], str(error), re.IGNORECASE)}
    return matches - {"n"} or matches


def get_retry_delay(error: Exception, retry_count: int) -> float | None:
    """Return the seconds to wait before another attempt, or None if `error` is not transient.

    Args:
        retry_count: The retries made so far.
    """
    status_code = get_status_code(error) or 0
    if (status_code != 429 and status_code < 500) or is_context_overflow(error):
        return None
    if (seconds := _get_retry_after(error)) is not None:
        return max(0, seconds) if seconds <= MAX_RETRY_SECONDS else None
    return min(MAX_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2.0**retry_count) * random.uniform(0.75, 1)


def create_model_error(error: Exception, model: BaseChatModel) -> ModelError:
    """Return an error that names the cause and the fix, without the API key of `model`."""
    detail = f"{type(error).__name__}: {error}"
    for value in vars(model).values():
        if isinstance(value, SecretStr) and len(secret := value.get_secret_value()) >= MIN_SECRET_CHARS:
            detail = detail.replace(secret, "[key]")
    name, detail = get_model_name(model), detail[:MAX_DETAIL_CHARS]
    if is_context_overflow(error):
        return ContextOverflowError(
            f"The conversation is too long for {name}: shorten it, or start a new thread. ({detail})"
        )
    if isinstance(error, NotImplementedError) or "does not support tools" in detail:
        return ModelError(f'{name} does not support tools: use calling="text". ({detail})')
    advice = _get_advice(error).format(credentials=get_profile(model).credentials)
    return ModelError(f"A request to {name} failed. {advice}. ({detail})")


def get_status_code(error: Exception) -> int | None:
    """Return the HTTP status of the response that caused `error`, if there was one."""
    for cause in _iterate_causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, Mapping):  # From botocore.
            candidates = [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
        else:
            candidates = [getattr(source, "status_code", None) for source in (cause, response)]
        for candidate in (*candidates, getattr(cause, "code", None)):
            if isinstance(candidate, int) and 400 <= candidate < 600:
                return candidate
    return None


def _get_advice(error: Exception) -> str:
    if status_code := get_status_code(error):
        return _ADVICE_BY_STATUS.get(status_code, f"The provider returned HTTP {status_code}")
    # The clients share no base class for these errors, but agree on their names.
    class_names = " ".join(cls.__name__ for cls in type(error).__mro__)
    matches = (advice for word, advice in _ADVICE_BY_CLASS_NAME.items() if word in class_names)
    return next(matches, "The client raised an error")


def _get_retry_after(error: Exception) -> float | None:
    for cause in _iterate_causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        if value := headers.get("retry-after"):
            with suppress(ValueError):
                return float(value)
            with suppress(ValueError):
                return parsedate_to_datetime(value).timestamp() - time.time()
    return None


def _iterate_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and the exceptions that it wraps, including one hidden by `raise ... from None`."""
    cause: BaseException | None = error
    while cause is not None:
        yield cause
        cause = cause.__cause__ or (cause.__context__ if cause.__suppress_context__ else None)
