"""The plan of a tool, from schemas alone: the lookups that precede it, and the variants of its demos."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, islice
from typing import NamedTuple

from self_demos.demos.plans.attributes import Attribute, list_attributes
from self_demos.demos.plans.chain import Key, Shape
from self_demos.demos.plans.filters import NAME_FIELDS, Filter, is_bound, iterate_ranges, list_text_parameters
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import takes_address
from self_demos.tools.names import get_stems, is_identifier

FULL_TEXT_FIELD = "subject"
"""What a record calls the text that a parameter such as `query` matches. No schema says."""
DATE_FIELD = "date"
SHAPES: tuple[Shape, ...] = ("one", "several", "latest", "one", "none")

# These describe the naming conventions of APIs, not the language of their users.
_FULL_TEXT_WORDS = {"q", "query", "keyword", "search", "term", "text"}
_PAGING_WORDS = {"page", "cursor", "token", "sort", "order", "direction", "limit", "offset", "format"}
_IDENTIFIER = r"#\s?\d|\b(?:id|uuid)\b|\b[a-z]+[-_]?\d{2}|\d{5}|\b(?=\w*\d)[\da-f]{7}"


class Variant(NamedTuple):
    shape: Shape
    filters: list[Filter]
    attribute: Attribute | None


@dataclass(frozen=True)
class Plan:
    tool: ToolDefinition
    search: ToolDefinition | None
    key: Key | None
    """The parameter of `tool` that `search` supplies."""
    address_lookup: ToolDefinition | None

    @property
    def tools(self) -> list[ToolDefinition]:
        """The lookups in the order of their calls, then the final tool."""
        return list(filter(None, [self.address_lookup, self.search, self.tool]))

    def is_needed_for(self, query: str) -> bool:
        """Return False if `query` seems to state what the lookups would find, as "close ticket 7" does."""
        if self.key is None:
            return "@" not in query
        entity = "|".join(map(re.escape, {*get_stems(self.key.parameter), *get_stems(self.tool.name)[-1:]}))
        return not re.search(rf"(?i){_IDENTIFIER}|\b(?:{entity})\W{{1,3}}\d", query)

    def get_variant(self, index: int) -> Variant:
        """Return the layout of one demo. Successive ones differ in shape, filters and attribute."""
        if self.search is None or self.key is None:
            return Variant("one", [], None)
        optional = [name for name in self.tool.properties if name not in self.tool.required]
        fields = dict.fromkeys(_list_options(self.tool) or optional)
        attributes = list_attributes(self.tool, self.key.parameter, [fields])
        shape, filters = next(islice(_iterate_selections(self.search), index, None))
        # A set of records is usually moved from one owner or state to another.
        preferred = [a for a in attributes if shape == "several" and a.field in {f.field for f in filters}]
        if shape == "one" and index:  # A new owner is looked up in the same reply as the search.
            preferred = [item for item in attributes if takes_address(self.tool, item.field)]
        attributes = preferred or attributes
        return Variant(shape, filters, attributes[index % len(attributes)] if attributes else None)


def find_plan(tool: ToolDefinition, toolset: Toolset) -> Plan | None:
    """Return the plan that ends in `tool`, or None if that is one plain call, or needs two searches."""
    dependencies, search, key = toolset.dependencies, None, None
    if identifiers := list(filter(is_identifier, tool.required)):
        suppliers = dependencies.find_suppliers(tool, identifiers[0])
        search = next((s for s in suppliers if not any(map(is_identifier, s.required))), None)
        if search is None or len(identifiers) > 1:
            return None
        key = Key(identifiers[0], dependencies.find_key_field(search, tool, identifiers[0]) or identifiers[0])
    uses = [(tool, name) for name in [*tool.required, *_list_options(tool)]]
    uses += [(search, name) for name in search.properties] if search else []
    lookups = [item for item in dependencies.find_address_lookups() if item.properties and item is not tool]
    address_lookup = lookups[0] if lookups and any(takes_address(*use) for use in uses) else None
    return Plan(tool, search, key, address_lookup) if search or address_lookup else None


def _list_filters(search: ToolDefinition) -> list[Filter]:
    """Return the filter that selects a record by its name, and then the others."""
    name_filters, others = [], []
    for name in list_text_parameters(search):
        words = get_stems(name)
        if _FULL_TEXT_WORDS.issuperset(words):
            name_filters.append(Filter(FULL_TEXT_FIELD, (name,)))
        elif words[-1] in NAME_FIELDS:
            name_filters.append(Filter(name, (name,)))
        # Any other required parameter, such as a repository, is a scope.
        elif _PAGING_WORDS.isdisjoint(words) and not is_bound(name) and name not in search.required:
            others.append(Filter(name, (name,)))
    return [*(name_filters[:1] or [Filter(NAME_FIELDS[0], ())]), *others]


def _iterate_selections(search: ToolDefinition) -> Iterator[tuple[Shape, list[Filter]]]:
    """Yield shapes in turn. A name selects one record, and an owner with a category, or a day, several."""
    first, *others = _list_filters(search)
    days = [Filter(DATE_FIELD, pair) for pair in iterate_ranges(list_text_parameters(search))][:1]
    owners = [item for item in others if takes_address(search, item.parameters[0])][-1:]
    categories = [item for item in others if not takes_address(search, item.parameters[0])]
    for index, shape in zip(count(), cycle(SHAPES)):
        category = [categories[index // 2 % len(categories)]] if categories else []
        if not first.parameters and not (others or days):
            yield "one", [first]
        elif shape == "one" or (shape == "latest" and not others):
            yield shape, [first]
        else:
            yield "several" if shape == "latest" else shape, owners + category or days or [first]


def _list_options(tool: ToolDefinition) -> list[str]:
    """Return the names that required parameters enumerate, as `field` does in `update(id, field, value)`."""
    schemas = (tool.properties.get(name, {}) for name in tool.required)
    return [
        option
        for schema in schemas
        for option in schema.get("enum") or re.findall(r"['\"`](\w+)['\"`]", str(schema.get("description")))
        if isinstance(option, str) and option.islower()
    ]
