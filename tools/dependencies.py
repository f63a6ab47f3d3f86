"""Which lookup tool supplies which parameter: from links and result schemas first, and names second."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from self_demos.tools.definition import ToolDefinition
from self_demos.tools.entities import (
    LOOKUP_VERBS,
    Entity,
    get_collection_path,
    get_referenced_entities,
    get_returned_entities,
    normalize_path,
)
from self_demos.tools.names import get_stems, is_identifier

MAX_SUPPLIERS = 4

_ADDRESS_ENTITY = ("email", "address")
_EMAIL_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+\.\w+")
# A record's `id` is not its `number`, so only these stand for each other.
_KEY_SYNONYMS = {"index": "number", "number": "index", "id": "uuid", "uuid": "id", "sha": "hash"}
# They qualify a parameter without changing its entity, unlike the "aws" of `aws_key_id`.
_RELATION_WORDS = {"base", "child", "default", "new", "parent", "related", "source", "sub", "target"}


class _Rank(NamedTuple):
    """The sort key of a supplier. Lower is better."""

    identifier_count: int
    """The lookup's required identifiers that the supplied tool does not take."""
    is_single_record: bool
    lacks_lookup_verb: bool
    generality: int
    input_count: int


class DependencyGraph:
    """The lookups of one toolset. A tool that is marked as a write is never a lookup.

    A false supplier makes a valid call look like a guess, so a doubtful one is omitted. The indexes are built
    at first use, in one pass over the tools.
    """

    def __init__(self, tools: Iterable[ToolDefinition]) -> None:
        self._lookups = [tool for tool in tools if not tool.needs_approval]

    def find_suppliers(self, tool: ToolDefinition, parameter: str) -> list[ToolDefinition]:
        """Return the lookups whose results should hold a value for `parameter`, best first."""
        suppliers = list(self._links.get((tool.name, parameter), ()))
        if is_identifier(parameter):
            suppliers += self._infer_suppliers(tool, parameter)
        elif takes_address(tool, parameter):
            suppliers += [
                lookup for lookup in self.find_address_lookups() if parameter not in lookup.required
            ]
        return [lookup for lookup in dict.fromkeys(suppliers) if lookup is not tool][:MAX_SUPPLIERS]

    def find_key_field(self, lookup: ToolDefinition, tool: ToolDefinition, parameter: str) -> str | None:
        """Return the declared field of `lookup`'s records that supplies `parameter` of `tool`, if any."""
        if field := self._links.get((tool.name, parameter), {}).get(lookup):
            return field
        return _match_key_field(lookup, parameter) if lookup in self.find_suppliers(tool, parameter) else None

    def find_address_lookups(self) -> list[ToolDefinition]:
        """Return the lookups that return email addresses."""
        return [lookup for lookup, entity in self._by_head.get("address", ()) if entity == _ADDRESS_ENTITY]

    def _infer_suppliers(self, tool: ToolDefinition, parameter: str) -> list[ToolDefinition]:
        entities = get_referenced_entities(tool, parameter)
        lookups = next(filter(None, (self._find_by_entity(entity, tool) for entity in entities)), [])
        collections = self._by_path.get(get_collection_path(tool, parameter), [])
        if collections := [lookup for lookup in collections if _is_same_origin(lookup, tool)]:
            # A list at another path has another scope: an organisation's hooks are not a repository's.
            lookups = collections + [lookup for lookup in lookups if "search" in get_stems(lookup.name)]
        return [
            lookup
            for lookup in lookups
            if lookup.declarations.record_type is None or _match_key_field(lookup, parameter)
        ]

    def _find_by_entity(self, entity: Entity, tool: ToolDefinition) -> list[ToolDefinition]:
        """Return the lookups of `entity` that need the fewest identifiers beyond those of `tool`.

        The head nouns must be equal, and `tool` must account for a qualifier that only one side has.
        """
        context = {*_RELATION_WORDS, *get_stems(f"{tool.name} {tool.declarations.path}")}
        ranks: dict[ToolDefinition, _Rank] = {}
        for lookup, returned in self._by_head.get(entity[-1], ()):
            is_match = context >= set(entity) ^ set(returned) and _is_same_origin(lookup, tool)
            if is_match and lookup is not tool and not _requires_identifier(lookup, entity):
                rank = _rank_lookup(lookup, returned, tool)
                ranks[lookup] = min(rank, ranks.get(lookup, rank))
        lookups = sorted(ranks, key=ranks.__getitem__)
        return [x for x in lookups if ranks[x].identifier_count == ranks[lookups[0]].identifier_count]

    @cached_property
    def _links(self) -> dict[tuple[str, str], dict[ToolDefinition, str]]:
        """For a tool's name and parameter, each lookup that links to it and the linked field."""
        links: dict[tuple[str, str], dict[ToolDefinition, str]] = defaultdict(dict)
        for lookup in self._lookups:
            for link in lookup.declarations.links:
                links[link.tool_name, link.parameter][lookup] = link.field
        return links

    @cached_property
    def _by_path(self) -> dict[str, list[ToolDefinition]]:
        """The operations that may list a collection, by normalised path."""
        index = defaultdict(list)
        for lookup in self._lookups:
            path, record_type = normalize_path(lookup.declarations.path), lookup.declarations.record_type
            if path and not path.endswith("}") and (record_type is None or record_type.is_list):
                index[path].append(lookup)
        return index

    @cached_property
    def _by_head(self) -> dict[str, list[tuple[ToolDefinition, Entity]]]:
        """Each lookup with an entity that it returns, by the entity's head noun."""
        index = defaultdict(list)
        for lookup in self._lookups:
            for entity in get_returned_entities(lookup):
                index[entity[-1]].append((lookup, entity))
        return index


