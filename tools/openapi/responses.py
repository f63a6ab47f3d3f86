"""Formatting an HTTP response as text for the model."""

import json
import re
from collections.abc import Set
from urllib.parse import unquote_plus

import httpx

from self_demos.tools.remote import REDACTED

MAX_RESPONSE_BYTES = 1_000_000

# The next page of a list, and the URL of a created resource, are often only in these.
_SHOWN_HEADERS = ("link", "location")
_BINARY_MEDIA_TYPES = ("image/", "audio/", "video/", "application/pdf")
_USERINFO = re.compile(r"(?<=//)[^/?#\s<>]*(?=@)")
_QUERY_FIELD = re.compile(r"(?<=[?&])([^=&#\s<>?]+)=[^&#\s<>]*")


async def read_body(response: httpx.Response) -> str:
    """Return the body as text, truncated at `MAX_RESPONSE_BYTES`. A binary body becomes a placeholder."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > MAX_RESPONSE_BYTES:
            break
    content_type = response.headers.get("Content-Type", "")
    if data and (b"\0" in data or content_type.startswith(_BINARY_MEDIA_TYPES)):
        return f"[The response is binary ({content_type}), and is not shown.]"
    text = data[:MAX_RESPONSE_BYTES].decode(response.encoding or "utf-8", errors="replace")
    if len(data) > MAX_RESPONSE_BYTES:
        return f"{text}\n[Truncated at {MAX_RESPONSE_BYTES:,} bytes.]"
    return text


def format_status(response: httpx.Response) -> str:
    return f"HTTP {response.status_code} {response.reason_phrase}"


def format_response(response: httpx.Response, body: str, secret_names: Set[str]) -> str:
    """Return `body` with the `Link` and `Location` headers, and the status of an error or an empty body.

    In those headers, userinfo and the query parameters in `secret_names` (lowercase) are redacted.
    """
    headers = {
        name: _redact_urls(response.headers[name], secret_names)
        for name in _SHOWN_HEADERS
        if response.headers.get(name)
    }
    header_lines = [f"{name.title()}: {value}" for name, value in headers.items()]
    if not body:
        return "\n".join([format_status(response), *header_lines])
    if headers and _is_valid_json(json_text := body.removeprefix("\ufeff")):
        # The body is spliced in verbatim, because parsing it would round long decimals.
        body = f'{json.dumps(headers, ensure_ascii=False).removesuffix("}")}, "body": {json_text}}}'
    elif headers:
        body = "\n".join([*header_lines, "", body])
    return body if response.is_success else f"{format_status(response)}: {body}"


def _redact_urls(header_value: str, secret_names: Set[str]) -> str:
    def redact_field(match: re.Match[str]) -> str:
        return f"{match[1]}={REDACTED}" if unquote_plus(match[1]).lower() in secret_names else match[0]

    return _QUERY_FIELD.sub(redact_field, _USERINFO.sub(REDACTED, header_value))


def _is_valid_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True
