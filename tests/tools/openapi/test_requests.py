import json
from email import message_from_bytes
from urllib.parse import parse_qs

import pytest
from support.openapi import (
    STRING,
    call_tool,
    capture_request,
    make_document,
    make_post_document,
)

from self_demos.tools import from_openapi

LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}


def parse_multipart(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (part.get_param("name", header="Content-Disposition"), part.get_filename(), part.get_payload())
        for part in message_from_bytes(head + request.body).get_payload()
    ]


@pytest.mark.parametrize(
    ("location", "style", "explode", "value", "expected"),
    [
        ("path", None, None, LIST, "blue,black"),
        ("path", "simple", True, OBJECT, "R=100,G=200"),
        ("path", "label", True, LIST, ".blue.black"),
        ("path", "label", False, OBJECT, ".R,100,G,200"),
        ("path", "matrix", False, LIST, ";color=blue,black"),
        ("path", "matrix", True, OBJECT, ";R=100;G=200"),
        ("path", None, None, "a/b?c#d é", "a%2Fb%3Fc%23d%20%C3%A9"),
        ("query", None, None, LIST, "color=blue&color=black"),
        ("query", None, None, OBJECT, "R=100&G=200"),
        ("query", None, None, False, "color=false"),
        ("query", None, None, None, ""),
        ("query", None, None, "a&b=c+d", "color=a%26b%3Dc%2Bd"),
        ("query", "form", False, ["a,b", "c"], "color=a%2Cb,c"),
        ("query", "spaceDelimited", None, LIST, "color=blue%20black"),
        ("query", "pipeDelimited", None, LIST, "color=blue%7Cblack"),
        ("query", "deepObject", True, OBJECT, "color%5BR%5D=100&color%5BG%5D=200"),
        ("header", None, None, OBJECT, "R,100,G,200"),
        ("header", None, None, "a b/c%20", "a b/c%20"),
        ("cookie", None, None, "a; admin=1", "color=a%3B%20admin%3D1"),
    ],
)
def test_parameter_styles(service, location, style, explode, value, expected):
    parameter = {"name": "color", "in": location, "style": style, "explode": explode}
    parameter = {key: value for key, value in parameter.items() if value is not None}
    source = make_document("/{color}" if location == "path" else "/", parameters=[parameter])
    request = capture_request(service, source, {"color": value})
    actual = {"path": request.path[1:], "query": request.query, "header": request.headers["color"]}
    assert actual.get(location, request.headers["Cookie"]) == expected


def test_content_parameter_is_serialized_as_json(service):
    parameter = {"name": "where", "in": "query", "content": {"application/json": {"schema": {}}}}
    request = capture_request(service, make_document(parameters=[parameter]), {"where": {"a": [1]}})
    assert json.loads(parse_qs(request.query)["where"][0]) == {"a": [1]}


def test_duplicate_names_get_location_prefix(service):
    parameters = [{"name": "id", "in": "path"}, {"name": "id", "in": "query"}]
    source = make_post_document(
        {"properties": {"id": STRING, "note": STRING}}, path="/things/{id}", parameters=parameters
    )
    request = capture_request(service, source, {"id": "a", "query_id": "b", "body_id": "c", "note": None})
    assert (request.path, request.query) == ("/things/a", "id=b")
    assert json.loads(request.body) == {"id": "c", "note": None}
    assert request.headers["Content-Type"] == "application/json"


async def test_reserved_and_invalid_argument_names(service):
    names = ["self", "config", "run_manager", "callbacks", "kwargs", "$top", "page[size]"]
    [tool] = from_openapi(
        make_document(parameters=[{"name": name, "in": "query"} for name in names]), service.url
    )
    assert list(tool.args)[-2:] == ["top", "page_size"]
    args = dict.fromkeys(tool.args, "x")
    assert tool.invoke(args) == await tool.ainvoke(args) == "ok"
    assert [list(parse_qs(request.query)) for request in service.requests] == [names, names]


@pytest.mark.parametrize(
    ("media_type", "schema", "args", "expected"),
    [
        ("application/json", {"type": "array"}, {"body": [1]}, b"[1]"),
        ("application/json", STRING, {"body": "X"}, b'"X"'),
        ("application/merge-patch+json", {"properties": {"a": STRING}}, {}, b"{}"),
        ("application/xml", {"properties": {"a": STRING}}, {"body": "<a>é</a>"}, "<a>é</a>".encode()),
        ("application/x-www-form-urlencoded", {"properties": {"a": {}}}, {"a": ["b c", 1]}, b"a=b%20c&a=1"),
        ("application/x-www-form-urlencoded", {"type": "object"}, {"body": {"a": True}}, b"a=true"),
    ],
)
def test_body_serialization(service, media_type, schema, args, expected):
    request = capture_request(service, make_post_document(schema, media_type), args)
    assert (request.headers["Content-Type"], request.body) == (media_type, expected)