def _match_key_field(lookup: ToolDefinition, parameter: str) -> str | None:
    """Return the declared field that identifies `lookup`'s records as `parameter` does, if any."""
    if lookup.declarations.record_type is None or not is_identifier(parameter):
        return None
    fields = {tuple(get_stems(field)): field for field in lookup.declarations.record_type.fields}
    *qualifiers, kind = get_stems(parameter)
    # A field that is named like the parameter, as `parent_issue_id` is, may refer to another record.
    own_prefixes = [entity[start:] for entity in get_returned_entities(lookup) for start in (0, -1)]
    prefixes = [*own_prefixes, (), tuple(qualifiers)] if qualifiers else [(), *own_prefixes]
    keys = ((*prefix, word) for word in (kind, _KEY_SYNONYMS[kind]) for prefix in prefixes)
    return next((fields[key] for key in keys if key in fields), None)


def _is_same_origin(lookup: ToolDefinition, tool: ToolDefinition) -> bool:
    origins = lookup.metadata.get("toolset"), tool.metadata.get("toolset")
    return None in origins or origins[0] == origins[1]


def _requires_identifier(lookup: ToolDefinition, entity: Entity) -> bool:
    identifiers = filter(is_identifier, lookup.required)
    return any(
        other[-1] == entity[-1] for name in identifiers for other in get_referenced_entities(lookup, name)
    )


def _rank_lookup(lookup: ToolDefinition, returned: Entity, tool: ToolDefinition) -> _Rank:
    inputs = [name for name in lookup.required if name not in tool.properties]
    record_type = lookup.declarations.record_type
    return _Rank(
        identifier_count=sum(map(is_identifier, inputs)),
        is_single_record=record_type is not None and not record_type.is_list,
        lacks_lookup_verb=LOOKUP_VERBS.isdisjoint(get_stems(lookup.name)),
        generality=-len(returned),
        input_count=len(inputs),
    )


def is_email_address(value: object) -> bool:
    return isinstance(value, str) and len(value) < 255 and bool(_EMAIL_ADDRESS.fullmatch(value))


def takes_address(tool: ToolDefinition, parameter: str) -> bool:
    """Return whether a parameter's name, format or description says that it is an email address."""
    schema = tool.properties.get(parameter, {})
    description = tuple(get_stems(str(schema.get("description", ""))))
    return "email" in (schema.get("format"), *get_stems(parameter)[-1:]) or description[:2] == _ADDRESS_ENTITY
