"""Converting a document's schemas to JSON Schema 2020-12 that has no `$ref` and a bounded size.

A schema is only ever loosened, so every call that the source schema accepts stays valid.
"""

import json
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from self_demos.core.documents import Json
from self_demos.tools.keywords import Dialect, convert_keywords, is_nullable

MAX_NESTED_CHARS = 6_000
MAX_ARGUMENT_DESCRIPTION_CHARS = 400
MAX_NESTED_DESCRIPTION_CHARS = 120

_MIN_SUBSCHEMA_CHARS = len('"a": {}, ')
_COMPOSITION_KEYWORDS = ("$ref", "allOf", "oneOf", "anyOf")
_ANNOTATIONS = ("title", "description", "default", "example", "examples", "nullable", "readOnly")


class SchemaInliner:
    """Inlines the schemas of one document. `get_target` returns the value that a `$ref` points to."""

    def __init__(self, get_target: Callable[[Any], Any], dialect: Dialect) -> None:
        self._get_target = get_target
        self._dialect = dialect
        # Each entry holds a reference to its node, so that the node's id is not reused.
        self._merge_cache: dict[int, tuple[Json, Json]] = {}

    def merge_schema(self, node: Any) -> Json:
        """Return the top level of `node`, with `$ref`, `allOf` and unions of one type and null merged in."""
        if not isinstance(node, dict):
            return {}
        if id(node) not in self._merge_cache:
            self._merge_cache[id(node)] = node, {}  # Ends the recursion of a schema that includes itself.
            self._merge_cache[id(node)] = node, _combine_parts(self._list_parts(node))
        return self._merge_cache[id(node)][1]

    def get_writable_properties(self, node: Any) -> tuple[Json, list[str]]:
        """Return the properties and required names of an object schema, without the `readOnly` ones."""
        schema = self.merge_schema(node)
        properties = schema.get("properties", {})
        read_only_names = {
            name for name, child in properties.items() if self.merge_schema(child).get("readOnly") is True
        }
        return (
            {name: child for name, child in properties.items() if name not in read_only_names},
            [name for name in schema.get("required", []) if name not in read_only_names],
        )

    def inline_arguments[Key](self, arguments: Mapping[Key, Any]) -> dict[Key, Json]:
        """Return each argument's schema, with subschemas added breadth-first up to `MAX_NESTED_CHARS`."""
        inlined = {
            key: convert_keywords(self.merge_schema(node), self._dialect, MAX_ARGUMENT_DESCRIPTION_CHARS)
            for key, node in arguments.items()
        }
        queue = deque((inlined[key], node, frozenset[int]()) for key, node in arguments.items())
        remaining_chars = MAX_NESTED_CHARS
        while queue:
            output, node, ancestor_ids = queue.popleft()
            child_count = sum(len(self.merge_schema(node).get(key, ())) for key in ("properties", "anyOf"))
            if id(node) in ancestor_ids or child_count * _MIN_SUBSCHEMA_CHARS > remaining_chars:
                continue
            keywords, children = self._convert_subschemas(node)
            size = len(json.dumps(keywords)) if keywords else 0
            if size <= remaining_chars:
                remaining_chars -= size
                output |= keywords
                queue.extend((converted, child, ancestor_ids | {id(node)}) for converted, child in children)
        return inlined

    def _list_parts(self, node: Json) -> list[Json]:
        """Return the merged schemas that apply with `node`, followed by its own keywords."""
        if "$ref" in node and self._dialect is Dialect.DRAFT_7:
            node = {key: value for key, value in node.items() if key in ("$ref", *_ANNOTATIONS)}
        own_keywords = {key: value for key, value in node.items() if key not in _COMPOSITION_KEYWORDS}
        if isinstance(reference := get_mapping(node, "properties").get("$ref"), str):
            # Not standard, but split documents keep a `properties` map in a file of its own.
            own_keywords["properties"] = self._get_target(reference)
        parts = [self._get_target(node["$ref"])] if "$ref" in node else []
        parts += get_list(node, "allOf")
        # Loosened branches can overlap, so `oneOf` becomes `anyOf`.
        branches = get_list(node, "oneOf") or get_list(node, "anyOf")
        non_null_branches = [branch for branch in branches if not _is_null(self.merge_schema(branch))]
        if len(non_null_branches) == 1:
            parts += non_null_branches
            if len(branches) > 1:
                own_keywords["nullable"] = True
        elif branches and all("const" in self.merge_schema(branch) for branch in branches):
            own_keywords |= _convert_constants(own_keywords, list(map(self.merge_schema, branches)))
        elif branches:
            own_keywords["anyOf"] = branches
        return [*map(self.merge_schema, parts), own_keywords]

    def _convert_subschemas(self, node: Any) -> tuple[Json, list[tuple[Json, Any]]]:
        """Return the subschema keywords of `node`, one level deep, and each subschema with its source."""
        children: list[tuple[Json, Any]] = []

        def convert_child(child: Any) -> Json:
            converted = convert_keywords(
                self.merge_schema(child), self._dialect, MAX_NESTED_DESCRIPTION_CHARS
            )
            children.append((converted, child))
            return converted

        schema = self.merge_schema(node)
        properties, required_names = self.get_writable_properties(node)
        keywords: Json = {}
        if properties:
            # LangChain would dereference a property that is named `$ref`.
            names = [name for name in properties if name != "$ref"]
            keywords["properties"] = {name: convert_child(properties[name]) for name in names}
        if required_names:
            keywords["required"] = required_names
        if "anyOf" in schema:
            null_branches = [{"type": "null"}] if is_nullable(schema) else []
            keywords["anyOf"] = [*map(convert_child, schema["anyOf"]), *null_branches]
        prefix_items, other_items = self._get_item_schemas(schema)
        if prefix_items:
            keywords["prefixItems"] = list(map(convert_child, prefix_items))
            if other_items is False:
                keywords["maxItems"] = len(prefix_items)
        if isinstance(other_items, dict):
            keywords["items"] = convert_child(other_items)
        additional = schema.get("additionalProperties")
        has_omitted_names = "$ref" in properties or schema.keys() & {"patternProperties", "anyOf"}
        if (additional is False or isinstance(additional, dict)) and not has_omitted_names:
            keywords["additionalProperties"] = additional and convert_child(additional)
        return keywords, children

    def _get_item_schemas(self, schema: Json) -> tuple[list[Any], Any]:
        """Return the schemas of a tuple's leading items, and the schema of all other items."""
        items = schema.get("items")
        if isinstance(items, list) and self._dialect is not Dialect.OPENAPI:
            return items, schema.get("additionalItems")
        if "prefixItems" not in schema:
            return [], items
        if self._dialect is Dialect.DRAFT_2020:
            return get_list(schema, "prefixItems"), items
        return [], None


