import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from langchain_core.utils.function_calling import convert_to_openai_tool

from self_demos.tools import Toolset
from self_demos.tools.mcp.schemas import convert_input_schema

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
DEFINITIONS = {
    "Text": STRING,
    "ById": {"type": "object", "properties": {"id": INTEGER}, "required": ["id"]},
    "ByName": {"properties": {"name": STRING}, "required": ["name"], "additionalProperties": False},
    "ByKey": {"oneOf": [{"$ref": "#/$defs/ById"}, {"$ref": "#/$defs/ByName"}]},
    "Counts": {"type": "object", "additionalProperties": INTEGER},
    "Pair": {"type": "array", "items": [INTEGER, {"$ref": "#/$defs/Text"}], "additionalItems": False},
}
TEXT, BY_ID, BY_NAME, BY_KEY, COUNTS, PAIR = ({"$ref": f"#/$defs/{name}"} for name in DEFINITIONS)
WIDE = {"properties": {f"field_{index}": STRING | {"description": "word " * 30} for index in range(80)}}

# Each case is a schema, calls that must be accepted, and calls that must be rejected.
CASES = {
    "draft_7_tuple": (
        DRAFT_7 | {"properties": {"a": PAIR}},
        [{"a": [1, "x"]}, {"a": [1]}],
        [{"a": ["x", 1]}, {"a": [1, "x", 2]}],
    ),
    "tuple_without_dialect": (
        {"properties": {"a": {"type": "array", "items": [INTEGER], "additionalItems": STRING}}},
        [{"a": [1, "x", "y"]}],
        [{"a": [1, 2]}],
    ),
    "prefix_items": (
        {"properties": {"a": {"type": "array", "prefixItems": [TEXT], "items": INTEGER}}},
        [{"a": ["x", 1]}],
        [{"a": [1]}, {"a": ["x", "y"]}],
    ),
    "draft_7_ref_siblings": (
        DRAFT_7 | {"properties": {"a": TEXT | {"maxLength": 1}}},
        [{"a": "long"}],
        [{"a": 1}],
    ),
    "draft_4_exclusive_minimum": (
        {"$schema": "http://json-schema.org/draft-04/schema#"}
        | {"properties": {"a": {"minimum": 0, "exclusiveMinimum": True}, "b": TEXT}},
        [{"a": 0.5}],
        [{"a": 0}],
    ),
    "root_any_of": (
        {"anyOf": [BY_ID, BY_NAME]},
        [{"id": 1}, {"name": "x"}],
        [{}, {"id": "x"}, {"name": "x", "other": 1}],
    ),
    "root_one_of_with_properties": (
        {"properties": {"note": TEXT}, "oneOf": [BY_ID, {"required": ["note"]}]},
        [{"id": 1, "note": "x"}, {"note": "x"}],
        [{}, {"id": 1, "note": 2}],
    ),
    "root_ref_to_union": (DRAFT_7 | BY_KEY, [{"id": 1}, {"name": "x"}], [{}]),
    "nested_union": ({"anyOf": [BY_KEY, COUNTS]}, [{"name": "x"}, {"a": 1, "b": 2}], [{"a": "x"}]),
    "cyclic_union": ({"anyOf": [{"$ref": "#"}, BY_ID, BY_NAME]}, [{"id": 1}, {"name": "x"}], []),
    "two_unions": (
        {"allOf": [{"anyOf": [BY_ID, {"properties": {"a": TEXT}}]}, {"anyOf": [WIDE, {"required": ["id"]}]}]},
        [{"id": 1, "a": "x", "field_3": "x"}],
        [],
    ),
    "wide_branch": (
        {"anyOf": [BY_ID, WIDE | {"required": ["field_79"]}]},
        [{"field_79": "x"}],
        [{"field_79": 1}],
    ),
    "root_map": ({"additionalProperties": TEXT}, [{}, {"a": "x"}], [{"a": 1}]),
    "root_ref_to_map": (COUNTS, [{"a": 1}], [{"a": "x"}]),
    "open_root": (
        {"properties": {"a": TEXT}, "additionalProperties": {}},
        [{"a": "x", "b": [1]}],
        [{"a": 1}],
    ),
    "root_pattern_properties": (
        {"patternProperties": {"^x-": TEXT}, "allOf": [{"patternProperties": {"^n-": INTEGER}}]},
        [{"x-a": "x", "n-a": 1}],
        [{"x-a": 1}],
    ),
    "nested_map": ({"properties": {"a": COUNTS}}, [{"a": {"b": 1}}], [{"a": {"b": "x"}}]),
    "conditional": (
        {"properties": {"a": TEXT}, "if": {"required": ["a"]}, "then": {"properties": {"b": INTEGER}}},
        [{"a": "x", "b": 1}],
        [{"a": 1}],
    ),
    "dangling_ref": ({"properties": {"a": {"$ref": "#/absent"}, "b": TEXT}}, [{"a": [1]}], [{"b": 1}]),
    "external_ref": ({"properties": {"a": {"$ref": "other.json#/A"}, "b": TEXT}}, [{"a": 1}], [{"b": 1}]),
    "dangling_root_ref": ({"$ref": "#/absent"}, [{"a": 1}], []),
    "dangling_branch": ({"anyOf": [BY_ID, {"$ref": "#/absent"}]}, [{"a": 1}], []),
    "non_string_ref": ({"properties": {"a": {"$ref": 5}}}, [{"a": 1}], []),
    "property_named_ref": ({"properties": {"$ref": STRING, "a": STRING}}, [{"$ref": "x"}], [{"a": 1}]),
    "unknown_type": ({"properties": {"a": {"type": "str"}, "b": INTEGER}}, [{"a": "x"}], [{"b": "x"}]),
    "wrong_keyword_types": (
        {"properties": {"a": {"allOf": 1, "properties": [1], "enum": "x", "required": True}, "b": "string"}},
        [{"a": {"c": 1}, "b": "x"}],
        [],
    ),
    "wrong_root_keywords": (
        {"type": "dict", "properties": ["a"], "required": "a", "$schema": 7},
        [{"a": 1}],
        [],
    ),
    "null_root_keywords": ({"properties": None, "required": None}, [{}], []),
}


