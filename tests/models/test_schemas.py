"""Schema conversions only loosen a schema, and leave an ordinary one as it is."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator
from support.shop import TOOLS

from self_demos.models.gemini_schemas import convert_for_gemini
from self_demos.models.schemas import convert_for_claude, convert_to_portable
from self_demos.tools import Toolset

NAMES = st.sampled_from("ab")
SCALARS = st.sampled_from([None, True, 0, 1, 1.5, "", "a"])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=3) | st.dictionaries(NAMES, v), max_leaves=4)
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])


def extend_schemas(schemas):
    parts = st.lists(schemas, min_size=1, max_size=2)
    keywords = {
        "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
        "enum": st.lists(SCALARS, min_size=1, max_size=3),
        # jsonschema raises TypeError for a boolean `items` beside `additionalItems`.
        "items": schemas.map(lambda schema: schema if isinstance(schema, dict) else {}) | parts,
        "additionalItems": schemas,
        "properties": st.dictionaries(NAMES, schemas),
        "required": st.lists(NAMES, unique=True),
        **dict.fromkeys(["anyOf", "oneOf", "allOf"], parts),
        **dict.fromkeys(["not", "if", "then"], schemas),
    }
    entries = st.sampled_from(list(keywords)).flatmap(lambda key: st.tuples(st.just(key), keywords[key]))
    return st.lists(entries, max_size=3).map(dict)


SCHEMAS = st.recursive(st.booleans() | TYPES.map(lambda name: {"type": name}), extend_schemas, max_leaves=6)


@settings(deadline=None, derandomize=True, max_examples=200)
@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_portable_schema_accepts_whatever_the_original_does(parameter, values):
    schema = {"type": "object", "properties": {"value": parameter}}
    original = copy.deepcopy(schema)
    converted = convert_to_portable(schema)
    convert_for_gemini(schema)
    Draft202012Validator.check_schema(converted)
    assert (schema, convert_to_portable(converted)) == (original, converted)
    for args in ({"value": value} for value in values):
        assert Draft202012Validator(converted).is_valid(args) or not Draft7Validator(schema).is_valid(args)


@pytest.mark.parametrize("convert", [convert_to_portable, convert_for_claude])
def test_ordinary_schema_is_unchanged(convert):
    schemas = [definition.parameters for definition in Toolset(TOOLS)]
    assert list(map(convert, schemas)) == schemas


def test_recursion_through_nested_combinators_ends():
    child = {"allOf": [{"allOf": [{"$ref": "#/$defs/Node"}]}, {"required": []}]}
    schema = {"properties": {"root": child}, "$defs": {"Node": {"properties": {"child": child}}}}
    assert json.dumps(convert_for_gemini(schema)).count('"child"') == 1


def test_constraints_that_a_provider_cannot_express_move_to_the_description():
    schema = {"properties": {"page[size]": {"type": "integer", "enum": [10, 50], "description": "Rows."}}}
    assert '"page[size]" (optional): {"type": "integer"' in convert_for_claude(schema)["description"]
    assert convert_for_gemini(schema)["properties"]["page[size]"]["description"] == "Rows. One of [10, 50]."
