"""YAML restricted to JSON's types, as OpenAPI requires: `NO`, `007`, `12:30` and `2027-01-04` are strings."""

import re
from typing import Any, ClassVar

import yaml

MAX_DEPTH = 100
YAML_TAG_PREFIX = "tag:yaml.org,2002:"
_SCALAR_PATTERNS = {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    # A scalar such as 12e3, with no decimal point or exponent sign, is more often an identifier than a float.
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)",
    "merge": "<<",
}


class JsonYamlLoader(yaml.CSafeLoader):
    """A safe loader that resolves plain scalars to JSON types only."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (YAML_TAG_PREFIX + name, re.compile(rf"(?:{pattern})\Z"))
            for name, pattern in _SCALAR_PATTERNS.items()
        ]
    }


def format_yaml_error(error: yaml.YAMLError, text: str) -> str:
    """Format `error` with its line, column and offending character in `text`."""
    if not isinstance(error, yaml.MarkedYAMLError) or not (mark := error.problem_mark):
        return str(error)
    # libyaml omits the character, and a tab is invisible in an editor.
    character = repr(text[mark.index]) if mark.index < len(text) else "the end"
    return f"line {mark.line + 1}, column {mark.column + 1}, at {character}: {error.problem}"


def check_yaml_size(text: str, max_values: int, initial_count: int = 0) -> int:
    """Return `initial_count` plus the number of values in `text`, with aliases expanded.

    Call it before loading: deep nesting crashes libyaml's loader, and aliases can expand exponentially.

    Raises:
        RecursionError: `text` is nested more than `MAX_DEPTH` levels deep.
        ValueError: The count exceeds `max_values`.
    """
    value_count = initial_count
    anchor_sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, JsonYamlLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            anchor_sizes[anchor] = value_count - start_count
        value_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise RecursionError
        if value_count > max_values:
            raise ValueError(f"it holds more than {max_values:,} values, counting aliases")
    return value_count
