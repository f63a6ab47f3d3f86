"""The operations of an OpenAPI document: listing them, and their parsed form."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from self_demos.core.documents import Json
from self_demos.core.errors import UsageError
from self_demos.tools.inlining import get_list
from self_demos.tools.references import ReferenceResolver

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace", "query")
_METHOD_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OPERATION_FIELDS = {"operationId", "summary", "tags", "parameters", "requestBody", "responses"}


@dataclass(frozen=True)
class Parameter:
    """The location and serialization of one argument."""

    name: str
    location: str
    """path, query, querystring, header, cookie, body (one field of it) or payload (the whole body)."""
    schema: Any
    required: bool = False
    style: str = "form"
    """An OpenAPI style, or the content of the parameter: json or text."""
    explode: bool = True
    allow_reserved: bool = False
    is_file: bool = False
    examples: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Operation:
    """Everything needed to turn a tool's arguments into a request."""

    method: str
    path: str
    parameters: dict[str, Parameter]
    """By argument name."""
    media_types: list[str]
    """The media types of the request body, the preferred one first."""
    requires_body: bool
    schema: Json
    examples: list[Json]


class OperationEntry(NamedTuple):
    """An unparsed operation. `definition` includes the parameters and servers of its path item."""

    method: str
    path: str
    definition: Json

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(map(str, get_list(self.definition, "tags")))


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Raise the errors that a malformed document causes as a `UsageError` that starts with `prefix`.

    Validating the whole document in advance would reject many that work.
    """
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{prefix}: {error}") from error.__cause__
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"{prefix}: this is not valid OpenAPI ({error!r}).") from error


def list_operations(resolver: ReferenceResolver) -> Iterator[OperationEntry]:
    """Yield the document's operations in order. Raise `UsageError` if one's `$ref` cannot be resolved."""
    for path, node in resolver.resolve_node(resolver.document.get("paths") or {}).items():
        if path.startswith("x-"):
            continue
        with prefix_errors(path):
            path_item = resolver.resolve_node(node or {})
            nodes = {key.upper(): value for key, value in path_item.items() if key in _METHODS}
            nodes |= resolver.resolve_node(path_item.get("additionalOperations") or {})
        for method, node in nodes.items():
            with prefix_errors(f"{method} {path}"):
                if not _METHOD_TOKEN.fullmatch(method):
                    raise UsageError(f"{method!r} in `additionalOperations` is not an HTTP method name.")
                definition = {"servers": path_item.get("servers"), **_resolve_operation(resolver, node or {})}
                definition["parameters"] = [
                    parameter
                    for owner in (path_item, definition)
                    for parameter in resolver.resolve_node(owner.get("parameters") or [])
                ]
            yield OperationEntry(method, path, definition)


def _resolve_operation(resolver: ReferenceResolver, node: Json) -> Json:
    if "$ref" not in node:
        return node
    # Any other target would become a tool that sends a request without its arguments.
    target = resolver.resolve_node({"$ref": node["$ref"]})
    if not isinstance(target, dict) or not target.keys() & _OPERATION_FIELDS or target.keys() & set(_METHODS):
        raise UsageError(f"$ref {node['$ref']!r} does not point to an operation.")
    return target | {key: value for key, value in node.items() if key != "$ref"}
