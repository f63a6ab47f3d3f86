import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_core.utils.function_calling import convert_to_openai_tool
from support.openapi import (
    STRING,
    load_schema,
    make_document,
    make_post_document,
    make_reference,
)

from self_demos.core.errors import UsageError
from self_demos.tools import from_openapi


def test_openapi_3_0_keywords_become_json_schema():
    base = {"properties": {"id": STRING | {"readOnly": True}, "kind": STRING}, "required": ["id", "kind"]}
    properties = {
        "kind": {"enum": ["a"], "nullable": True},
        "age": {"type": "integer", "format": "int32", "minimum": 0, "exclusiveMinimum": True},
        "name": STRING | {"pattern": r"\p{L}+", "maxLength": "many", "required": True},
        "quoted": {"minimum": "-1.5", "maximum": "9", "maxLength": "3"},
        "level": {"oneOf": [{"const": 1, "title": "LOW"}, {"const": 2, "title": "HIGH"}]},
        "tags": {"oneOf": [{"type": "null"}, {"type": "array"}]},
    }
    schema = load_schema(
        make_post_document(
            {"allOf": [make_reference("Base"), {"properties": properties}]}, schemas={"Base": base}
        )
    )
    assert schema["required"] == ["kind"]
    assert schema["properties"] == {
        "kind": {"type": ["string", "null"], "enum": ["a", None]},
        "age": {"type": "integer", "exclusiveMinimum": 0},
        "name": STRING,
        "quoted": {"minimum": -1.5, "maximum": 9, "maxLength": 3},
        "level": {"enum": [1, 2], "description": "1: LOW, 2: HIGH"},
        "tags": {"type": ["array", "null"], "items": {}},
    }


@pytest.mark.parametrize("keyword", ["properties", "anyOf", "allOf"])
def test_exponential_references_are_bounded(keyword):
    def make_children(target):
        return (
            {name: make_reference(target) for name in "abcd"}
            if keyword == "properties"
            else [make_reference(target)] * 4
        )

    schemas = {f"S{index}": {keyword: make_children(f"S{(index + 1) % 40}")} for index in range(40)}
    assert len(json.dumps(load_schema(make_post_document(make_reference("S0"), schemas=schemas)))) < 8_000


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)
SCHEMAS = st.recursive(
    st.sampled_from(
        [{}, STRING, {"type": "null"}, {"type": "integer", "minimum": 1}, {"const": 1}, {"enum": ["a", None]}]
    ),
    lambda inner: (
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=3))
        | st.fixed_dictionaries({"type": st.just("array"), "items": inner | st.just(make_reference("S"))})
        | st.fixed_dictionaries(
            {
                "type": st.just("object"),
                "properties": st.dictionaries(KEYS, inner | st.just(make_reference("S"))),
            },
            optional={"required": st.lists(KEYS, unique=True), "additionalProperties": st.just(False)},
        )
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(SCHEMAS, st.lists(VALUES, min_size=10, max_size=10))
def test_inlining_preserves_valid_values(schema, values):
    source = make_post_document({"properties": {"value": make_reference("S")}}, schemas={"S": schema})
    original, converted = (
        Draft202012Validator(source | make_reference("S")),
        Draft202012Validator(load_schema(source)),
    )
    assert all(converted.is_valid({"value": value}) for value in values if original.is_valid(value))


def test_invalid_examples_are_dropped():
    examples = {
        "one": {"value": {"n": 1}},
        "bad": {"value": {"n": "two"}},
        "external": {"$ref": "external.yaml"},
    }
    schema = {"properties": {"n": {"type": "integer", "example": "x"}}, "required": ["n"]}
    body = {"content": {"application/json": {"schema": schema, "examples": examples}}}
    parameters = [{"name": "day", "in": "query", "schema": STRING, "example": "20270104"}]
    [tool] = from_openapi(
        make_document(method="put", parameters=parameters, requestBody=body), "http://127.0.0.1"
    )
    assert tool.metadata["examples"] == [{"day": "20270104", "n": 1}]
    assert tool.args == {"day": STRING | {"examples": ["20270104"]}, "n": {"type": "integer"}}


def test_tool_names_read_only_flags_and_filters():
    paths = {
        "/a/{id}": {"get": {"tags": ["x"]}, "head": {"operationId": "pets.list"}},
        "/b": {"post": {"operationId": "pets/list", "tags": ["x"]}, "options": {"operationId": "long" * 20}},
    }
    source = {"openapi": "3.1.0", "paths": paths}

    def load_read_only_flags(**filters):
        return {
            tool.name: tool.metadata["read_only"]
            for tool in from_openapi(source, "http://127.0.0.1", **filters)
        }

    *short, long = load_read_only_flags().items()
    assert short == [("get_a_id", True), ("pets_list", True), ("pets_list_2", False)]
    assert (len(long[0]), long[1]) == (64, False)
    assert list(load_read_only_flags(tags=["x"])) == ["get_a_id", "pets_list_2"]
    assert list(load_read_only_flags(names=["pets/list", "get_a_id"])) == ["get_a_id", "pets_list_2"]
    with pytest.raises(UsageError, match=r"no operation has the name 'pet_list'.*\['pets_list'"):
        load_read_only_flags(names=["pet_list"])


@pytest.mark.parametrize(
    "port",
    [
        {"type": "string", "format": "int-or-string"},
        {"type": "integer", "format": "int-or-string"},
        {"type": "string", "x-kubernetes-int-or-string": True},
        {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, STRING]},
        {"format": "int-or-string", "oneOf": [{"type": "integer"}, STRING]},
    ],
)
def test_int_or_string_accepts_both_types(port):
    ports = {"type": "array", "items": {"allOf": [make_reference("Port")]}}
    source = make_post_document({"properties": {"port": port, "ports": ports}}, schemas={"Port": port})
    validator = Draft202012Validator(load_schema(source))
    assert validator.is_valid({"port": 80, "ports": [80, "http"]})
    assert validator.is_valid({"port": "25%"})
    assert not validator.is_valid({"ports": [1.5]})


def test_property_named_ref_is_not_dereferenced():
    nested = {"properties": {"$ref": STRING, "title": STRING}, "additionalProperties": False}
    [tool] = from_openapi(make_post_document({"properties": {"schema": nested}}), "http://127.0.0.1")
    parameters = convert_to_openai_tool(tool)["function"]["parameters"]
    assert Draft202012Validator(parameters).is_valid({"schema": {"$ref": "#/a", "title": "b"}})
