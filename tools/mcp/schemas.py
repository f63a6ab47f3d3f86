"""Converting an MCP tool's `inputSchema` for the model, and its `outputSchema` for the dependency graph."""

import json
import logging
import re
from collections.abc import Iterator, Set
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from self_demos.core.documents import Json
from self_demos.core.errors import UsageError
from self_demos.tools.declarations import RecordType, read_record_type
from self_demos.tools.inlining import MAX_NESTED_DESCRIPTION_CHARS, SchemaInliner, get_list, get_mapping
from self_demos.tools.keywords import Dialect, truncate_text
from self_demos.tools.references import ReferenceResolver

logger = logging.getLogger(__name__)

OUTPUT_SCHEMA_KEY = "self-demos/outputSchema"
"""The key in a tool's `_meta` that holds its `outputSchema`, out of reach of the SDK's validation."""

_REFERENCE_KEY = re.compile(r'"\$(ref|dynamicRef|recursiveRef)":')
_MAP_KEYWORDS = ("additionalProperties", "unevaluatedProperties")
_OPEN_SCHEMA = {"additionalProperties": True}


def convert_input_schema(tool_name: str, schema: Json) -> Json:
    """Return `schema` as it is if it is valid and has no `$ref`, and otherwise inlined as 2020-12.

    A malformed keyword or an unresolvable `$ref` is logged, and that part is left to the server to validate.
    """
    try:
        if not _is_valid_schema(schema):
            logger.warning("MCP tool %r has an invalid inputSchema. Ignoring its bad keywords.", tool_name)
        elif not _REFERENCE_KEY.search(json.dumps(schema)):
            return {"properties": {}, **schema}
        return _RootInliner(tool_name, schema).inline_root()
    except RecursionError:
        logger.warning("MCP tool %r has an inputSchema that is nested too deeply to validate.", tool_name)
        properties: Json = {name: {} for name in get_mapping(schema, "properties") if name != "$ref"}
        return {"type": "object", "properties": properties, "additionalProperties": True}


def convert_output_schema(schema: Any) -> RecordType | None:
    """Return the record type that an `outputSchema` declares, or None if it is absent or malformed."""
    inliner = SchemaInliner(ReferenceResolver(schema).get_target, Dialect.DRAFT_2020)
    return read_record_type(schema, inliner)


def _is_valid_schema(schema: Json) -> bool:
    validator_class = validator_for(schema, default=Draft202012Validator)
    # `check_schema` would also compile patterns with `re`, which rejects valid ECMAScript.
    return bool(validator_class(validator_class.META_SCHEMA).is_valid(schema))


