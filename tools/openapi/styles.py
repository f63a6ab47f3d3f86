"""Serializing one argument in its OpenAPI style, percent-encoded so that it cannot leave its location."""

import json
import re
import string
from typing import Any
from urllib.parse import quote

from self_demos.tools.openapi.operations import Parameter

DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}

# The reserved characters that `allowReserved` passes through. The others delimit parameters (& = ;), path
# segments (/ ?) or the fragment (#), decode to a space (+), or are not allowed there ([ ]).
_RESERVED_IN_QUERY = ":/?@!$'()*,"
_RESERVED_IN_PATH = ":@!$&'()*+,="
_SAFE_IN_COOKIE = string.punctuation.replace(";", "")
_LONE_PERCENT_SIGN = re.compile(r"%(?![0-9a-fA-F]{2})")

type Pair = tuple[str, str]


def format_value(value: Any) -> str:
    """Return a string as it is, and any other value as compact JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def serialize_pairs(parameter: Parameter, value: Any) -> list[Pair]:
    """Return the encoded names and values of an argument in a query, a form or a cookie."""
    if parameter.style == "deepObject":
        return _serialize_deep_object(parameter, parameter.name, value)
    name, items = quote(parameter.name, safe=""), _serialize_items(parameter, value)
    if not parameter.explode:
        return [(name, _join_items(parameter, items))]
    if isinstance(value, dict) and parameter.style != "json":
        return [(quote(key, safe=""), item) for key, item in zip(value, items[1::2], strict=True)]
    return [(name, item) for item in items]


def serialize_segment(parameter: Parameter, value: Any) -> str:
    """Return the encoded value of an argument in a path or a header."""
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in serialize_pairs(parameter, value))
    items = _serialize_items(parameter, value)
    if parameter.explode and isinstance(value, dict):
        items = [f"{name}={text}" for name, text in serialize_pairs(parameter, value)]
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(items)
    return _join_items(parameter, items)


def join_pairs(pairs: list[Pair]) -> str:
    return "&".join(f"{name}={value}" for name, value in pairs)


def _encode_value(parameter: Parameter, value: Any) -> str:
    text = format_value(value)
    if parameter.style == "cookie":
        return quote(text, safe=_SAFE_IN_COOKIE)
    if not parameter.allow_reserved or parameter.location == "header":
        return quote(text, safe="")
    # Reserved expansion (RFC 6570, section 3.2.3) also keeps existing percent-encoded triples.
    safe = _RESERVED_IN_PATH if parameter.location == "path" else _RESERVED_IN_QUERY
    return quote(_LONE_PERCENT_SIGN.sub("%25", text), safe=f"{safe}%")


def _serialize_items(parameter: Parameter, value: Any) -> list[str]:
    """Return the encoded items of a list, the alternating keys and values of an object, or one scalar."""
    if parameter.style == "json":
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    return [_encode_value(parameter, item) for item in (value if isinstance(value, list) else [value])]


def _join_items(parameter: Parameter, items: list[str]) -> str:
    return quote(DELIMITERS.get(parameter.style, ","), safe=",").join(items)


def _serialize_deep_object(parameter: Parameter, name: str, value: Any) -> list[Pair]:
    if not isinstance(value, dict | list):
        return [(quote(name, safe=""), _encode_value(parameter, value))]
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return [
        pair for key, child in children for pair in _serialize_deep_object(parameter, f"{name}[{key}]", child)
    ]
