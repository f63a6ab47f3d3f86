"""Why a reply ended, in any provider's terms."""

from langchain_core.messages import AIMessage

DEFAULT_REFUSAL = "The model declined to answer."

_RAW_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# Each set has LangChain's normalized values, then the raw ones for clients and gateways that set none.
_TRUNCATION_REASONS = {"length", "context_exceeded"} | {
    "max_tokens",
    "model_length",
    "model_context_window_exceeded",
    "incomplete",
}
_REFUSAL_REASONS = {"refusal", "content_filter"} | {
    "content_filtered",
    "guardrail_intervened",
    "safety",
    "recitation",
    "blocklist",
    "prohibited_content",
    "spii",
}
_MALFORMED_CALL_REASONS = {"malformed_function_call", "malformed_tool_use"}


def is_truncated(reply: AIMessage) -> bool:
    """Return whether the output limit or the context window ended the reply."""
    return not _get_finish_reasons(reply).isdisjoint(_TRUNCATION_REASONS)


def has_malformed_call(reply: AIMessage) -> bool:
    """Return whether the provider ended the reply at a call that it could not parse."""
    return not _get_finish_reasons(reply).isdisjoint(_MALFORMED_CALL_REASONS)


def get_refusal(reply: AIMessage) -> str | None:
    """Return the text of a refusal, a safety block or a guardrail, or None if the reply is none of these."""
    blocks = (block.get("value", block) for block in reply.content if isinstance(block, dict))
    texts = [block.get("refusal") for block in (reply.additional_kwargs, *blocks) if isinstance(block, dict)]
    if text := next(filter(None, texts), None):
        return str(text)
    return (reply.text or DEFAULT_REFUSAL) if _get_finish_reasons(reply) & _REFUSAL_REASONS else None


def _get_finish_reasons(reply: AIMessage) -> set[str]:
    metadata = reply.response_metadata
    if (normalized := metadata.get("normalized_finish_reason")) not in (None, "other", "error"):
        return {str(normalized)}
    return {str(metadata.get(key)).lower() for key in _RAW_KEYS}
