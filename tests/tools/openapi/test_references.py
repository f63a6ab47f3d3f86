import json

import pytest
from support.openapi import (
    STRING,
    call_tool,
    capture_request,
    load_schema,
    make_post_document,
)

from self_demos.core.errors import UsageError
from self_demos.tools import from_openapi


def write_files(directory, files):
    """Write `files`, which maps relative paths to text or JSON data, and return the first path."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return directory / next(iter(files))


def make_referring_document(*references):
    return make_post_document(
        {"properties": {f"p{index}": {"$ref": value} for index, value in enumerate(references)}}
    )


def test_operation_reference_is_resolved(service):
    operation = {"operationId": "list_things", "tags": ["x"], "parameters": [{"name": "tag", "in": "query"}]}
    path_item = {"get": {"$ref": "#/x-operations/list", "summary": "List"}}
    source = {"openapi": "3.0.3", "paths": {"/things": path_item}, "x-operations": {"list": operation}}
    [tool] = from_openapi(source, service.url, tags=["x"])
    assert (tool.name, tool.description) == ("list_things", "List.")
    assert capture_request(service, source, {"tag": "a"}).query == "tag=a"


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        ({"$ref": "#/absent"}, "points to nothing"),
        ({"$ref": "list.yaml"}, "leaves the document"),
        ({"$ref": "#/paths/~1things/post"}, "cycle"),
        ({"$ref": "#/paths/~1things"}, "does not point to an operation"),
        ({"$ref": "#/x-schema"}, "does not point to an operation"),
        ({"$ref": None}, "quote a value"),
        ({"requestBody": {"$ref": "#/x-schema"}}, "does not point to a request body"),
    ],
)
def test_bad_operation_reference_is_rejected(operation, cause):
    with pytest.raises(UsageError, match=rf"POST /things: \$ref .*{cause}"):
        load_schema({"openapi": "3.0.3", "paths": {"/things": {"post": operation}}, "x-schema": STRING})


def test_references_resolve_against_their_own_file(service, tmp_path, monkeypatch):
    files = {
        "api.yaml": """
            openapi: 3.1.0
            info: {$ref: info.yaml}
            servers: [{$ref: server.json}]
            paths: {$ref: paths/index.yaml}
            components: {schemas: {$ref: models/index.yaml}}
            x-id: {type: boolean}
        """,
        "info.yaml": "title: Pets",
        "server.json": {"url": service.url},
        "paths/index.yaml": "/pets: {post: {$ref: ./pets/add%20pet.yaml}}",
        "paths/pets/add pet.yaml": """
            operationId: add_pet
            parameters: {$ref: parameters.yaml}
            requestBody:
              content:
                application/json:
                  schema: {$ref: '../../api.yaml#/components/schemas/Pet'}
                  examples: {a: {$ref: example.yaml}, b: {$ref: absent.yaml}}
            responses: {200: {$ref: absent.yaml}}
        """,
        "paths/pets/parameters.yaml": "- {name: dry_run, in: query, schema: {$ref: '../../api.yaml#/x-id'}}",
        "paths/pets/example.yaml": "value: {id: 7}",
        "models/index.yaml": "Pet: {$ref: pet.yaml}",
        "models/pet.yaml": """
            properties: {id: {$ref: '#/x-id'}, owner: {$ref: owner.yaml}}
            x-id: {type: integer}
        """,
        "models/owner.yaml": "properties: {$ref: owner-properties.yaml}",
        "models/owner-properties.yaml": "pet: {$ref: pet.yaml}",
    }
    write_files(tmp_path / "api", files)
    monkeypatch.chdir(tmp_path)
    [tool] = from_openapi("api/api.yaml")
    assert tool.name == "add_pet"
    assert tool.metadata == {"read_only": False, "toolset": "openapi:Pets", "examples": [{"id": 7}]}
    assert [schema["type"] for schema in tool.args.values()] == ["boolean", "integer", "object"]
    assert tool.args["owner"]["properties"]["pet"]["properties"]["id"] == {"type": "integer"}
    call_tool(tool, {"dry_run": True, "id": 7})
    assert (service.requests[0].query, service.requests[0].body) == ("dry_run=true", b'{"id": 7}')


@pytest.mark.parametrize(
    "reference",
    [
        "../outside.json",
        "%2e%2e%2foutside.json",
        "../api-sibling/outside.json",
        "nested.json",
        "file-link.json",
        "directory-link/outside.json",
        "{directory}/outside.json",
        "{directory}/api/inside.json",
        "file://{directory}/outside.json",
        "{url}/outside.json",
        "//{host}/outside.json",
    ],
)
def test_reference_outside_directory_is_rejected(service, tmp_path, reference):
    reference = reference.format(
        directory=tmp_path, url=service.url, host=service.url.removeprefix("http://")
    )
    files = {
        "api/api.json": make_referring_document(reference),
        "api/nested.json": {"$ref": "../outside.json"},
    }
    schemas = dict.fromkeys(["outside.json", "api/inside.json", "api-sibling/outside.json"], STRING)
    path = write_files(tmp_path, files | schemas)
    (tmp_path / "api/file-link.json").symlink_to(tmp_path / "outside.json")
    (tmp_path / "api/directory-link").symlink_to(tmp_path)
    with pytest.raises(UsageError, match=r"POST /things: \$ref .* leaves the document's directory"):
        load_schema(path)
    assert not service.requests


def test_symlink_inside_directory_is_followed(tmp_path):
    path = write_files(tmp_path, {"api.json": make_referring_document("link.json"), "data/a.json": STRING})
    (tmp_path / "link.json").symlink_to("data/a.json")
    assert load_schema(path)["properties"] == {"p0": STRING}


def test_url_and_mapping_cannot_refer_to_files(service, tmp_path, monkeypatch):
    write_files(tmp_path, {"a.json": STRING})
    monkeypatch.chdir(tmp_path)
    document = make_referring_document("a.json")
    service.respond = lambda request: (200, {}, json.dumps(document))
    for source in (document, f"{service.url}/api.json"):
        with pytest.raises(UsageError, match="read from a local file"):
            load_schema(source)
    assert [request.path for request in service.requests] == ["/api.json"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "is not a file"),
        ({"a.yaml/b.yaml": "{}"}, "is not a file"),
        ({"a.yaml": "a: [b"}, r"Cannot read .*a\.yaml: it is not valid JSON"),
        ({"a.yaml": ""}, "points to nothing"),
        ({"a.yaml": "$ref: b.yaml", "b.yaml": "$ref: a.yaml"}, "cycle"),
        ({"a.yaml": "$ref: 'a.yaml#/x'"}, "points to nothing"),
    ],
)
def test_bad_referenced_file_is_rejected(tmp_path, files, cause):
    document = {"openapi": "3.0.3", "paths": {"/things": {"get": {"$ref": "a.yaml"}}}}
    with pytest.raises(UsageError, match=cause):
        load_schema(write_files(tmp_path, {"api.json": document} | files))


ALIAS_TREE = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(17))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{}".ljust(11_000_000), "20,000,000 bytes in total"), (ALIAS_TREE, "2,000,000 values")],
    ids=["bytes", "values"],
)
def test_limits_apply_to_all_files_together(tmp_path, content, cause):
    files = {
        "once.json": make_referring_document("a.yaml", "./a.yaml"),
        "twice.json": make_referring_document("a.yaml", "b.yaml"),
        "a.yaml": content,
        "b.yaml": content,
    }
    assert load_schema(write_files(tmp_path, files))["properties"] == {"p0": {}, "p1": {}}
    with pytest.raises(UsageError, match=cause):
        load_schema(tmp_path / "twice.json")
