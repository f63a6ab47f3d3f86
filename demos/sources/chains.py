"""Laying out a demo's calls from real records: address lookups, a search, and a final call for each match."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from self_demos.demos.plans.attributes import Attribute, borrow_value
from self_demos.demos.plans.chain import Chain, Key, Search
from self_demos.demos.plans.filters import Record, get_first_name
from self_demos.demos.sources.discovery import fill_from_hints
from self_demos.demos.sources.probing import Probe, Prober
from self_demos.demos.sources.searches import MAX_MATCHES
from self_demos.memory import Step
from self_demos.memory.trimming import trim_result
from self_demos.tools.calls import Call
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import takes_address


@dataclass(frozen=True)
class ChainBuilder:
    prober: Prober
    hints: Mapping[str, Any]
    address_listing: Probe | None
    """A broad call of the tool that turns a name into an email address."""
    invent_arguments: Callable[[ToolDefinition], Awaitable[dict[str, Any]]]
    """Supplies the arguments for which no record has a value."""
    lookup: ToolDefinition | None = None
    """The search that precedes the final call."""

    async def build_search_chain(self, search: Search) -> Chain | None:
        """Return the chain of a request that the search itself answers."""
        return await self._prepend_lookups(Chain([search.step], search, search.criteria, {}))

    async def build_chain(
        self,
        tool: ToolDefinition,
        records: Sequence[Record],
        search: Search | None = None,
        key: Key | None = None,
        attribute: Attribute | None = None,
    ) -> Chain | None:
        """Return a chain that ends in `tool`, or None if a call is invalid or fails.

        The final calls are executed only if `tool` is read-only.

        Args:
            records: Lend values to the final calls.
            key: Makes one final call for each match of `search`.
        """
        matches = search.matches if search else []
        args, values = fill_from_hints(tool, self.hints), dict[str, Any]()
        if attribute and attribute.selector:
            args[attribute.selector] = attribute.field
        if attribute and attribute.parameter:
            value = borrow_value(attribute.field, records, matches)
            if value is None and attribute.parameter == attribute.field:
                value = await self._choose_value(tool, attribute.field, records, matches)
            args[attribute.parameter] = values[attribute.field] = value
        for name in tool.required:
            if name not in args and not (key and name == key.parameter):
                args[name] = values[name] = await self._choose_value(tool, name, records, matches)
        key_args = [{key.parameter: match[key.field]} for match in matches] if key else [{}]
        calls = [Call(name=tool.name, args=item | args) for item in key_args]
        if None in values.values() or any(tool.validate_arguments(call["args"]) for call in calls):
            return None
        probes = [await self.prober.probe_tool(tool, call["args"]) for call in calls if tool.read_only]
        if any(probe.is_error for probe in probes):
            return None
        if attribute and not attribute.parameter:
            values["requested"] = attribute.field.replace("_", " ")
        results = [trim_result(probe.result, None, MAX_MATCHES) for probe in probes]
        steps = [*([search.step] if search else []), *([Step(calls=calls, results=results)] if calls else [])]
        return await self._prepend_lookups(Chain(steps, search, search.criteria if search else {}, values))

    async def _choose_value(
        self, tool: ToolDefinition, name: str, records: Sequence[Record], matches: Sequence[Record]
    ) -> Any:
        if (value := borrow_value(name, records, matches)) is not None:
            return value
        current_values = [match.get(name) for match in matches]
        # A service may enumerate the values of a field only in its search.
        schemas = [item.properties.get(name, {}) for item in (tool, self.lookup) if item]
        if options := [item for s in schemas for item in s.get("enum", ()) if item not in current_values]:
            return options[0]
        if self.address_listing and takes_address(tool, name):
            addresses = self.address_listing.items
            return addresses[self.prober.call_count % len(addresses)]
        return (await self.invent_arguments(tool)).get(name)

    async def _prepend_lookups(self, chain: Chain) -> Chain | None:
        """Look up each address by a name that finds only it."""
        if (listing := self.address_listing) is None:
            return chain
        lookups = {}
        for address in (address for address in chain.addresses if address in listing.items):
            args = {next(iter(listing.tool.properties)): get_first_name(address)}
            if (probe := await self.prober.probe_tool(listing.tool, args)).items != [address]:
                return None
            lookups[address] = Call(name=listing.tool.name, args=args), trim_result(probe.result, None, 1)
        return chain.prepend_lookups(lookups)
