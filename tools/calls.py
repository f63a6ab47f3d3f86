"""A tool call as plain data, without an id."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage


class Call(TypedDict):
    name: str
    args: dict[str, Any]


def get_calls(message: AIMessage) -> list[Call]:
    """Return the well-formed tool calls of `message`."""
    return [Call(name=call["name"], args=call["args"]) for call in message.tool_calls]


def iterate_scalars(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar within JSON-like `value`, after the dotted path of keys that leads to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from iterate_scalars(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from iterate_scalars(item, path)
    else:
        yield path, value
