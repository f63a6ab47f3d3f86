"""Demo import from JSON, JSON Lines and YAML, and export to JSON Lines and Anthropic's `input_examples`."""

import json
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import yaml

from self_demos.core.errors import UsageError
from self_demos.core.hashing import compute_digest
from self_demos.core.json_yaml import YAML_TAG_PREFIX, JsonYamlLoader, check_yaml_size, format_yaml_error
from self_demos.memory.demo import Demo, parse_demo

MAX_FILE_BYTES = 32 * 2**20
MAX_DEPTH = 32
MAX_YAML_VALUES = 250_000
"""Counted with aliases expanded."""


def read_demos(path: str | PathLike[str]) -> list[Demo]:
    """Return the demos in a `.json`, `.jsonl` or `.yaml` file.

    Raises:
        UsageError: The file is unreadable or invalid. The message names the line or the item.
    """
    path = Path(path).expanduser()
    if not (parser := PARSERS.get(path.suffix.lower())):
        raise UsageError(f"Cannot infer the format of {path}. Its name must end in {', '.join(PARSERS)}.")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MB. Split it")
        text = data.decode(json.detect_encoding(data))
        return [parse_demo(check_depth(item), location) for location, item in parser(text)]
    except OSError as error:
        reason = error.strerror
    except UnicodeDecodeError as error:
        reason = f"line {len(data[: error.start + 1].splitlines())} is not Unicode. Save the file as UTF-8"
    except RecursionError:
        reason = f"it is nested more than {MAX_DEPTH} deep"
    except yaml.YAMLError as error:
        reason = format_yaml_error(error, text)
    except ValueError as error:
        reason = str(error)
    raise UsageError(f"Cannot read demos from {path}: {reason}")


def read_seeds(path: str | PathLike[str]) -> list[Demo]:
    """Return the seed demos in a file.

    Raises:
        UsageError: As `read_demos`, or the file is empty, which is valid for an export but not for seeds.
    """
    if seeds := read_demos(path):
        return seeds
    raise UsageError(f"{path} holds no seeds. Save them there, or leave the file out.")


def write_demos(demos: Iterable[Demo], target: str | PathLike[str] | TextIO) -> None:
    """Write demos as JSON Lines to a stream or a path. A new file gets owner-only permissions.

    Raises:
        UsageError: The path is not writable.
    """
    ensure_ascii = (getattr(target, "encoding", None) or "utf-8").lower() != "utf-8"
    records = (
        demo.model_dump(exclude={"calls"} if demo.is_sequence else None, exclude_defaults=True)
        for demo in demos
    )
    lines = (json.dumps(record, ensure_ascii=ensure_ascii, default=str) for record in records)
    # Only a lone surrogate cannot be encoded, and Python's escape for it is also JSON's.
    data = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
    if not isinstance(target, str | PathLike):
        target.write(data.decode())
        return
    path = Path(target).expanduser()
    try:
        path.touch(mode=0o600)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"Cannot write demos to {path}: {error.strerror}.") from None


def input_examples(demos: Iterable[Demo]) -> dict[str, list[dict[str, Any]]]:
    """Map each tool name to the distinct arguments that `demos` pass to it: Anthropic's `input_examples`."""
    examples: dict[str, dict[str, dict[str, Any]]] = {}
    for call in (call for demo in demos for call in demo.calls):
        examples.setdefault(call["name"], {})[compute_digest(call["args"])] = call["args"]
    return {name: list(arguments.values()) for name, arguments in examples.items()}


def check_depth(item: object) -> object:
    """Return `item`, or raise `RecursionError` if it is nested deeper than `MAX_DEPTH`."""
    level = [item]
    for _ in range(MAX_DEPTH):
        containers = (
            value.values() if isinstance(value, dict) else value
            for value in level
            if isinstance(value, dict | list)
        )
        if not (level := [value for values in containers for value in values]):
            return item
    raise RecursionError


def _build_unique_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers keep the last of two equal keys, which would silently drop a YAML item that lacks its dash.
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is repeated")
        mapping[key] = value
    return mapping


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a number in JSON")


def _parse_json(text: str) -> Iterator[tuple[str, object]]:
    """Yield the location and data of each demo in concatenated JSON values: demos, or lists of them."""
    decoder = json.JSONDecoder(object_pairs_hook=_build_unique_dict, parse_constant=_reject_constant)
    line, start, end = 1, 0, 0
    while match := re.compile(r"\S").search(text, end):
        line += text.count("\n", start, start := match.start())
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            excerpt = text[max(error.pos - 10, 0) : error.pos + 10]
            location = f"line {error.lineno}, column {error.colno}"
            raise ValueError(f"{location} is not JSON. {error.msg}, in {excerpt!r}") from None
        except ValueError as error:
            raise ValueError(f"in the value that starts on line {line}, {error}") from None
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _parse_yaml(text: str) -> Iterator[tuple[str, object]]:
    """Yield the location and data of each demo in YAML documents: demos, or lists of them."""
    check_yaml_size(text, MAX_YAML_VALUES)
    for document in yaml.compose_all(text, JsonYamlLoader):
        for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
            location = f"line {node.start_mark.line + 1}"
            try:
                item = _convert_node(node, string_keys=("query", "answer", "topic", "note"))
            except ValueError as error:
                raise ValueError(f"in the demo that starts on {location}, {error}") from None
            if item is not None:
                yield location, item


def _convert_node(node: yaml.Node, string_keys: tuple[str, ...] = ()) -> Any:
    """Convert a node to JSON-like data. Unlike PyYAML's constructor, reject repeated keys.

    Args:
        string_keys: Keys of a mapping whose scalar values remain strings, even if they look like numbers.
    """
    match node, node.tag.removeprefix(YAML_TAG_PREFIX):
        case yaml.ScalarNode(), "str" | "merge":
            return node.value
        case yaml.ScalarNode(), "null":
            return None
        case yaml.ScalarNode(), "bool" | "int" | "float":
            return json.loads(node.value.lower())
        case yaml.SequenceNode(), "seq":
            return [_convert_node(item) for item in node.value]
        case yaml.MappingNode(), "map":
            return _convert_mapping(node, string_keys)
    raise ValueError(f"the tag {node.tag} has no meaning in JSON. Remove it")


def _convert_mapping(mapping: yaml.MappingNode, string_keys: tuple[str, ...]) -> Any:
    pairs = []
    inherited: dict[str, Any] = {}
    for key, node in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise ValueError("a key is not a string. Quote a value that starts with { or [")
        if (
            mapping.flow_style and node.value == "" and node.tag == YAML_TAG_PREFIX + "null"
        ):  # {city: Paris, France}
            raise ValueError(f"{key.value!r} has no value. Put quotes around a value that contains a comma")
        value = _convert_node(node)
        if key.tag == YAML_TAG_PREFIX + "merge":
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise ValueError("<< must be given a mapping")
                inherited = base | inherited
        else:
            is_string_field = key.value in string_keys and isinstance(value, int | float)  # answer: 3.50
            pairs.append((key.value, node.value if is_string_field else value))
    return inherited | _build_unique_dict(pairs)


PARSERS = {
    ".json": _parse_json,
    ".jsonl": _parse_json,
    ".ndjson": _parse_json,
    ".yaml": _parse_yaml,
    ".yml": _parse_yaml,
}
