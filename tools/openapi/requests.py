"""Building the HTTP request for a tool call, with each argument confined to its location."""

import json
import re
from collections.abc import Mapping, Set
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlencode

import httpx
from langchain_core.tools import ToolException

from self_demos.core.documents import Json
from self_demos.tools.openapi.media_types import (
    FORM,
    JSON,
    is_form,
    is_json,
    is_json_lines,
    select_json_media_type,
)
from self_demos.tools.openapi.operations import PLACEHOLDER, Operation, Parameter
from self_demos.tools.openapi.styles import (
    DELIMITERS,
    format_value,
    join_pairs,
    serialize_pairs,
    serialize_segment,
)

type BoundArguments = list[tuple[Parameter, Any]]


def build_request(
    operation: Operation,
    server_url: httpx.URL,
    arguments: Json,
    fixed_headers: Mapping[str, str],
    fixed_query: Mapping[str, str],
) -> httpx.Request:
    """Return the request for a call. No argument can override `fixed_headers` or `fixed_query`.

    Raises:
        ToolException: An argument is unknown, missing, or cannot be sent in its location.
    """
    if unknown_names := sorted(arguments.keys() - operation.parameters.keys()):
        raise ToolException(f"Unknown arguments: {unknown_names}")
    if missing_names := [name for name in operation.schema["required"] if name not in arguments]:
        raise ToolException(f"Missing arguments: {missing_names}")
    bound = [(operation.parameters[name], value) for name, value in arguments.items()]

    def select_arguments(*locations: str) -> BoundArguments:
        return [pair for pair in bound if pair[0].location in locations and pair[1] is not None]

    # Some documents distinguish operations by a query or a fragment in the path template.
    template, _, template_query = operation.path.partition("#")[0].partition("?")
    path = _build_path(template, select_arguments("path"))
    argument_query = _build_query(
        select_arguments("query", "querystring"), {*fixed_query, *server_url.params}
    )
    query_parts = [server_url.query.decode(), template_query, argument_query, urlencode(fixed_query)]
    base_path = server_url.raw_path.decode().partition("?")[0].rstrip("/")
    url = server_url.copy_with(
        path=f"{base_path}/{path}", query="&".join(filter(None, query_parts)).encode() or None
    )

    headers = httpx.Headers({"Accept": "application/json, */*;q=0.8", "User-Agent": "self-demos"})
    for parameter, value in select_arguments("header"):
        headers[parameter.name] = _build_header_value(parameter, value)
    content_type, body = _build_body(
        operation, [pair for pair in bound if pair[0].location in ("body", "payload")]
    )
    if content_type:
        headers["Content-Type"] = content_type
    headers.update(fixed_headers)
    cookies = [
        f"{name}={text}" for pair in select_arguments("cookie") for name, text in serialize_pairs(*pair)
    ]
    if cookies:
        headers["Cookie"] = "; ".join([*headers.get_list("Cookie"), *cookies])
    request = httpx.Request(operation.method, url, headers=headers, **body)
    request.method = operation.method  # httpx converts it to upper case, but methods are case-sensitive.
    return request


def _build_path(template: str, arguments: BoundArguments) -> str:
    segments = {parameter.name: serialize_segment(parameter, value) for parameter, value in arguments}
    if empty_names := [name for name in PLACEHOLDER.findall(template) if not segments.get(name)]:
        raise ToolException(f"The path arguments {empty_names} cannot be empty.")
    path = PLACEHOLDER.sub(lambda match: segments[match[1]], template).removeprefix("/")
    # Some servers and proxies decode a path, even twice, before they route it.
    if {".", ".."} & {part.partition(";")[0] for part in re.split(r"[/\\]", unquote(unquote(path)))}:
        raise ToolException("A path argument cannot contain '.' or '..' as a segment.")
    return path


def _build_query(arguments: BoundArguments, protected_names: Set[str]) -> str:
    fields = []
    for parameter, value in arguments:
        if parameter.location == "querystring" and parameter.style != "form":
            text = (
                json.dumps(value, separators=(",", ":")) if parameter.style == "json" else format_value(value)
            )
            fields.append(quote(text, safe=""))
        elif parameter.location == "querystring" and isinstance(value, str):
            fields += urlencode(parse_qs(value.removeprefix("?"), keep_blank_values=True), doseq=True).split(
                "&"
            )
        elif parameter.location == "querystring" and isinstance(value, dict):
            pairs = [serialize_pairs(Parameter(name, "query", None), item) for name, item in value.items()]
            fields += [f"{name}={text}" for group in pairs for name, text in group]
        else:
            fields += [f"{name}={text}" for name, text in serialize_pairs(parameter, value)]
    # An exploded object supplies its own parameter names, which could shadow a credential.
    return "&".join(field for field in fields if unquote(field.partition("=")[0]) not in protected_names)


def _build_header_value(parameter: Parameter, value: Any) -> str:
    text = unquote(serialize_segment(parameter, value))
    if not (text.isascii() and text.isprintable()):
        raise ToolException(f"The header {parameter.name} must be one line of ASCII text.")
    return text.strip()


def _build_body(operation: Operation, arguments: BoundArguments) -> tuple[str | None, Json]:
    """Return the Content-Type, unless httpx sets it, and the body as keyword arguments of `httpx.Request`."""
    if not arguments and not operation.requires_body:
        return None, {}
    is_single_argument = bool(arguments) and arguments[0][0].location == "payload"
    payload = (
        arguments[0][1] if is_single_argument else {parameter.name: value for parameter, value in arguments}
    )
    media_type = operation.media_types[0]
    if is_json_lines(media_type) and isinstance(payload, list | str):
        text = payload if isinstance(payload, str) else "".join(f"{json.dumps(item)}\n" for item in payload)
        return media_type, {"content": text}
    if is_json(media_type):
        media_type = select_json_media_type(operation.media_types, payload, is_single_argument)
        return media_type, {"content": json.dumps(payload)}
    if not is_form(media_type) or not isinstance(payload, dict):
        return media_type, {"content": format_value(payload)}

    if is_single_argument:
        arguments = [(Parameter(name, "body", None), value) for name, value in payload.items()]
    fields = [(parameter, value) for parameter, value in arguments if value is not None]
    if media_type.startswith(FORM):
        return media_type, {
            "content": join_pairs([pair for field in fields for pair in serialize_pairs(*field)])
        }
    return None, {"files": [(field[0].name, part) for field in fields for part in _build_parts(*field)]}


def _build_parts(parameter: Parameter, value: Any) -> list[tuple[str | None, bytes, str | None]]:
    """Return the file name, content and media type of each multipart part. No local file is read."""
    if parameter.style == "json":
        return [(None, json.dumps(value).encode(), JSON)]
    if isinstance(value, list) and not parameter.explode:
        value = DELIMITERS.get(parameter.style, ",").join(map(format_value, value))
    filename = parameter.name if parameter.is_file else None
    return [
        (filename, format_value(item).encode(), JSON if isinstance(item, dict | list) else None)
        for item in (value if isinstance(value, list) else [value])
    ]
