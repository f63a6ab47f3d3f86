import asyncio
import json
import re
import threading
import time

import pytest
from support.openapi import (
    call_tool,
    make_document,
    run_service,
)

from self_demos.tools import from_openapi


@pytest.mark.parametrize(
    ("response", "status", "expected"),
    [
        ((422, {}, "date must be YYYYMMDD"), "error", "HTTP 422 .*: date must be YYYYMMDD"),
        ((503, {}, ""), "error", "HTTP 503 Service Unavailable"),
        ((204, {}, ""), "success", "HTTP 204 No Content"),
        ((200, {"Content-Type": "image/png"}, "PNG"), "success", r".*binary \(image/png\).*"),
        ((200, {}, "x" * 1_000_001), "success", r"x{1000000}\n\[Truncated at 1,000,000 bytes.\]"),
        ((307, {"Location": "/things"}, ""), "error", ".*redirected more than 5 times."),
    ],
    ids=range(6),
)
def test_response_formatting(service, response, status, expected):
    service.respond = lambda request: response
    message = call_tool(from_openapi(make_document(), service.url)[0])
    assert message.status == status
    assert re.fullmatch(expected, message.content)


def test_timeout_is_not_retried(service):
    service.respond = lambda request: time.sleep(1) or (200, {}, "")
    message = call_tool(from_openapi(make_document(method="post"), service.url, timeout=0.5)[0])
    assert (message.status, len(service.requests)) == ("error", 1)
    assert "may have taken effect" in message.content


def test_connection_error_is_reported():
    with run_service() as server:
        [tool] = from_openapi(make_document(), server.url)
    assert "was not sent" in call_tool(tool).content


async def test_async_calls_run_concurrently(service):
    barrier = threading.Barrier(10, timeout=30)
    service.respond = lambda request: (200, {}, str(barrier.wait()))
    [tool] = from_openapi(make_document(), service.url)
    assert len(set(await asyncio.gather(*(tool.ainvoke({}) for _ in range(10))))) == 10


NEXT_LINK = '</things?cursor=b>; rel="next"'


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ((200, {"ETag": "x"}, '[ {"id": 1} ]'), '[ {"id": 1} ]'),
        ((201, {"Location": "/things/7"}, ""), "HTTP 201 Created\nLocation: /things/7"),
        ((200, {"Link": NEXT_LINK}, "id\n1"), f"Link: {NEXT_LINK}\n\nid\n1"),
        (
            (201, {"Location": "/7"}, "0.10000000000000000001"),
            '{"location": "/7", "body": 0.10000000000000000001}',
        ),
        ((409, {"Location": "/7"}, "{}"), 'HTTP 409 Conflict: {"location": "/7", "body": {}}'),
    ],
)
def test_link_and_location_headers_are_shown(service, response, expected):
    service.respond = lambda request: response
    assert call_tool(from_openapi(make_document(), service.url)[0]).content == expected


def test_json_body_with_headers_stays_valid_json(service):
    last_link = '</things?cursor=z>; rel="last"'
    headers = [("Link", NEXT_LINK), ("link", last_link), ("Location", "/things")]
    service.respond = lambda request: (200, headers, '\ufeff[{"name": "Zoë"}]\n')
    result = json.loads(call_tool(from_openapi(make_document(), service.url)[0]).content)
    assert result == {"link": f"{NEXT_LINK}, {last_link}", "location": "/things", "body": [{"name": "Zoë"}]}