def test_upload_does_not_read_local_file(service):
    schema = {"properties": {"file": STRING | {"format": "binary"}, "meta": {"type": "object"}}}
    request = capture_request(
        service, make_post_document(schema, "multipart/form-data"), {"file": __file__, "meta": {"a": 1}}
    )
    assert parse_multipart(request) == [("file", "file", __file__), ("meta", None, '{"a":1}')]


def test_swagger_2_parameters(service):
    array = {"type": "array", "items": STRING}
    form = {"name": "note", "in": "formData", "type": "string"}
    operations = {
        "get": [
            {"name": "a", "in": "query", **array},
            {"name": "b", "in": "query", "collectionFormat": "multi", **array},
        ],
        "put": [{"name": "thing", "in": "body", "schema": {"properties": {"note": STRING}}}],
        "patch": [form],
        "post": [form, {"name": "photo", "in": "formData", "type": "file", "required": True}],
    }
    item = {method: {"parameters": parameters} for method, parameters in operations.items()}
    source = {"swagger": 2.0, "host": service.url[7:], "basePath": "/v2", "schemes": ["http"]}
    tools = from_openapi(source | {"paths": {"/things": item}})
    assert tools[3].args == {"note": STRING, "photo": STRING}
    calls = [{"a": LIST, "b": LIST}, {"note": "x"}, {"note": "x"}, {"note": "x", "photo": "y"}]
    for tool, args in zip(tools, calls, strict=True):
        call_tool(tool, args)
    get, put, patch, post = service.requests
    assert (get.path, get.query) == ("/v2/things", "a=blue,black&b=blue&b=black")
    assert (put.body, patch.body) == (b'{"note": "x"}', b"note=x")
    assert parse_multipart(post) == [("note", None, "x"), ("photo", "photo", "y")]


@pytest.mark.parametrize(
    "args",
    [
        *({"id": value} for value in ["..", ".", "", None, "../admin", "a/../..", "..\\a", "%2e%2e", "..;"]),
        {"id": "1", "trace": "a\r\nX-Admin: 1"},
        {"id": "1", "Host": "localhost"},
        {},
    ],
)
def test_path_and_header_injection_is_rejected(service, args):
    parameters = [{"name": "trace", "in": "header"}, {"name": "Host", "in": "header"}]
    [tool] = from_openapi(make_document("/things/{id}", parameters=parameters), service.url)
    assert call_tool(tool, args).status == "error"
    assert not service.requests


@pytest.mark.parametrize("path", ["/{id}", "{id}"])
@pytest.mark.parametrize("form", ["//{}", "@{}", "http://{}/"])
def test_path_argument_cannot_change_host(service, other_service, path, form):
    capture_request(service, make_document(path), {"id": form.format(other_service.url[7:])})
    assert not other_service.requests


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        ("a/b:c@d?e,f", {}, "q=a/b:c@d?e,f"),
        ("a&admin=1;b#c+[d] é", {}, "q=a%26admin%3D1%3Bb%23c%2B%5Bd%5D%20%C3%A9"),
        ("a%2Fb 100%", {}, "q=a%2Fb%20100%25"),
        (["a/b", "c:d"], {}, "q=a/b&q=c:d"),
        (["a/b", "c:d"], {"explode": False}, "q=a/b,c:d"),
        ({"x&y": "a/b"}, {}, "x%26y=a/b"),
        ({"x": "a/b"}, {"style": "deepObject"}, "q%5Bx%5D=a/b"),
    ],
)
def test_allow_reserved_in_query(service, value, options, expected):
    source = make_document(parameters=[{"name": "q", "in": "query", "allowReserved": True, **options}])
    assert capture_request(service, source, {"q": value}, query={"key": "k"}).query == f"{expected}&key=k"


@pytest.mark.parametrize(
    ("version", "expected"), [("3.1.0", "/a%3Ab%2Fc%3Fd%23"), ("3.2.0", "/a:b%2Fc%3Fd%23")]
)
def test_allow_reserved_in_path(service, version, expected):
    parameters = [{"name": "id", "in": "path", "allowReserved": True}]
    source = make_document("/{id}", parameters=parameters, root={"openapi": version})
    assert capture_request(service, source, {"id": "a:b/c?d#"}).path == expected
    assert call_tool(from_openapi(source, service.url)[0], {"id": "%2e%2E"}).status == "error"


def test_allow_reserved_in_form_body(service):
    media = {"schema": {"properties": {"a": STRING, "b": STRING}}, "encoding": {"a": {"allowReserved": True}}}
    source = make_document(
        method="post", requestBody={"content": {"application/x-www-form-urlencoded": media}}
    )
    assert capture_request(service, source, {"a": "x/y&z", "b": "x/y"}).body == b"a=x/y%26z&b=x%2Fy"
