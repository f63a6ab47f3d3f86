"""Lossless conversion of an invalid call into the valid call that it stands for."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from jsonpointer import resolve_pointer

from self_demos.tools.calls import Call
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.toolset import Toolset
from self_demos.tools.validation import SchemaValidator


def coerce_tool_call(call: Call, toolset: Toolset) -> Call:
    """Return `call` with each invalid value replaced by an equivalent valid one, where there is one.

    `"5"` becomes `5` and the reverse, JSON in a string is parsed, a name or an enum member takes the
    schema's spelling, and a null for an optional argument that rejects null is omitted. A valid call is
    returned unchanged.
    """
    name = call["name"]
    if name not in toolset and (name := _match_spelling(name, (t.name for t in toolset))) not in toolset:
        return call
    return Call(name=name, args=coerce_arguments(call["args"], toolset[name]))


def coerce_arguments(args: dict[str, Any], definition: ToolDefinition) -> dict[str, Any]:
    """Return `args` coerced as `coerce_tool_call` describes."""
    validator = definition.validator
    with suppress(RecursionError):
        if validator.find_errors(args):
            candidates = list(_iterate_candidates(args, validator.schema, validator))
            args = min(candidates, key=lambda candidate: len(validator.find_errors(candidate)))
    return args


def _coerce_value(value: Any, schema: Any, validator: SchemaValidator) -> Any:
    if not isinstance(schema, dict) or not validator.find_errors(value, schema):
        return value
    candidates = _iterate_candidates(value, schema, validator)
    return next(
        (candidate for candidate in candidates if not validator.find_errors(candidate, schema)), value
    )


def _iterate_candidates(value: Any, schema: dict[str, Any], validator: SchemaValidator) -> Iterator[Any]:
    """Yield the values that are equivalent to `value`, under `schema` and each branch of a union."""
    match value:
        case str():
            if isinstance(members := schema.get("enum"), list):
                yield _match_spelling(value, (member for member in members if isinstance(member, str)))
            with suppress(ValueError):
                yield _coerce_value(_parse_json(value), schema, validator)
        case int():  # Not a float, since 1.1 may have been written as 1.10.
            yield json.dumps(value)
        case list():
            yield [_coerce_value(v, _get_item_schema(schema, i), validator) for i, v in enumerate(value)]
        case dict():
            yield _coerce_object(value, schema, validator)
    for branch in _get_branches(schema, validator.schema):
        yield from _iterate_candidates(value, branch, validator)


def _coerce_object(value: dict[str, Any], schema: dict[str, Any], validator: SchemaValidator) -> Any:
    properties = declared if isinstance(declared := schema.get("properties"), dict) else {}
    required = names if isinstance(names := schema.get("required"), list) else []
    coerced: dict[str, Any] = {}
    for key, item in value.items():
        if (respelled := _match_spelling(key, properties)) not in (*value, *coerced):
            key = respelled
        item_schema = properties.get(key, schema.get("additionalProperties", True))
        if item is not None or key in required or not validator.find_errors(None, item_schema):
            coerced[key] = _coerce_value(item, item_schema, validator)
    return coerced


def _get_item_schema(schema: dict[str, Any], index: int) -> Any:
    positional = schema.get("prefixItems", schema.get("items"))
    return (
        positional[index] if isinstance(positional, list) and index < len(positional) else schema.get("items")
    )


def _get_branches(schema: dict[str, Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    groups = (schema.get(keyword) for keyword in ("anyOf", "oneOf", "allOf"))
    branches = [branch for group in groups if isinstance(group, list) for branch in group]
    if str(reference := schema.get("$ref")).startswith("#/"):
        branches.append(resolve_pointer(root, str(reference)[1:], None))
    return [branch for branch in branches if isinstance(branch, dict)]


def _parse_json(text: str) -> Any:
    """Parse JSON, or Python's `True`, `False` or `None`. Raise `ValueError` if a digit would be lost."""

    def parse_float(literal: str) -> float:
        if Decimal(repr(number := float(literal))) != Decimal(literal):
            raise ValueError(literal)
        return number

    keyword = {"true": "true", "false": "false", "none": "null"}.get(text.casefold())
    return json.loads(keyword or text, parse_float=parse_float, parse_constant=int)


def _match_spelling(word: str, names: Iterable[str]) -> str:
    """Return the only name that differs from `word` just in case and separators, or else `word`."""

    def normalize(text: str) -> str:
        return re.sub(r"(?<=[^\W\d])[_ -](?=[^\W\d])", "", text).casefold()

    matches = [name for name in names if normalize(name) == normalize(word)]
    return matches[0] if len(matches) == 1 else word
