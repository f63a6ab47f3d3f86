"""Tool schemas in a form that providers accept.

A provider rejects the whole request for one schema that it cannot read. These conversions depend only on the
schema, and only loosen it. Calls are still validated against the original.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from jsonpointer import JsonPointerException, resolve_pointer

type Schema = dict[str, Any]
type SchemaConverter = Callable[[Schema], Schema]

JSON_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
COMBINATORS = ("allOf", "anyOf", "oneOf")

_SCHEMA_KEYWORDS = {"items", "additionalProperties", "unevaluatedProperties", "unevaluatedItems"}
_SCHEMA_KEYWORDS |= {"propertyNames", "contains", "not", "if", "then", "else"}
_SCHEMA_MAP_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(["description", "title", "format", "pattern", "$ref"], (str,)),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], (int, float)),
    **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], (int,)),
    **dict.fromkeys(["minProperties", "maxProperties"], (int,)),
    **dict.fromkeys(["uniqueItems", "deprecated", "readOnly", "writeOnly"], (bool,)),
    **dict.fromkeys(["enum", "examples", "required", "prefixItems", *COMBINATORS], (list,)),
    **dict.fromkeys(_SCHEMA_KEYWORDS, (dict, bool)),
    **dict.fromkeys(_SCHEMA_MAP_KEYWORDS, (dict,)),
    "multipleOf": (int, float),
    "type": (str, list),
    "$schema": (),  # The result is in draft 2020-12, whichever dialect this names.
}
_CLAUDE_PROPERTY_NAME = re.compile("[a-zA-Z0-9_.-]{1,64}")


def convert_to_portable(schema: Schema) -> Schema:
    """Return `schema` in draft 2020-12, with a plain object at its root and `items` in every array."""
    root = _normalize_schema(schema, schema, ())
    if root.keys() & {*COMBINATORS, "$ref", "enum", "const", "not"}:
        root = flatten_object(root, root)
    return root | {"type": "object", "properties": root.get("properties", {})}


def convert_for_claude(schema: Schema) -> Schema:
    """Return the portable schema, with parameters whose names Claude rejects moved to its description."""
    schema = convert_to_portable(schema)
    moved = {name: s for name, s in schema["properties"].items() if not _CLAUDE_PROPERTY_NAME.fullmatch(name)}
    if not moved:
        return schema
    required = schema.get("required", [])
    notes = (
        f"{json.dumps(name)} ({'required' if name in required else 'optional'}): {json.dumps(moved[name])}"
        for name in moved
    )
    schema = _omit_keys(schema, ["additionalProperties", "unevaluatedProperties"]) | {
        "properties": _omit_keys(schema["properties"], moved),
        "required": [name for name in required if name not in moved],
    }
    return append_description(schema, f"Further properties: {'; '.join(notes)}.")


def flatten_object(schema: Schema, root: Schema, active_references: tuple[str, ...] = ()) -> Schema:
    """Merge the `$ref`, `allOf`, `anyOf` and `oneOf` of an object's schema into its own properties."""
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    groups = [[part] for part in schema.get("allOf", [])] + [schema.get("anyOf"), schema.get("oneOf")]
    if (reference := schema.get("$ref")) and reference not in active_references:
        groups.append([resolve_reference(reference, root)])
        active_references = (*active_references, reference)
    result = _omit_keys(schema, [*COMBINATORS, "$ref", "enum", "const", "not", "unevaluatedProperties"])
    for group in filter(None, groups):
        branches = [flatten_object(branch, root, active_references) for branch in group]
        for name in dict.fromkeys(name for branch in branches for name in branch["properties"]):
            alternatives = (b["properties"][name] for b in branches if name in b["properties"])
            properties.setdefault(name, create_union(alternatives))
        name_lists = [branch["required"] for branch in branches]
        required += [name for name in name_lists[0] if all(name in names for names in name_lists)]
        if len(options := dict.fromkeys(", ".join(names) for names in name_lists)) > 1 and all(options):
            result = append_description(result, f"Requires ({') or ('.join(options)}).")
    return result | {"properties": properties, "required": list(dict.fromkeys(required))}


