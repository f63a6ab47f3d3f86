"""Converting the keywords of one schema that hold no subschema to JSON Schema 2020-12."""

import json
import re
import warnings
from enum import Enum, auto
from typing import Any

from jsonschema import Draft202012Validator

from self_demos.core.documents import Json

MAX_ENUM_CHARS = 2_000
MAX_EXAMPLE_CHARS = 80

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_BOUND_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_LENGTH_KEYWORDS = ("minLength", "maxLength", "minItems", "maxItems")
_NUMERIC_FORMAT = re.compile(r"u?int\d*|float|double")


class Dialect(Enum):
    """The rules by which a source schema is read."""

    OPENAPI = auto()
    """Any OpenAPI version. Tuples, and patterns that `re` cannot compile, are left to the service."""
    DRAFT_7 = auto()
    """JSON Schema draft-07 and earlier: constraints beside a `$ref` are ignored, as is `prefixItems`."""
    DRAFT_2020 = auto()


def convert_keywords(schema: Json, dialect: Dialect, max_description_chars: int) -> Json:
    """Return the type, constraints and annotations of a merged `schema`, omitting malformed ones."""
    types = _get_types(schema)
    keywords: Json = {"type": types if len(types) > 1 else types[0]} if types else {}
    if "array" in types:
        keywords["items"] = {}  # OpenAI rejects an array schema without it.
    if enum := _convert_enum(schema, types):
        keywords["enum"] = enum
    keywords |= _convert_limits(schema)

    pattern = schema.get("pattern")
    if _is_python_pattern(pattern):
        keywords["pattern"] = pattern
    validator = Draft202012Validator(dict(keywords))  # It would raise on any other pattern.
    if isinstance(pattern, str) and dialect is not Dialect.OPENAPI:
        keywords["pattern"] = pattern
    if isinstance(schema.get("format"), str) and not _NUMERIC_FORMAT.fullmatch(schema["format"]):
        keywords["format"] = schema["format"]

    def is_usable(value: Any) -> bool:
        is_short_scalar = isinstance(value, str | int | float) and len(str(value)) <= MAX_EXAMPLE_CHARS
        return is_short_scalar and validator.is_valid(value)

    if is_usable(schema.get("default")):
        keywords["default"] = schema["default"]
    if not enum and (examples := list(filter(is_usable, get_examples(schema)[:1]))):
        keywords["examples"] = examples
    if schema.get("description"):
        keywords["description"] = truncate_text(schema["description"], max_description_chars)
    return keywords


def get_examples(schema: Json) -> list[Any]:
    """Return the values of `example`, `x-example` and `examples`, in that order."""
    examples = schema["examples"] if isinstance(schema.get("examples"), list) else []
    return [schema[key] for key in ("example", "x-example") if key in schema] + examples


def is_nullable(schema: Json) -> bool:
    return schema.get("nullable") is True or schema.get("x-nullable") is True


def truncate_text(text: object, max_chars: int) -> str:
    """Return `text` on one line, cut at the last word boundary before `max_chars`."""
    line = " ".join(str(text).split())
    return line if len(line) <= max_chars else line[:max_chars].rsplit(" ", 1)[0] + " ..."


def _get_types(schema: Json) -> list[str]:
    declared = schema.get("type", "object" if schema.get("properties") else [])
    names = list(declared) if isinstance(declared, list) else [declared]
    if "file" in names:
        names.append("string")
    # Swagger 2.0 has no unions, so Kubernetes declares one type and marks the value as either.
    if names and (
        schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string") is True
    ):
        names += ["string", "integer"]
    if is_nullable(schema) and any(name in _TYPES for name in names):
        names.append("null")
    return [name for name in _TYPES if name in names]


def _convert_enum(schema: Json, types: list[str]) -> list[Any]:
    enum = [schema["const"]] if "const" in schema else schema.get("enum")
    if not enum or not isinstance(enum, list):
        return []
    # LangChain dereferences any object with a `$ref` key, even inside a literal.
    if len(text := json.dumps(enum)) > MAX_ENUM_CHARS or '"$ref":' in text:
        return []
    if types in (["string"], ["string", "null"]):  # YAML reads an unquoted `1.5` as a number.
        enum = [json.dumps(value) if isinstance(value, int | float) else value for value in enum]
    return [*enum, None] if is_nullable(schema) and None not in enum else enum


def _convert_limits(schema: Json) -> Json:
    limits = {key: bound for key in _BOUND_KEYWORDS if (bound := _parse_number(schema.get(key))) is not None}
    for key in _LENGTH_KEYWORDS:
        if isinstance(length := _parse_number(schema.get(key)), int) and length > 0:
            limits[key] = length
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if schema.get(exclusive) is True and inclusive in limits:  # The boolean form of draft-04.
            limits[exclusive] = limits.pop(inclusive)
    return limits


def _parse_number(value: object) -> float | None:
    """Return `value` as a number, or None. Handwritten documents often quote numbers."""
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?", value):
        value = json.loads(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _is_python_pattern(pattern: Any) -> bool:
    """Return whether `re` compiles the ECMAScript `pattern` without an error or a warning."""
    if not isinstance(pattern, str):
        return False
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(pattern)
    except re.error, Warning, OverflowError:
        return False
    return True
