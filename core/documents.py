"""Reading untrusted JSON and YAML documents, within limits on size and depth."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx
import yaml

from self_demos.core.errors import UsageError
from self_demos.core.json_yaml import MAX_DEPTH, JsonYamlLoader, check_yaml_size, format_yaml_error

MAX_BYTES = 20_000_000
MAX_YAML_VALUES = 2_000_000
DOWNLOAD_TIMEOUT_SECONDS = 30

type Json = dict[str, Any]
type Source = str | Path | Mapping[str, Any]


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def describe_source(source: Source) -> str:
    """Return the name of `source` for messages. A URL's userinfo and query can hold keys, so they are cut."""
    if isinstance(source, Mapping):
        return "the document"
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", str(source)) if is_url(source) else str(source)


class DocumentReader:
    """Reads the files of one document. The size limits apply to their total."""

    def __init__(self) -> None:
        self._byte_count = 0
        self._yaml_value_count = 0

    def read_mapping(self, source: Source) -> Json:
        """Return the content of `source` like `read_value`, and raise `UsageError` if it is not a mapping."""
        document = self.read_value(source)
        if not isinstance(document, dict):
            raise UsageError(f"Cannot read {describe_source(source)}: it is not a JSON or YAML mapping")
        return document

    def read_value(self, source: Source) -> Any:
        """Return the content of a file, a URL or a mapping as plain JSON data.

        Raises:
            UsageError: `source` is unreadable or malformed, or exceeds a limit.
        """
        try:
            return _convert_to_json(
                source if isinstance(source, Mapping) else self._parse(self._read(source))
            )
        except RecursionError:
            cause = f"it is nested more than {MAX_DEPTH} levels deep"
        except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
            cause = " ".join(str(error).split()) or type(error).__name__
        raise UsageError(f"Cannot read {describe_source(source)}: {cause}")

    def _read(self, source: str | Path) -> bytes:
        remaining_bytes = max(MAX_BYTES - self._byte_count, 0)
        if is_url(source):
            data = _download(str(source), remaining_bytes)
        else:
            with Path(source).expanduser().open("rb") as file:
                data = file.read(remaining_bytes + 1)
        self._byte_count += len(data)
        if self._byte_count > MAX_BYTES:
            raise ValueError(f"the document is larger than {MAX_BYTES:,} bytes in total")
        return data

    def _parse(self, data: bytes) -> Any:
        text = data.decode(json.detect_encoding(data))
        try:
            if text.lstrip().startswith("{"):
                return json.loads(text)
            self._yaml_value_count = check_yaml_size(text, MAX_YAML_VALUES, self._yaml_value_count)
            return yaml.load(text, JsonYamlLoader)
        except (json.JSONDecodeError, yaml.YAMLError) as error:
            cause = format_yaml_error(error, text) if isinstance(error, yaml.YAMLError) else error
            raise ValueError(
                f"it is not valid JSON (no comments or trailing commas) or YAML: {cause}"
            ) from None


def _download(url: str, max_bytes: int) -> bytes:
    """Return the body at `url`, stopping at the first chunk that exceeds `max_bytes`."""
    data = bytearray()
    with httpx.stream("GET", url, follow_redirects=True, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code} {response.reason_phrase}")
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > max_bytes:
                break
    return bytes(data)


def _convert_to_json(value: Any, depth: int = 0) -> Any:
    """Return a deep copy of `value` that has only JSON types."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item, depth + 1) for item in value]
    return str(value)
