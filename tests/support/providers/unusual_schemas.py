"""Schemas that at least one provider or client rejects or tightens, each with arguments that it allows."""

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def create_object(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def create_case(schema, *values):
    """Return the case of a tool whose one parameter has `schema`."""
    return create_object(["value"], value=schema), [{"value": value} for value in values]


UNUSUAL_SCHEMAS = {
    "root_union": (
        {"anyOf": [create_object(["id"], id=INTEGER), create_object(["name"], name=STRING)]},
        [{"id": 1}, {"name": "a"}],
    ),
    "tagged_root_union": (
        {"oneOf": [create_object(["kind"], kind={"const": "a"}), create_object(["kind"], kind={"const": 2})]},
        [{"kind": "a"}, {"kind": 2}],
    ),
    "root_intersection": (
        {
            "allOf": [{"$ref": "#/$defs/Base"}, create_object(b=STRING)],
            "$defs": {"Base": create_object(["a"], a=INTEGER)},
        },
        [{"a": 1}, {"a": 1, "b": "x"}],
    ),
    "root_negation": (create_object(a=STRING) | {"not": {"required": ["b"]}}, [{"a": "x"}]),
    "bracketed_name": (
        create_object(["page[size]"], **{"page[size]": INTEGER}) | {"additionalProperties": False},
        [{"page[size]": 1}],
    ),
    "recursive": (
        create_object(tree={"$ref": "#/$defs/Node"})
        | {"$defs": {"Node": create_object(children={"type": "array", "items": {"$ref": "#/$defs/Node"}})}},
        [{"tree": {"children": [{"children": [{}]}]}}],
    ),
    "draft_7_tuple": (
        create_object(pair={"type": "array", "items": [STRING, INTEGER], "additionalItems": False})
        | {"$schema": "http://json-schema.org/draft-07/schema#"},
        [{"pair": ["a", 1]}],
    ),
    "draft_4_bound": (
        create_object(size=INTEGER | {"minimum": 0, "exclusiveMinimum": True})
        | {"$schema": "http://json-schema.org/draft-04/schema#"},
        [{"size": 1}],
    ),
    "prefix_items": create_case(
        {"type": "array", "prefixItems": [STRING, INTEGER]}, ["a", 1], ["a", 1, True]
    ),
    "bare_array": create_case({"type": "array"}, [1, "a", {"b": 2}]),
    "integer_enum": create_case(INTEGER | {"enum": [1, 2]}, 1, 2),
    "nullable_enum": create_case({"type": ["string", "null"], "enum": ["a", None]}, "a", None),
    "mixed_enum": create_case({"enum": ["", "a", 1.5, False]}, "", "a", 1.5, False),
    "type_list": create_case({"type": ["string", "integer", "array", "null"]}, 1, "a", [1], None),
    "nullable_union": create_case({"anyOf": [STRING, INTEGER, NULL]}, "a", 1, None),
    "nullable_items": create_case({"type": "array", "items": {"type": ["integer", "null"]}}, [1, None]),
    "any_value": create_case(True, 1, "a", {"b": 1}, [2], None),
    "map": create_case({"type": "object"}, {"a": 1}),
    "nested_optional": create_case(
        create_object(inner=create_object(a={"type": ["string", "null"]}, b={"type": "object"})),
        {"inner": {"a": None}},
        {"inner": {"b": {"c": 1}}},
        {},
    ),
    "unicode_pattern": create_case(STRING | {"pattern": r"^\p{L}+$"}, "é"),
}
