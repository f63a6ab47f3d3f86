"""Choosing the server URL of an operation."""

import httpx

from self_demos.core.documents import Json, Source, describe_source, is_url
from self_demos.core.errors import UsageError
from self_demos.tools.openapi.operations import PLACEHOLDER
from self_demos.tools.references import ReferenceResolver


def get_origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def select_server_url(
    resolver: ReferenceResolver, definition: Json, source: Source, base_url: str | None, has_credentials: bool
) -> httpx.URL:
    """Return `base_url`, or else the first server that the operation `definition` or its document declares.

    Raises:
        UsageError: The URL is not HTTP, or credentials would go to an origin that only the document names.
    """
    document_url = httpx.URL(str(source) if is_url(source) else "")
    try:
        if base_url:
            server_url = httpx.URL(base_url)
        else:
            server_url = document_url.join(_get_declared_url(resolver, definition, document_url.scheme))
    except httpx.InvalidURL:
        server_url = httpx.URL()
    if server_url.scheme not in ("http", "https") or not server_url.host:
        cause = "the base URL is not an HTTP URL" if base_url else "it declares no HTTP server"
        raise UsageError(f"{cause}. Pass a base URL such as https://api.example.com/v1.")
    if has_credentials and not base_url and get_origin(server_url) != get_origin(document_url):
        raise UsageError(
            f"it declares the server {describe_source(str(server_url))}, but credentials are sent only to a "
            "host that you specify. If you trust that server, pass it as the base URL."
        )
    return server_url


def _get_declared_url(resolver: ReferenceResolver, definition: Json, default_scheme: str) -> str:
    document = resolver.document
    if "swagger" in document:
        schemes = document.get("schemes") or [default_scheme or "https"]
        scheme = "https" if "https" in schemes else schemes[0]
        origin = f"{scheme}://{document['host']}" if document.get("host") else ""
        return f"{origin}{document.get('basePath') or '/'}"
    servers = resolver.resolve_node(definition["servers"] or document.get("servers") or [{"url": "/"}])
    server = resolver.resolve_node(servers[0])
    defaults = {name: str(variable["default"]) for name, variable in (server.get("variables") or {}).items()}
    return PLACEHOLDER.sub(lambda match: defaults[match[1]], server["url"])