def get_list(schema: Json, keyword: str) -> list[Any]:
    """Return the value of `keyword`, or an empty list if it is absent or has another type."""
    return value if isinstance(value := schema.get(keyword), list) else []


def get_mapping(schema: Json, keyword: str) -> Json:
    """Return the value of `keyword`, or an empty dict if it is absent or has another type."""
    return value if isinstance(value := schema.get(keyword), dict) else {}


def _combine_parts(parts: list[Json]) -> Json:
    """Return one schema with the properties of all `parts`. For other keywords, the last part wins."""
    combined: Json = {}
    properties: Json = {}
    pattern_properties: Json = {}
    required_names: list[str] = []
    for part in parts:
        combined |= part
        for name, schema in get_mapping(part, "properties").items():
            properties[name] = {"allOf": [properties[name], schema]} if name in properties else schema
        pattern_properties |= get_mapping(part, "patternProperties")
        required_names += map(str, get_list(part, "required"))
    if pattern_properties:
        combined["patternProperties"] = pattern_properties
    return combined | {"properties": properties, "required": list(dict.fromkeys(required_names))}


def _is_null(schema: Json) -> bool:
    # OpenAPI 3.0 has no null type, so generators emit a bare `nullable` or `enum: [null]`.
    keywords = {key: value for key, value in schema.items() if value}
    return keywords.get("type") == "null" or keywords.get("enum") == [None] or keywords == {"nullable": True}


def _convert_constants(schema: Json, branches: list[Json]) -> Json:
    """Return an `enum` of the `const` branches. Titles move to the description, as LangChain strips them."""
    titles = ", ".join(f"{branch['const']}: {branch['title']}" for branch in branches if "title" in branch)
    return {
        "enum": [branch["const"] for branch in branches],
        "description": f"{schema.get('description', '')} {titles}".strip(),
    }