class _RootInliner:
    """Inlines a root schema, keeping every argument name that it declares.

    Nested properties can be omitted for size. Arguments cannot, because an undeclared one counts as an error.
    """

    def __init__(self, tool_name: str, schema: Json) -> None:
        self._tool_name = tool_name
        self._schema = schema
        self._resolver = ReferenceResolver(schema)
        self._unresolved_references: set[str] = set()
        is_draft_7 = re.search(r"draft-0[3-7]", schema.get("$schema", ""))
        self._inliner = SchemaInliner(self._get_target, Dialect.DRAFT_7 if is_draft_7 else Dialect.DRAFT_2020)

    def inline_root(self) -> Json:
        # MCP requires `type` at the root, so keywords beside a root `$ref` apply in every dialect.
        root = dict(self._schema)
        if "$ref" in root:
            root["allOf"] = [{"$ref": root.pop("$ref")}, *get_list(root, "allOf")]
        branch_nodes = list(self._iterate_branches(root, set()))
        branches = [self._convert_object(node, excluded_ids=frozenset()) for node in branch_nodes]
        result = self._convert_object(root, excluded_ids=set(map(id, branch_nodes)))
        if result.get("additionalProperties") is False:  # Already the default for a tool's arguments.
            del result["additionalProperties"]

        self._inline_subschemas([result, *branches])
        for node, branch in zip(branch_nodes, branches, strict=True):
            if description := self._inliner.merge_schema(node).get("description"):
                branch["description"] = truncate_text(description, MAX_NESTED_DESCRIPTION_CHARS)
        if self._unresolved_references:
            references = ", ".join(sorted(self._unresolved_references))
            logger.warning("MCP tool %r has an unresolvable $ref: %s", self._tool_name, references)
        return result | {"anyOf": branches} if branches else result

    def _inline_subschemas(self, schemas: list[Json]) -> None:
        """Inline the subschemas of `schemas` in place, under one size limit."""
        slots: list[tuple[Json, str]] = []
        for schema in schemas:
            for keyword in ("properties", "patternProperties"):
                slots += [(schema[keyword], name) for name in schema.get(keyword, {})]
            if isinstance(schema.get("additionalProperties"), dict):
                slots.append((schema, "additionalProperties"))
        inlined = self._inliner.inline_arguments(dict(enumerate(parent[key] for parent, key in slots)))
        for index, (parent, key) in enumerate(slots):
            parent[key] = inlined[index]

    def _get_target(self, reference: Any) -> Any:
        try:
            return self._resolver.get_target(reference)
        except UsageError:
            self._unresolved_references.add(f"{reference!r:.100}")
            return _OPEN_SCHEMA

    def _iterate_branches(self, node: Any, visited_ids: set[int]) -> Iterator[Any]:
        """Yield the branches of the union at `node`, flattening those that are only unions themselves."""
        branches = self._inliner.merge_schema(node).get("anyOf", ())
        if id(branches) in visited_ids:
            return
        visited_ids.add(id(branches))
        for branch in branches:
            merged = self._inliner.merge_schema(branch)
            constraints = ("properties", "required", "patternProperties", *_MAP_KEYWORDS)
            if "anyOf" in merged and not any(map(merged.get, constraints)):
                yield from self._iterate_branches(branch, visited_ids)
            elif merged.get("type") not in ("null", "string", "integer", "number", "boolean", "array"):
                yield branch

    def _convert_object(self, node: Any, excluded_ids: Set[int]) -> Json:
        """Return the object keywords of `node`, whose subschemas are not inlined yet.

        Names that only a dropped keyword declares, such as `then`, are added without constraints.
        Subschemas whose id is in `excluded_ids` are converted separately.
        """
        merged = self._inliner.merge_schema(node)
        properties = dict(merged.get("properties", {}))
        pattern_properties = dict(get_mapping(merged, "patternProperties"))
        additional = merged.get("additionalProperties")
        is_open = False
        for schema in self._iterate_applied_schemas(node, set(excluded_ids)):
            for name, child in get_mapping(schema, "properties").items():
                properties.setdefault(
                    name, {"description": self._inliner.merge_schema(child).get("description")}
                )
            for pattern in get_mapping(schema, "patternProperties"):
                pattern_properties.setdefault(pattern, {})
            is_open |= any(schema.get(keyword, False) is not False for keyword in _MAP_KEYWORDS)
            is_open |= bool(schema.keys() & {"propertyNames", "$dynamicRef", "$recursiveRef"})

        if "$ref" in properties:  # LangChain would dereference it.
            del properties["$ref"]
            additional = True
        elif not isinstance(additional, bool | dict):
            additional = True if is_open else None
        result = {"type": "object", "properties": properties, "required": merged.get("required", [])}
        if pattern_properties:
            result["patternProperties"] = pattern_properties
        if additional is not None:
            result["additionalProperties"] = additional
        return result

    def _iterate_applied_schemas(self, node: Any, visited_ids: set[int]) -> Iterator[Json]:
        """Yield `node` and every subschema that applies to the same object."""
        if not isinstance(node, dict) or id(node) in visited_ids:
            return
        visited_ids.add(id(node))
        yield node
        children = [node.get(keyword) for keyword in ("if", "then", "else")]
        for keyword in ("allOf", "anyOf", "oneOf"):
            children += get_list(node, keyword)
        for keyword in ("dependentSchemas", "dependencies"):
            children += get_mapping(node, keyword).values()
        if "$ref" in node:
            children.append(self._get_target(node["$ref"]))
        for child in children:
            yield from self._iterate_applied_schemas(child, visited_ids)
