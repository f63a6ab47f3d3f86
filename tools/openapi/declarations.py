"""Reading the result types and the links of an OpenAPI document's operations."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from self_demos.core.documents import Json
from self_demos.core.errors import UsageError
from self_demos.tools.declarations import Declarations, Link, read_record_type
from self_demos.tools.inlining import SchemaInliner, get_mapping
from self_demos.tools.keywords import Dialect
from self_demos.tools.names import sanitize_name
from self_demos.tools.openapi.media_types import is_json
from self_demos.tools.openapi.operations import OperationEntry
from self_demos.tools.references import ReferenceResolver

_BODY_EXPRESSION = "$response.body#/"
_LOCATION_PREFIXES = ("path.", "query.", "header.", "cookie.")


class DeclarationReader:
    """Reads one document, whose operations are `entries` by tool name. A malformed response is ignored."""

    def __init__(self, resolver: ReferenceResolver, entries: Mapping[str, OperationEntry]) -> None:
        self._resolver = resolver
        self._inliner = SchemaInliner(resolver.get_target, Dialect.OPENAPI)
        self._tool_names = {
            str(reference): name
            for name, entry in entries.items()
            for reference in (entry.definition.get("operationId", name), _get_pointer(entry))
        }

    def read_declarations(self, entry: OperationEntry) -> Declarations:
        response = self._get_success_response(entry)
        content = get_mapping(response, "content")
        media = next((self._resolve_object(content[key]) for key in content if is_json(str(key))), response)
        return Declarations(
            path=entry.path,
            tags=entry.tags,
            record_type=read_record_type(media.get("schema"), self._inliner),
            links=tuple(self._iterate_links(response)),
        )

    def _get_success_response(self, entry: OperationEntry) -> Json:
        responses = self._resolve_object(entry.definition.get("responses"))
        status = next((key for key in responses if str(key).startswith("2")), "default")
        return self._resolve_object(responses.get(status))

    def _iterate_links(self, response: Json) -> Iterator[Link]:
        for link in map(self._resolve_object, get_mapping(response, "links").values()):
            target = str(link.get("operationId") or link.get("operationRef"))
            tool_name = self._tool_names.get(target.replace("%7B", "{").replace("%7D", "}"))
            for key, expression in get_mapping(link, "parameters").items():
                if tool_name and str(expression).startswith(_BODY_EXPRESSION):
                    name = key.partition(".")[2] if str(key).startswith(_LOCATION_PREFIXES) else str(key)
                    yield Link(tool_name, sanitize_name(name), expression.rpartition("/")[2])

    def _resolve_object(self, node: Any) -> Json:
        with suppress(UsageError):
            if isinstance(target := self._resolver.resolve_node(node), dict):
                return target
        return {}


def _get_pointer(entry: OperationEntry) -> str:
    """Return the `operationRef` of an operation."""
    return f"#/paths/{entry.path.replace('~', '~0').replace('/', '~1')}/{entry.method.lower()}"
