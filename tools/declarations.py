"""What an OpenAPI document or an MCP server declares about a tool, beyond what the model is shown."""

from typing import Any, NamedTuple

from self_demos.core.errors import UsageError
from self_demos.tools.inlining import SchemaInliner, get_list, get_mapping
from self_demos.tools.names import is_identifier, split_words

MAX_ENVELOPE_DEPTH, MAX_ENVELOPE_FIELDS = 2, 7


class RecordType(NamedTuple):
    """The type of the records that a tool returns."""

    names: tuple[str, ...]
    """Its schema's name, and the name of the property that holds it. Either may be absent."""
    fields: tuple[str, ...]
    is_list: bool


class Link(NamedTuple):
    """An OpenAPI link: a field of this tool's result is an argument of another tool."""

    tool_name: str
    parameter: str
    field: str


class Declarations(NamedTuple):
    path: str = ""
    """The path template of an HTTP operation."""
    tags: tuple[str, ...] = ()
    """An operation's tags, or the name of an MCP tool's server."""
    record_type: RecordType | None = None
    links: tuple[Link, ...] = ()


def read_record_type(schema: Any, inliner: SchemaInliner) -> RecordType | None:
    """Return the type of the records in a result `schema`, or None if it declares none or is malformed."""
    try:
        return _find_record_type(schema, inliner, "", 0)
    except UsageError, AttributeError, LookupError, RecursionError, TypeError, ValueError:
        return None  # A tool works without its result schema.


def _find_record_type(node: Any, inliner: SchemaInliner, holder: str, depth: int) -> RecordType | None:
    if is_list := "items" in inliner.merge_schema(node):
        node = inliner.merge_schema(node)["items"]
    schema = inliner.merge_schema(node)
    variants = [schema, *map(inliner.merge_schema, get_list(schema, "anyOf"))]
    properties = {name: child for v in variants for name, child in get_mapping(v, "properties").items()}
    if not properties:
        return None
    # A small object with no id of its own may be an envelope, as in {"total": 2, "results": [...]}.
    is_envelope = not is_list and "id" not in properties and len(properties) <= MAX_ENVELOPE_FIELDS
    if is_envelope and depth < MAX_ENVELOPE_DEPTH:
        for name, child in properties.items():
            nested = _find_record_type(child, inliner, name, depth + 1)
            if nested and (nested.is_list or len(properties) == 1) and not _is_diagnostic(name):
                return nested
    if not is_list and not any(map(is_identifier, properties)):
        return None  # It may only wrap text, as in {"content": "..."}, which says nothing about the records.
    type_name = str(node.get("$ref", "")).rpartition("/")[2] or str(schema.get("title", ""))
    return RecordType(tuple(filter(None, [type_name, holder])), tuple(map(str, properties)), is_list)


def _is_diagnostic(name: str) -> bool:
    return not {"errors", "warnings", "links"}.isdisjoint(split_words(name))
