import json
import logging
from urllib.parse import parse_qs

import pytest
import yaml
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import SecretStr
from support.openapi import (
    API_KEY,
    call_tool,
    capture_request,
    make_document,
)

from self_demos.core.errors import UsageError
from self_demos.tools import from_openapi


def test_credentials_are_sent_and_redacted(service, caplog):
    caplog.set_level(logging.INFO)
    parameters = [
        {"name": "x-key", "in": "header", "required": True},
        {"name": "Authorization", "in": "header"},
        {"name": "session", "in": "cookie"},
        {"name": "key", "in": "query"},
        {"name": "filter", "in": "query"},
    ]
    schemes = {"securitySchemes": {"s": {"type": "apiKey", "in": "cookie", "name": "session"}}}
    source = make_document(parameters=parameters, root={"components": schemes})
    headers = {
        "X-Key": SecretStr(API_KEY),
        "Authorization": "Bearer t0ken-of-alice",
        "Api-Version": "2027-01-04",
    }
    [tool] = from_openapi(source, service.url, headers=headers, query={"key": API_KEY})
    assert list(tool.args) == ["filter"]
    for status in (200, 401):
        service.respond = lambda request, status=status: (
            status,
            {},
            f"t0ken-of-alice {request.headers} {request.query}",
        )
        message = call_tool(tool, {"filter": {"key": "the model's"}})
        assert "2027-01-04" in message.content
        assert "alice" not in f"{message!r} {tool!r} {tool.model_dump()} {caplog.text}"
    assert service.requests[0].headers["X-Key"] == API_KEY
    assert parse_qs(service.requests[0].query) == {"key": [API_KEY]}


def test_per_run_credentials_are_not_persisted(service):
    service.respond = lambda request: (200, {"Set-Cookie": "session=alice"}, request.headers["X-Key"])
    tools = from_openapi(
        make_document(), service.url, headers={"X-Key": lambda run: run["configurable"]["key"]}
    )
    saver = InMemorySaver()
    graph = StateGraph(MessagesState).add_node(ToolNode(tools)).add_edge(START, "tools").compile(saver)
    tool_call_message = {"role": "ai", "content": "", "tool_calls": [{"name": "op", "args": {}, "id": "1"}]}
    keys = ["first-secret", "second-secret"]
    for thread, key in enumerate(keys):
        graph.invoke(
            {"messages": [tool_call_message]}, {"configurable": {"thread_id": thread, "key": SecretStr(key)}}
        )
    assert [(request.headers["X-Key"], request.headers["Cookie"]) for request in service.requests] == [
        (key, None) for key in keys
    ]
    assert "-secret" not in repr(list(saver.list(None)))
    with pytest.raises(UsageError, match="supplies X-Key raised KeyError"):
        call_tool(tools[0])


def test_malformed_credential_is_not_echoed(service):
    [tool] = from_openapi(make_document(), service.url, headers={"X-Key": f"{API_KEY}\nmore"})
    with pytest.raises(UsageError, match=r"^The value of X-Key must be one line of ASCII text\.$"):
        call_tool(tool)


def test_cross_origin_redirect_is_not_followed(service, other_service):
    redirects = {"/things": "/things/", "/things/": other_service.url}
    service.respond = lambda request: (307, {"Location": redirects[request.path]}, "")
    message = call_tool(from_openapi(make_document(), service.url, headers={"Cookie": f"id={API_KEY}"})[0])
    assert [request.headers["Cookie"] for request in service.requests] == [f"id={API_KEY}"] * 2
    assert (message.status, other_service.requests) == ("error", [])


def test_credentials_require_base_url(service, other_service):
    source = make_document(servers=[{"url": other_service.url}])
    service.respond = lambda request: (200, {}, json.dumps(source))
    for path_or_url in (source, service.url + "/openapi.json"):
        with pytest.raises(UsageError, match="pass it as the base URL"):
            from_openapi(path_or_url, headers={"X-Key": API_KEY})
    assert capture_request(service, source, {}, headers={"X-Key": API_KEY}).headers["X-Key"] == API_KEY
    assert not other_service.requests


def test_same_origin_server_receives_credentials(service):
    servers = [{"url": "/{version}", "variables": {"version": {"default": "v2"}}}]
    service.respond = lambda request: (200, {}, yaml.dump(make_document(root={"servers": servers})))
    call_tool(from_openapi(service.url + "/docs/api", headers={"X-Key": API_KEY})[0])
    actual = [(request.path, request.headers["X-Key"]) for request in service.requests]
    assert actual == [("/docs/api", None), ("/v2/things", API_KEY)]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("/things?key=abc&page_token=p2", "/things?key=[redacted]&page_token=p2"),
        ("/things?page=2&Declared=xyz#top", "/things?page=2&Declared=[redacted]#top"),
        ("/things?t=k3y%2fof%2balice", "/things?t=[redacted]"),
        ("/things?t=k3y/of%2Balice", "/things?t=[redacted]"),
        ("/login?next=%3Ft%3Dk3y%252Fof%252Balice", "/login?next=%3Ft%3D[redacted]"),
        ("//alice:pw@127.0.0.1/things?by=a@b", "//[redacted]@127.0.0.1/things?by=a@b"),
        ("/things?version=2", "/things?version=2"),
    ],
)
def test_credentials_in_response_headers_are_redacted(service, url, expected):
    service.respond = lambda request: (201, {"Link": f'<{url}>; rel="next"', "Location": url}, "{}")
    schemes = {"securitySchemes": {"s": {"type": "apiKey", "in": "query", "name": "declared"}}}
    options = {"headers": {"X-Key": API_KEY}, "query": {"key": "abc", "version": "2"}}
    [tool] = from_openapi(make_document(root={"components": schemes}), service.url, **options)
    result = json.loads(call_tool(tool).content)
    assert result == {"link": f'<{expected}>; rel="next"', "location": expected, "body": {}}


def test_json_escaped_credential_is_redacted(service):
    service.respond = lambda request: (200, {}, r'{"key": "k3y\/of\u002Balice"}')
    [tool] = from_openapi(make_document(), service.url, headers={"X-Key": API_KEY})
    assert call_tool(tool).content == '{"key": "[redacted]"}'