@pytest.fixture(scope="module")
def tools(load_echo_tools):
    """The tools of one server that lists all cases, so that each must load beside the malformed ones."""
    definitions = []
    for name, (schema, _, _) in CASES.items():
        uses_pair = "Pair" in json.dumps(schema)
        shared = {key: value for key, value in DEFINITIONS.items() if key != "Pair" or uses_pair}
        definitions.append({"name": name, "inputSchema": {"type": "object", "$defs": shared} | schema})
    return load_echo_tools(definitions)


@pytest.mark.parametrize("name", CASES)
def test_converted_schema_validates_calls(tools, name):
    _, valid_calls, invalid_calls = CASES[name]
    toolset = Toolset(tools.values())
    Draft202012Validator.check_schema(tools[name].args_schema)
    for arguments in valid_calls:
        assert toolset.validate_call({"name": name, "args": arguments}) == []
        assert json.loads(tools[name].invoke(arguments)) == arguments
    for arguments in invalid_calls:
        assert toolset.validate_call({"name": name, "args": arguments})


def test_valid_schema_without_ref_is_unchanged(load_echo_tools):
    properties = {"a": {"type": "array", "items": [INTEGER]}, "b": {"pattern": r"^\p{L}$"}}
    schema = DRAFT_7 | {"type": "object", "properties": properties, "anyOf": [{"required": ["a"]}]}
    assert load_echo_tools([{"name": "a", "inputSchema": schema}])["a"].args_schema == schema


def test_ecmascript_pattern_survives_inlining(load_echo_tools):
    name_schema = STRING | {"pattern": r"^(?<first>\p{Lu})\p{L}*$", "default": "Zoë"}
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/Name"}}, "$defs": {"Name": name_schema}}
    assert load_echo_tools([{"name": "a", "inputSchema": schema}])["a"].args == {"a": name_schema}


def test_malformed_tools_are_isolated(load_echo_tools, caplog):
    schema = {"type": "object", "properties": {"a": INTEGER}}
    definitions = [
        {"name": "no_schema"},
        {"name": "valid", "inputSchema": schema},
        {"name": "bad_output", "inputSchema": schema, "outputSchema": {"type": "array", "$ref": "#/absent"}},
        {"name": "bad_description", "inputSchema": schema, "description": ["a"]},
        "not a tool",
        {"name": "dangling", "inputSchema": schema | {"$ref": "#/absent"}},
    ]
    tools = load_echo_tools(definitions)
    results = {name: tool.invoke({"a": 1}) for name, tool in tools.items()}
    assert results == dict.fromkeys(["no_schema", "valid", "bad_output", "dangling"], '{"a": 1}')
    assert "'bad_description': its 'description' is invalid" in caplog.text
    assert "'dangling' has an unresolvable $ref: '#/absent'" in caplog.text


def test_long_reference_chain_leaves_arguments_open(load_echo_tools):
    chain = {str(index): {"$ref": f"#/$defs/{index + 1}"} for index in range(1000)}
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": chain}
    assert load_echo_tools([{"name": "a", "inputSchema": schema}])["a"].args == {"a": {}}


KEYWORDS = st.sampled_from(
    """a $ref type properties required items prefixItems additionalItems anyOf oneOf allOf enum const then
    additionalProperties patternProperties pattern default description minimum title""".split()  # noqa: SIM905
)
ARBITRARY_VALUES = st.recursive(
    st.sampled_from([None, True, False, 1, "a", "object", "array", "#", "#/properties", "#/anyOf/0", "("]),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYWORDS, children, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.dictionaries(KEYWORDS, ARBITRARY_VALUES, max_size=3), ARBITRARY_VALUES)
def test_arbitrary_schema_converts_to_valid_schema(root, argument):
    schema = convert_input_schema("a", root | {"type": "object", "properties": {"a": argument}})
    parameters = convert_to_openai_tool(schema | {"title": "a"})["function"]["parameters"]
    Draft202012Validator(Draft202012Validator.META_SCHEMA).validate(parameters)


def test_output_schema_declares_a_supplier(load_echo_tools):
    def define_lookup(name, result):
        output_schema = {"type": "object", "title": f"{name}Output", "properties": {"result": result}}
        annotations = {"readOnlyHint": True}
        return {"name": name, "inputSchema": {}, "outputSchema": output_schema, "annotations": annotations}

    definitions = [
        define_lookup("inbox", {"type": "array", "items": {"properties": {"ticket_id": {}, "user_id": {}}}}),
        define_lookup("search_tickets", {"type": "string"}),
        {"name": "assign", "inputSchema": {"properties": {"ticket_id": {}, "user_id": {}}}},
    ]
    toolset = Toolset(load_echo_tools(definitions).values())
    inbox, search, assign = toolset
    assert toolset.dependencies.find_suppliers(assign, "ticket_id") == [search, inbox]
    assert toolset.dependencies.find_key_field(inbox, assign, "ticket_id") == "ticket_id"
    assert toolset.dependencies.find_suppliers(assign, "user_id") == []
