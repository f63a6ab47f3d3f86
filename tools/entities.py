"""The kind of record that a tool returns or that an identifier refers to, such as ("pull", "request").

The word lists describe the naming conventions of APIs, not the language of their users.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from self_demos.tools.definition import ToolDefinition
from self_demos.tools.names import IDENTIFIER_WORDS, get_stems, is_identifier

type Entity = tuple[str, ...]
"""Singular words. The last is the head noun, and the others qualify it."""

LOOKUP_VERBS = {"search", "find", "list", "lookup", "query", "resolve"}

_FILLER_WORDS = {
    *("a", "all", "an", "the", "my", "id", "numeric", "unique"),
    *("data", "dto", "item", "list", "model", "object", "output", "response", "result", "summary", "value"),
}
_PHRASE_BOUNDARIES = {
    *("and", "as", "being", "by", "for", "from", "in", "is", "of", "on", "or", "that", "to", "where"),
    *("which", "whose", "with", "you"),
}
_DESCRIBED_IDENTIFIER = re.compile(
    rf"(.*?)\b(?:{'|'.join(sorted(IDENTIFIER_WORDS))}|identifier)\b(?: (?:of|for) (.*))?"
)


def get_returned_entities(tool: ToolDefinition) -> list[Entity]:
    """Return the names for what `tool` returns: from its result schema if it has one, else from its name."""
    record_type = tool.declarations.record_type
    named = _parse_lookup_name(tool.name)
    if record_type is None:
        return [named] if named else []
    is_found_by_name = tool.required and not any(map(is_identifier, tool.required))
    if not (record_type.is_list or is_found_by_name):
        return []
    # A server SDK titles an anonymous result after its function, as in `search_ticketsOutput`.
    type_names = [name for name in record_type.names if tool.name not in name]
    declared = list(filter(None, (_remove_fillers(get_stems(name)) for name in type_names)))
    if not (declared or tool.declarations.path or "id" in record_type.fields):
        # The first identifier is usually the record's own.
        keys = [field for field in record_type.fields if is_identifier(field)][:1]
        declared = list(filter(None, (tuple(get_stems(key)[:-1]) for key in keys)))
    heads = {entity[-1] for entity in declared}
    inferred = [
        e for e in (named, _parse_path(tool.declarations.path)) if e and (not heads or e[-1] in heads)
    ]
    return list(dict.fromkeys([*declared, *inferred]))


def get_referenced_entities(tool: ToolDefinition, parameter: str) -> list[Entity]:
    """Return the names for what the identifier `parameter` refers to, most reliable first."""
    description = str(tool.properties.get(parameter, {}).get("description", ""))
    described = _parse_description(description)
    if named := tuple(get_stems(parameter)[:-1]):
        # The description may complete an abbreviation: `pullNumber`, "Pull request number".
        return [named, described] if described[: len(named)] == named else [named]
    if entities := list(filter(None, [described, _parse_path(get_collection_path(tool, parameter))])):
        return entities
    # Any word of the tool's name may be the head noun, as in `update_ticket_status`. The last is likeliest.
    words = get_stems(tool.name)
    return [tuple(words[:end]) for end in range(len(words), 0, -1)]


def get_collection_path(tool: ToolDefinition, parameter: str) -> str:
    """Return the normalised path that precedes `parameter` in the tool's path, or "" if it is not there."""
    prefix, separator, _ = tool.declarations.path.partition(f"/{{{parameter}}}")
    return normalize_path(prefix) if separator else ""


def normalize_path(path: str) -> str:
    """Return a path template without the names of its placeholders, which differ between operations."""
    return re.sub(r"\{[^{}]*\}", "{}", path).rstrip("/")


def _parse_lookup_name(name: str) -> Entity:
    """Return the words after the lookup verb in `name`, or else the word before it, or () without a verb."""
    words = get_stems(name)
    index = next((index for index, word in enumerate(words) if word in LOOKUP_VERBS), None)
    if index is None:
        return ()
    phrase = _take_phrase(words[index + 1 :]) or words[:index][-1:]
    return _remove_fillers(phrase) or tuple(word for word in phrase if word not in ("all", "id"))


def _parse_path(path: str) -> Entity:
    """Return the last segment of `path` that is not a verb, or () if that is a placeholder."""
    segments = [get_stems(segment) for segment in normalize_path(path).split("/")]
    return _remove_fillers(next((s for s in reversed(segments) if LOOKUP_VERBS.isdisjoint(s)), ()))


def _parse_description(description: str) -> Entity:
    """Return the entity of "ID of the ticket to close" or of "The ticket ID", or () for other wordings."""
    first_clause = re.split(r"[.,;:(\n]", description.replace("'s ", " "))[0]
    if not (match := _DESCRIBED_IDENTIFIER.match(" ".join(get_stems(first_clause)))):
        return ()
    preceding_words = _take_phrase(match[1].split()[::-1])[::-1]
    return _remove_fillers(_take_phrase((match[2] or "").split())) or _remove_fillers(preceding_words)


def _take_phrase(words: Sequence[str]) -> list[str]:
    return list(takewhile(lambda word: word not in _PHRASE_BOUNDARIES, words))


def _remove_fillers(words: Iterable[str]) -> Entity:
    return tuple(word for word in words if word not in _FILLER_WORDS)