def create_union(schemas: Iterable[Schema]) -> Schema:
    """Return a schema that accepts what any of `schemas` accepts."""
    distinct = list({json.dumps(schema, default=str): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def append_description(schema: Schema, sentence: str) -> Schema:
    return schema | {"description": f"{schema.get('description', '')} {sentence}".strip()}


def resolve_reference(reference: str, root: Schema) -> Schema:
    """Return the target of a local `$ref`, or the schema of any value if there is none."""
    with suppress(JsonPointerException):
        if reference.startswith("#") and isinstance(target := resolve_pointer(root, reference[1:]), dict):
            return target
    return {}


def _normalize_schema(schema: object, root: Schema, active_references: tuple[str, ...]) -> Schema:
    """Return `schema` without the keywords that are invalid in draft 2020-12, at any depth."""
    if not isinstance(schema, dict):
        return {}
    source = {key: value for key, value in _upgrade_tuple(schema).items() if _is_valid_keyword(key, value)}
    if (reference := source.get("$ref")) is not None and not _is_definition(reference, root):
        # Any other target may be missing, or be moved by the conversion.
        target = {} if reference in active_references else resolve_reference(reference, root)
        return _normalize_schema(target | _omit_keys(source, ["$ref"]), root, (*active_references, reference))
    result = dict(source)
    for key, value in source.items():
        if key in _SCHEMA_MAP_KEYWORDS:
            result[key] = {name: _normalize_schema(s, root, active_references) for name, s in value.items()}
        elif key in (*COMBINATORS, "prefixItems"):
            result[key] = [_normalize_schema(part, root, active_references) for part in value]
        elif key in _SCHEMA_KEYWORDS and (isinstance(value, dict) or key == "items"):
            result[key] = _normalize_schema(value, root, active_references)
        elif key == "required":
            result[key] = list(dict.fromkeys(name for name in value if isinstance(name, str)))
    # Under these keywords, a looser subschema can reject more values.
    changed_keys = [key for key in ("not", "if", "oneOf") if result.get(key) != source.get(key)]
    if "oneOf" in changed_keys:
        result.setdefault("anyOf", result["oneOf"])
    if "array" in list_types(result):
        result.setdefault("items", {})
    return _omit_keys(result, changed_keys)


def list_types(schema: Schema) -> list[Any]:
    """Return the `type` of `schema` as a list, which is empty if it has none."""
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def _upgrade_tuple(schema: Schema) -> Schema:
    """Rewrite a draft-07 tuple with `prefixItems`, and `items: false` as a maximum length."""
    if isinstance(items := schema.get("items"), list):
        remaining_items = schema.get("additionalItems", {})
        schema = _omit_keys(schema, ["additionalItems"]) | {"prefixItems": items, "items": remaining_items}
    if schema.get("items") is False and isinstance(prefix := schema.get("prefixItems", []), list):
        return {"maxItems": len(prefix)} | schema
    return schema


def _is_valid_keyword(key: str, value: Any) -> bool:
    if key in _VALUE_TYPES and not any(_has_json_type(value, kind) for kind in _VALUE_TYPES[key]):
        return False
    if key == "type":
        names = list_types({key: value})
        return bool(names) and all(name in JSON_TYPES and names.count(name) == 1 for name in names)
    if key == "pattern":
        try:
            re.compile(value)  # OpenAI rejects a pattern that `re` cannot compile, such as `\p{L}`.
        except re.error:
            return False
    return value != [] or key not in (*COMBINATORS, "prefixItems")


def _has_json_type(value: object, kind: type) -> bool:
    return isinstance(value, kind) and isinstance(value, bool) == (kind is bool)


def _is_definition(reference: str, root: Schema) -> bool:
    return bool(
        re.fullmatch(r"#/(\$defs|definitions)/[^/]+", reference) and resolve_reference(reference, root)
    )


def _omit_keys(mapping: Schema, keys: Iterable[str]) -> Schema:
    omitted_keys = set(keys)
    return {key: value for key, value in mapping.items() if key not in omitted_keys}
