import json

import pytest
from jsonschema import Draft202012Validator
from support.openapi import (
    STRING,
    call_tool,
    capture_request,
    load_schema,
    make_document,
    make_post_document,
)

from self_demos.tools import from_openapi

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"
NDJSON = "application/x-ndjson"
KUBERNETES_TYPES = [JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH]
OPERATIONS = [{"op": "replace", "path": "/spec/replicas", "value": 3}]
OBJECT = {"spec": {"replicas": 3}}


def make_swagger_patch(media_types, schema):
    parameters = [{"name": "body", "in": "body", "required": True, "schema": schema}]
    return {
        "swagger": "2.0",
        "paths": {"/things": {"patch": {"consumes": media_types, "parameters": parameters}}},
    }


def make_openapi_patch(media_types, schema):
    content = {media_type: {"schema": schema} for media_type in media_types}
    return make_document(method="patch", requestBody={"content": content})


@pytest.mark.parametrize("make_source", [make_swagger_patch, make_openapi_patch])
@pytest.mark.parametrize(
    ("media_types", "schema_type", "body", "expected"),
    [
        (KUBERNETES_TYPES, "object", OBJECT, MERGE_PATCH),
        (KUBERNETES_TYPES, "object", OPERATIONS, JSON_PATCH),
        (KUBERNETES_TYPES[::-1], "object", OBJECT, STRATEGIC_PATCH),
        (KUBERNETES_TYPES[::-1], "object", OPERATIONS, JSON_PATCH),
        ([JSON_PATCH, APPLY_PATCH], "object", OBJECT, APPLY_PATCH),
        ([f"{JSON_PATCH}; charset=utf-8", "*/*"], "object", OBJECT, JSON),
        ([JSON_PATCH], "object", OPERATIONS, JSON_PATCH),
        ([MERGE_PATCH, JSON, JSON_PATCH], "array", OPERATIONS, JSON_PATCH),
        ([JSON_PATCH, JSON], "array", [1, 2], JSON),
        ([NDJSON, JSON], "array", [1, 2], JSON),
    ],
)
def test_media_type_matches_body_shape(service, make_source, media_types, schema_type, body, expected):
    source = make_source(media_types, {"type": schema_type})
    assert Draft202012Validator(load_schema(source)).is_valid({"body": body})
    request = capture_request(service, source, {"body": body})
    assert (request.headers["Content-Type"], json.loads(request.body)) == (expected, body)


@pytest.mark.parametrize(("media_types", "expected"), [(KUBERNETES_TYPES, MERGE_PATCH), ([JSON_PATCH], JSON)])
def test_fields_are_not_sent_as_json_patch(service, media_types, expected):
    request = capture_request(service, make_openapi_patch(media_types, {"properties": {"spec": {}}}), OBJECT)
    assert (request.headers["Content-Type"], json.loads(request.body)) == (expected, OBJECT)


def test_arguments_come_from_the_selected_media_type():
    content = {
        JSON_PATCH: {"schema": {"properties": {"op": STRING, "path": STRING}}},
        MERGE_PATCH: {"schema": {"properties": {"name": STRING}}},
    }
    source = make_document(method="patch", requestBody={"content": content})
    assert load_schema(source)["properties"] == {"name": STRING}


def test_object_is_rejected_if_only_json_patch_is_offered(service):
    [tool] = from_openapi(make_openapi_patch([JSON_PATCH], {"type": "object"}), service.url)
    assert tool.args["body"]["type"] == "array"
    message = call_tool(tool, {"body": OBJECT})
    assert (message.status, service.requests) == ("error", [])
    assert "must be a list" in message.content


def test_json_lines_body_has_one_line_per_item(service):
    source = make_post_document({"type": "array"}, NDJSON)
    assert capture_request(service, source, {"body": [{"a": 1}, {"a": 2}]}).body == b'{"a": 1}\n{"a": 2}\n'
