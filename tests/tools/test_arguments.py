"""Validating and coercing arguments."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from self_demos.tools import Toolset
from self_demos.tools.coercion import coerce_tool_call

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
RECORD = {"type": "object", "properties": {"id": INTEGER}, "required": ["id"]}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def create_toolset(schema, **root):
    return Toolset([{"name": "find_all", "parameters": {"properties": {"value": schema}} | root}])


def coerce_value(schema, value, **root):
    return coerce_tool_call({"name": "find_all", "args": {"value": value}}, create_toolset(schema, **root))[
        "args"
    ]["value"]


@pytest.mark.parametrize(
    ("schema", "root", "valid", "invalid"),
    [
        ({"multipleOf": 0.01}, {}, 19.99, 19.999),
        ({"pattern": r"^\p{L}+$"}, {}, "José", "R2D2"),
        ({"pattern": r"^(?<year>\d{4})$"}, {}, "2027", "27"),
        ({"items": [INTEGER, STRING]}, DRAFT_7, [1, "a"], ["a", 1]),
        ({"prefixItems": [INTEGER, STRING]}, {}, [1, "a"], ["a", 1]),
        (
            {"minimum": 0, "exclusiveMinimum": True},
            {"$schema": "http://json-schema.org/draft-04/schema#"},
            0.5,
            0,
        ),
    ],
)
def test_keyword_follows_its_dialect(schema, root, valid, invalid):
    toolset = create_toolset(schema, **root)
    errors = [
        toolset.find_blocking_errors({"name": "find_all", "args": {"value": value}})
        for value in (valid, invalid)
    ]
    assert list(map(bool, errors)) == [False, True]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "text"},
        {"pattern": "[^"},
        {"pattern": "^(a|a)*$"},
        {"$ref": "http://127.0.0.1:9/a.json"},
        {"enum": 5},
    ],
)
def test_schema_that_cannot_be_evaluated_blocks_nothing(schema):
    assert (
        create_toolset(schema).find_blocking_errors({"name": "find_all", "args": {"value": "a" * 50 + "!"}})
        == []
    )


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (INTEGER, "5", 5),
        (STRING, 90210, "90210"),
        ({"type": "boolean"}, "True", True),
        ({"enum": ["ASC", "DESC"]}, "asc", "ASC"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": STRING}, "[1]", ["1"]),
        ({"type": ["integer", "null"]}, "null", None),
        ({"anyOf": [INTEGER, NULL]}, "None", None),
        ({"oneOf": [RECORD, {"type": "array"}]}, '{"id": "7"}', {"id": 7}),
        ({"type": "object", "additionalProperties": INTEGER}, {"a": "1"}, {"a": 1}),
        ({"$ref": "#/$defs/record"}, {"ID": "7"}, {"id": 7}),
    ],
)
def test_invalid_value_is_coerced(schema, value, expected):
    assert repr(coerce_value(schema, value, **{"$defs": {"record": RECORD}})) == repr(expected)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (STRING, 3.10),
        (INTEGER, "007"),
        (INTEGER, "5.5"),
        ({"type": "number"}, "0.12345678901234567890123"),
        ({"type": "number"}, "NaN"),
        ({"enum": ["a_b", "A-B"]}, "ab"),
        ({"anyOf": [INTEGER, STRING]}, "5"),
        ({"anyOf": [STRING, NULL]}, "null"),
    ],
)
def test_lossy_ambiguous_or_valid_value_is_unchanged(schema, value):
    assert repr(coerce_value(schema, value)) == repr(value)


def test_name_is_respelled_and_an_invalid_optional_null_is_omitted():
    assert coerce_tool_call({"name": "findAll", "args": {"value": None}}, create_toolset(STRING)) == {
        "name": "find_all",
        "args": {},
    }


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.recursive(
        st.sampled_from([INTEGER, STRING, NULL, RECORD, {"enum": ["A", 1]}]),
        lambda inner: (
            inner.map(lambda s: {"type": "array", "items": s})
            | st.lists(inner, min_size=1, max_size=2).map(lambda s: {"anyOf": s})
        ),
        max_leaves=4,
    ),
    st.recursive(
        st.sampled_from([1, "1", "a", "null", "[1]", '{"id": 1}', {"id": "1"}]), st.lists, max_leaves=3
    ),
)
def test_coercion_changes_only_an_invalid_value_into_a_valid_one(schema, value):
    definition, coerced = create_toolset(schema)["find_all"], coerce_value(schema, value)
    is_valid = [not definition.validate_arguments({"value": item}) for item in (value, coerced)]
    assert coerced == value or is_valid == [False, True]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "function", "function": {"name": "find", "parameters": RECORD}},
        {"type": "function", "name": "find", "parameters": RECORD},
        {"name": "find", "input_schema": RECORD},
    ],
    ids=["chat completions", "responses", "anthropic"],
)
def test_bare_schema_is_read_in_each_providers_format(schema):
    assert Toolset([schema])["find"].parameters == RECORD
