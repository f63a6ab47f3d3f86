"""Choosing the media type of a request body."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.tools import ToolException

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

# RFC 6902, for documents that offer JSON Patch without describing it.
JSON_PATCH_SCHEMA = {
    "type": "array",
    "description": "A JSON Patch",
    "items": {
        "type": "object",
        "properties": {
            "op": {"type": "string", "enum": ["add", "remove", "replace", "move", "copy", "test"]},
            "path": {"type": "string"},
            "from": {"type": "string"},
            "value": {},
        },
        "required": ["op", "path"],
    },
}


def is_json(media_type: str) -> bool:
    return "json" in media_type.lower() or "*" in media_type


def is_json_patch(media_type: str) -> bool:
    return media_type.lower().startswith("application/json-patch")


def is_json_lines(media_type: str) -> bool:
    return any(name in media_type.lower() for name in ("ndjson", "jsonl"))


def is_form(media_type: str) -> bool:
    return media_type.startswith((FORM, MULTIPART))


def accepts_json_object(media_type: str) -> bool:
    # JSON is valid YAML, so Kubernetes' `apply-patch+yaml` accepts it too.
    return (is_json(media_type) or "yaml" in media_type) and not is_json_patch(media_type)


def sort_media_types(media_types: Iterable[str]) -> list[str]:
    """Return JSON types first, then JSON Lines, form and multipart. Ties keep the document's order."""
    return sorted(
        media_types,
        key=lambda name: (not is_json(name), is_json_lines(name), name != FORM, name != MULTIPART),
    )


def select_json_media_type(media_types: Sequence[str], payload: Any, is_single_argument: bool) -> str:
    """Return the entry of `media_types` that fits the shape of `payload`, which is sent as JSON.

    Args:
        media_types: The operation's media types, sorted. The first is a JSON type.
        payload: The request body.
        is_single_argument: Whether the model supplied the whole body, and so can supply another shape.

    Raises:
        ToolException: The operation takes only a JSON Patch, and `payload` is not a list.
    """
    patch_types = list(filter(is_json_patch, media_types))
    other_types = list(filter(accepts_json_object, media_types))
    if isinstance(payload, list):
        # ASP.NET offers JSON Patch on every operation, so a list of other things prefers plain JSON.
        is_patch = all(isinstance(item, dict) and "op" in item for item in payload)
        plain_types = [name for name in other_types if is_json(name) and "-patch" not in name]
        candidates = patch_types + plain_types if is_patch else plain_types + patch_types
        media_type = (candidates or other_types)[0]
    elif other_types:
        media_type = other_types[0]
    elif is_single_argument:
        raise ToolException(
            f"The argument 'body' must be a list of operations, as {patch_types[0]} requires."
        )
    else:
        media_type = JSON
    return JSON if "*" in media_type else media_type
