"""Creating one tool for each operation of an OpenAPI document."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import compress

from langchain_core.tools import BaseTool

from self_demos.core.documents import Source, describe_source
from self_demos.core.errors import UsageError
from self_demos.tools.filters import Labels, match_labels
from self_demos.tools.keywords import truncate_text
from self_demos.tools.names import sanitize_tool_name
from self_demos.tools.openapi.client import Credential, ServiceClient
from self_demos.tools.openapi.declarations import DeclarationReader
from self_demos.tools.openapi.operations import Operation, OperationEntry, list_operations, prefix_errors
from self_demos.tools.openapi.parser import OperationParser
from self_demos.tools.openapi.servers import select_server_url
from self_demos.tools.references import ReferenceResolver
from self_demos.tools.remote import RemoteTool

MAX_DESCRIPTION_CHARS = 1_000

_READ_ONLY_METHODS = ("GET", "HEAD", "QUERY")
# These control authentication, routing or framing, so the model must not set them.
_RESERVED_HEADERS = """accept authorization connection content-length content-type cookie forwarded host
    proxy-authorization transfer-encoding x-forwarded-host x-http-method-override x-original-url"""


def from_openapi(
    path_or_url: Source,
    base_url: str | None = None,
    *,
    headers: Mapping[str, Credential] | None = None,
    query: Mapping[str, Credential] | None = None,
    tags: Collection[str] | None = None,
    names: Collection[str] | None = None,
    timeout: float = 60,
) -> list[BaseTool]:
    """Return one tool for each operation of a Swagger 2.0 or OpenAPI 3.0, 3.1 or 3.2 document.

    Args:
        path_or_url: The document, as a JSON or YAML file, a URL or a mapping. A file can refer to other
            files in its directory and below.
        base_url: Replaces the document's server URL, including its path.
        headers: Sent with every call, and never shown to the model. A value can be a function of the
            run's config.
        query: Like `headers`, for query parameters.
        tags: Include the operations that have one of these tags.
        names: Include the operations that have one of these tool names or `operationId`s.
        timeout: Seconds allowed for each call.

    Raises:
        UsageError: The document is unreadable or invalid, a filter matches no operation, or there is no
            usable server URL.
    """
    resolver = ReferenceResolver.from_source(path_or_url)
    document = resolver.document
    headers, query = dict(headers or {}), dict(query or {})
    tools: list[BaseTool] = []
    with prefix_errors(describe_source(path_or_url)):
        if not str(document.get("openapi", document.get("swagger"))).startswith(("2", "3")):
            raise UsageError(
                "it has no `openapi: 3.x` or `swagger: '2.0'`, so it is not an OpenAPI document."
            )
        api_keys = _find_api_key_parameters(resolver)
        hidden_parameters = {
            *api_keys,
            *(("header", name.lower()) for name in [*_RESERVED_HEADERS.split(), *headers]),
            *(("query", name.lower()) for name in query),
        }
        parser = OperationParser(resolver, hidden_parameters)
        client = ServiceClient(headers, query, {name for _, name in api_keys}, timeout)
        toolset = f"openapi:{_get_title(resolver)}"
        entries = _filter_operations(_name_operations(resolver), tags, names)
        # Requests are parsed first, so that the files of optional response schemas cannot use up the limits.
        operations = {name: _parse_operation(parser, entry) for name, entry in entries.items()}
        declaration_reader = DeclarationReader(resolver, entries)
        for name, entry in entries.items():
            operation = operations[name]
            server_url = select_server_url(
                resolver, entry.definition, path_or_url, base_url, bool(headers or query)
            )
            is_read_only = entry.method in _READ_ONLY_METHODS
            tool = RemoteTool(
                name=name,
                description=_describe_operation(entry),
                args_schema=operation.schema,
                send_call=partial(client.call_operation, operation, server_url),
                declarations=declaration_reader.read_declarations(entry),
                metadata={"read_only": is_read_only, "toolset": toolset, "examples": operation.examples},
            )
            tools.append(tool)
    return tools


def _parse_operation(parser: OperationParser, entry: OperationEntry) -> Operation:
    with prefix_errors(f"{entry.method} {entry.path}"):
        return parser.parse_operation(entry)


def _get_title(resolver: ReferenceResolver) -> str:
    info = resolver.document.get("info") or {}
    with suppress(UsageError):  # The title only labels the toolset.
        info = resolver.resolve_node(info)
    return str(info.get("title", ""))


def _describe_operation(entry: OperationEntry) -> str:
    texts = dict.fromkeys(
        str(text) for key in ("summary", "description") if (text := entry.definition.get(key))
    )
    sentences = [text.strip().removesuffix(".") + "." for text in texts]
    return truncate_text(" ".join(sentences), MAX_DESCRIPTION_CHARS) or f"{entry.method} {entry.path}"


def _name_operations(resolver: ReferenceResolver) -> dict[str, OperationEntry]:
    """Return all operations by tool name. Naming precedes filtering, so that a filter changes no name."""
    entries: dict[str, OperationEntry] = {}
    for entry in list_operations(resolver):
        name = str(entry.definition.get("operationId") or f"{entry.method.lower()} {entry.path}")
        entries[sanitize_tool_name(name, entries)] = entry
    if not entries:
        raise UsageError("it has no operations under `paths`.")
    return entries


def _filter_operations(
    entries: dict[str, OperationEntry], tags: Collection[str] | None, names: Collection[str] | None
) -> dict[str, OperationEntry]:
    labels = (
        Labels(entry.tags, [name, str(entry.definition.get("operationId") or name)])
        for name, entry in entries.items()
    )
    return dict(compress(entries.items(), match_labels(labels, tags, names, "operation")))


def _find_api_key_parameters(resolver: ReferenceResolver) -> set[tuple[str, str]]:
    """Return the location and lowercase name of each parameter that a security scheme declares."""
    components = resolver.resolve_node(resolver.document.get("components") or {})
    nodes = resolver.document.get("securityDefinitions") or components.get("securitySchemes") or {}
    schemes = map(resolver.resolve_node, resolver.resolve_node(nodes).values())
    return {(scheme["in"], scheme["name"].lower()) for scheme in schemes if scheme.keys() >= {"in", "name"}}
