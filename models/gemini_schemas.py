"""Tool schemas for Gemini, whose `Schema` has one type, enums of strings only, and a `nullable` flag."""

import json
from typing import Any

from self_demos.models.schemas import (
    COMBINATORS,
    Schema,
    append_description,
    convert_to_portable,
    create_union,
    flatten_object,
    list_types,
    resolve_reference,
)

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_NULL: Schema = {"type": "null"}
# Gemini has no schema for "any value", and the client would substitute a string.
_ANY_ITEM: list[Schema] = [{"type": name} for name in ("string", "number", "boolean", "object")]
_ANY_VALUE: list[Schema] = [*_ANY_ITEM, {"type": "array", "items": {"anyOf": _ANY_ITEM}}, _NULL]


def convert_for_gemini(schema: Schema) -> Schema:
    """Return `schema` in the subset that Gemini accepts and that its LangChain client sends unchanged."""
    root = convert_to_portable(schema)
    result = _convert_object(root, root, ()) | _get_description(root)
    return result | {"properties": {n: _encode_nullable(s) for n, s in result.get("properties", {}).items()}}


def _convert_schema(schema: Schema, root: Schema, active_references: tuple[str, ...]) -> Schema:
    alternatives = _list_alternatives(schema, root, active_references)
    nullable = {"nullable": True} if _NULL in alternatives else {}
    typed = [alternative for alternative in alternatives if alternative != _NULL] or [{"type": "string"}]
    return _inherit_description(create_union(alternative | nullable for alternative in typed), schema)


def _list_described(schemas: list[Schema], root: Schema, active_references: tuple[str, ...]) -> list[Schema]:
    """Return the alternatives of all `schemas`, each with the description of the schema that it came from."""
    return [
        alternative if alternative == _NULL else _inherit_description(alternative, schema)
        for schema in schemas
        for alternative in _list_alternatives(schema, root, active_references)
    ]


def _list_alternatives(schema: Schema, root: Schema, active_references: tuple[str, ...]) -> list[Schema]:
    """Return schemas of one type each, which together accept every value of `schema`."""
    if reference := schema.get("$ref"):
        target = resolve_reference(reference, root)
        if reference in active_references:  # A recursive schema ends with its bare type.
            target = {"type": target["type"]} if "type" in target else {}
        return _list_described([target], root, (*active_references, reference))
    values = [schema["const"]] if "const" in schema else schema.get("enum", [])
    value_types = dict.fromkeys(_TYPE_NAMES.get(type(value), "null") for value in values)
    type_names = list_types(schema) or list(value_types) or (["object"] if "properties" in schema else [])
    if not type_names and (parts := schema.get("allOf")):
        if len(parts) == 1 or not flatten_object(schema, root)["properties"]:
            return _list_described(parts[:1], root, active_references)
        type_names = ["object"]
    if not type_names:
        branches = schema.get("anyOf") or schema.get("oneOf") or []
        return _list_described(branches, root, active_references) or _ANY_VALUE
    if schema.get("nullable") is True:
        type_names = [*type_names, "null"]
    return [_convert_typed(name, values, schema, root, active_references) for name in type_names]


def _convert_typed(
    type_name: str, values: list[Any], schema: Schema, root: Schema, active_references: tuple[str, ...]
) -> Schema:
    if type_name == "object":
        return _convert_object(schema, root, active_references)
    if type_name == "array":
        item_schemas = schema.get("prefixItems", [])
        if not item_schemas or schema.get("maxItems", len(item_schemas) + 1) > len(item_schemas):
            item_schemas = [*item_schemas, schema.get("items", {})]
        return {
            "type": "array",
            "items": _convert_schema(create_union(item_schemas), root, active_references),
        }
    strings = [value for value in values if isinstance(value, str)]
    if type_name == "string" and strings and all(strings):  # An empty string is rejected too.
        return {"type": "string", "enum": strings}
    if values and type_name != "null":
        return append_description({"type": type_name}, f"One of {json.dumps(values, ensure_ascii=False)}.")
    return {"type": type_name}


def _convert_object(schema: Schema, root: Schema, active_references: tuple[str, ...]) -> Schema:
    flat = flatten_object(schema, root, active_references)
    active_references = (*active_references, *_list_merged_references(schema))
    properties = {
        name: _encode_property(_convert_schema(property_schema, root, active_references))
        for name, property_schema in flat["properties"].items()
    }
    required = [name for name in flat["required"] if name in properties]
    return {"type": "object"} | ({"properties": properties, "required": required} if properties else {})


def _list_merged_references(schema: Schema) -> list[str]:
    parts = (part for key in COMBINATORS for part in schema.get(key, []))
    references = [reference for part in parts for reference in _list_merged_references(part)]
    return [*references, schema["$ref"]] if "$ref" in schema else references


def _encode_property(schema: Schema) -> Schema:
    """Wrap `schema` in a union of one if the client would tighten it, which it never does to a branch.

    The client makes every property of an object required, turns an object without properties into a string,
    keeps one branch of the union of an array's items, and drops `nullable`.
    """
    items, properties = schema.get("items", {}), schema.get("properties", {})
    is_open_object = schema.get("type") == "object" and len(schema.get("required", [])) < max(
        1, len(properties)
    )
    if not (is_open_object or "nullable" in schema or items.keys() & {"anyOf", "nullable"}):
        return schema
    return {"anyOf": [{k: v for k, v in schema.items() if k != "description"}]} | _get_description(schema)


def _encode_nullable(parameter: Schema) -> Schema:
    """Return a nullable scalar as a union with null, which the client sends as `nullable` at the root."""
    match parameter:
        case {"anyOf": [{"nullable": True, "type": "string" | "number" | "integer" | "boolean"} as scalar]}:
            return parameter | {"anyOf": [scalar, _NULL]}
    return parameter


def _inherit_description(schema: Schema, source: Schema) -> Schema:
    descriptions = dict.fromkeys(filter(None, [source.get("description"), schema.get("description")]))
    return schema | {"description": " ".join(descriptions)} if descriptions else schema


def _get_description(schema: Schema) -> Schema:
    return {"description": schema["description"]} if "description" in schema else {}
