import pytest
from support.openapi import (
    STRING,
    call_tool,
    capture_request,
    load_schema,
    make_document,
)

from self_demos.core.errors import UsageError
from self_demos.tools import from_openapi

FORM = "application/x-www-form-urlencoded"
VERSION = {"openapi": "3.2.0"}
SEARCH_BODY = {"content": {"application/json": {"schema": {"properties": {"term": STRING}}}}}


def make_querystring_document(media_type, schema):
    parameter = {"name": "filter", "in": "querystring", "content": {media_type: {"schema": schema}}}
    return make_document(parameters=[parameter], root=VERSION)


@pytest.mark.parametrize("redirect_status", [301, 302, 307])
def test_query_method_is_read_only_and_keeps_its_body(service, redirect_status):
    responses = {"/things": (redirect_status, {"Location": "/search"}, ""), "/search": (200, {}, "ok")}
    service.respond = lambda request: responses[request.path]
    [tool] = from_openapi(make_document(method="query", requestBody=SEARCH_BODY, root=VERSION), service.url)
    assert tool.metadata["read_only"] is True
    assert call_tool(tool, {"term": "lamp"}).content == "ok"
    assert [(request.method, request.body) for request in service.requests] == [
        ("QUERY", b'{"term": "lamp"}')
    ] * 2


def test_additional_operations_require_approval(service):
    path_item = {
        "parameters": [{"name": "q", "in": "query"}],
        "additionalOperations": {"COPY": {}, "Purge": {}},
    }
    tools = from_openapi(VERSION | {"paths": {"/things": path_item}}, service.url)
    assert {tool.name: tool.metadata["read_only"] for tool in tools} == {
        "copy_things": False,
        "purge_things": False,
    }
    for tool in tools:
        call_tool(tool, {"q": "x"})
    assert [(request.method, request.query) for request in service.requests] == [
        ("COPY", "q=x"),
        ("Purge", "q=x"),
    ]


def test_invalid_additional_method_is_rejected():
    with pytest.raises(UsageError, match="not an HTTP method name"):
        load_schema(VERSION | {"paths": {"/things": {"additionalOperations": {"GET /admin": {}}}}})


@pytest.mark.parametrize(
    ("media_type", "schema", "args", "expected"),
    [
        (FORM, {"properties": {"a": STRING, "b": {}}}, {"a": "x&y", "b": [1, 2]}, "a=x%26y&b=1&b=2"),
        (FORM, {"type": "object"}, {"filter": {"a": "x#y", "b": [1, 2], "key": "z"}}, "a=x%23y&b=1&b=2"),
        (FORM, STRING, {"filter": "a=x y&k%65y=z#"}, "a=x+y"),
        ("application/json", {"type": "object"}, {"filter": {"a": "&"}}, "%7B%22a%22%3A%22%26%22%7D"),
        ("text/plain", STRING, {"filter": "a&key=z"}, "a%26key%3Dz"),
    ],
)
def test_querystring_parameter(service, media_type, schema, args, expected):
    request = capture_request(
        service, make_querystring_document(media_type, schema), args, query={"key": "k"}
    )
    assert request.query == f"{expected}&key=k"


def test_querystring_hides_credential_fields(service):
    source = make_querystring_document(
        FORM, {"properties": {"key": STRING, "a": STRING}, "required": ["key"]}
    )
    assert list(from_openapi(source, service.url, query={"key": "k"})[0].args) == ["a"]


def test_querystring_without_content_is_rejected():
    with pytest.raises(UsageError, match="'filter' has no `content`"):
        load_schema(make_document(parameters=[{"name": "filter", "in": "querystring"}], root=VERSION))


def test_cookie_style_escapes_only_separators(service):
    source = make_document(parameters=[{"name": "c", "in": "cookie", "style": "cookie"}], root=VERSION)
    assert capture_request(service, source, {"c": "a/b==;x=1"}).headers["Cookie"] == "c=a/b==%3Bx=1"


def test_media_type_reference_and_data_value(service):
    media = SEARCH_BODY["content"]["application/json"] | {"examples": {"a": {"dataValue": {"term": "lamp"}}}}
    body = {"content": {"application/json": {"$ref": "#/components/mediaTypes/Search"}}}
    root = VERSION | {"components": {"mediaTypes": {"Search": media}}}
    [tool] = from_openapi(make_document(method="post", requestBody=body, root=root), service.url)
    assert (tool.args, tool.metadata["examples"]) == ({"term": STRING}, [{"term": "lamp"}])
