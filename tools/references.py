"""Resolving `$ref`s within a document, and within the directory of a document that was read from a file."""

import re
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from jsonpointer import JsonPointer, JsonPointerException

from self_demos.core.documents import DocumentReader, Json, Source, describe_source, is_url
from self_demos.core.errors import UsageError

MAX_CHAIN_LENGTH = 100

_URL_OR_ABSOLUTE_PATH = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|[/\\]")


class _FileReference(str):
    """A `$ref` value that records the file that contains it, which is its base for resolution."""

    file: Path


class ReferenceResolver:
    """Resolves the `$ref`s of `document`. A referenced file is read at first use, and a URL never."""

    def __init__(
        self, document: Json, path: Path | None = None, reader: DocumentReader | None = None
    ) -> None:
        """`path` is the file that `document` came from, and `reader` has counted it against the limits."""
        self.document = document
        self._directory = path.parent.resolve() if path else None
        self._files: dict[Path, Any] = {path.resolve(): document} if path else {}
        self._reader = reader or DocumentReader()

    @classmethod
    def from_source(cls, source: Source) -> Self:
        """Read `source` and return its resolver. Raise `UsageError` if it is not a readable mapping."""
        reader = DocumentReader()
        document = reader.read_mapping(source)
        path = Path(source).expanduser() if isinstance(source, str | Path) and not is_url(source) else None
        return cls(document, path, reader)

    def resolve_node(self, node: Any) -> Any:
        """Return `node` with its chain of `$ref`s followed. Keys beside a `$ref` override the target's.

        Raises:
            UsageError: The chain is cyclic, or `get_target` rejects one of its `$ref`s.
        """
        for _ in range(MAX_CHAIN_LENGTH):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            reference = node["$ref"]
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            target = self.get_target(reference)
            node = target | siblings if isinstance(target, dict) else target
        raise UsageError(f"$ref {reference!r} is part of a cycle of $refs.")

    def get_target(self, reference: Any) -> Any:
        """Return the value that `reference` points to.

        Raises:
            UsageError: The target does not exist, or is outside the document and its directory.
        """
        if not isinstance(reference, str):
            hint = " In YAML, quote a value that starts with '#'." if reference is None else ""
            raise UsageError(f"$ref must be a string, not {reference!r:.80}.{hint}")
        relative_path, _, fragment = reference.partition("#")
        if relative_path:
            target = self._load_file(self._resolve_path(reference, unquote(relative_path)))
        else:
            target = self._files[reference.file] if isinstance(reference, _FileReference) else self.document
        try:
            pointer = JsonPointer(unquote(fragment))
            for part in pointer.parts:
                # A split document can delegate a whole section, such as `components`, to another file.
                if isinstance(target, dict) and part not in target:
                    target = self.resolve_node(target)
                target = pointer.walk(target, part)
        except JsonPointerException, RecursionError:
            target = None
        if target is None:
            raise UsageError(f"$ref {reference!r} points to nothing in the document.")
        return target

    def _resolve_path(self, reference: str, relative_path: str) -> Path:
        prefix = f"$ref {describe_source(reference)!r}"
        if self._directory is None:
            raise UsageError(
                f"{prefix} leaves the document. Only a document that is read from a local file can refer to "
                "other files. Pass its path, or bundle it into one file."
            )
        base_directory = reference.file.parent if isinstance(reference, _FileReference) else self._directory
        is_relative = not _URL_OR_ABSOLUTE_PATH.match(relative_path)
        # `resolve` follows symbolic links, so the check applies to the file that would be opened.
        path = (base_directory / relative_path).resolve() if is_relative else None
        if path is None or not path.is_relative_to(self._directory):
            raise UsageError(
                f"{prefix} leaves the document's directory. Use a relative path to a file under "
                f"{self._directory}, or bundle the document into one file."
            )
        if not path.is_file():  # Also excludes a FIFO, which would block the read.
            raise UsageError(f"{prefix} points to {path}, which is not a file.")
        return path

    def _load_file(self, path: Path) -> Any:
        if path not in self._files:
            self._files[path] = self._reader.read_value(path)
            _bind_references(self._files[path], path)
        return self._files[path]


def _bind_references(node: Any, file: Path) -> None:
    """Record `file` on every `$ref` under `node`, without changing its text."""
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            node["$ref"] = _FileReference(node["$ref"])
            node["$ref"].file = file
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _bind_references(child, file)
