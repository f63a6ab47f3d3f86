"""Exploration: demos of whole call sequences, built from what read-only tools really return."""

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from self_demos.core.concurrency import gather
from self_demos.demos.context import QueryContext
from self_demos.demos.generation import DemoGenerator
from self_demos.demos.methods.base import Branch
from self_demos.demos.plans.attributes import Attribute, find_key_field, list_attributes
from self_demos.demos.plans.chain import Chain, Key
from self_demos.demos.plans.wording import word_demo
from self_demos.demos.sources.chains import ChainBuilder
from self_demos.demos.sources.discovery import Listing, discover_listing, fill_from_hints, probe_broadly
from self_demos.demos.sources.hints import extract_hints
from self_demos.demos.sources.probing import Probe, Prober
from self_demos.demos.sources.searches import iterate_searches
from self_demos.demos.sources.verification import verify_demo
from self_demos.memory import Demo
from self_demos.runtime.client import ModelClient
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.dependencies import is_email_address
from self_demos.tools.names import is_identifier

VERIFICATION_TRIES = 3
CREATION_DEMOS = 2


class Explorer:
    """Explores one tool at a time. What it learns about a lookup serves every tool that depends on it."""

    def __init__(
        self, generator: DemoGenerator, prober: Prober, hints: Mapping[str, Any], today: date
    ) -> None:
        self._generator, self._prober, self._hints, self._today = generator, prober, dict(hints), today
        self._has_read_prompt = False
        self._dependencies = generator.task.toolset.dependencies
        self._listings: dict[ToolDefinition, Listing | None] = {}
        self._arguments: dict[ToolDefinition, dict[str, Any]] = {}

    async def explore_tool(
        self, tool: ToolDefinition, demo_count: int, context: QueryContext, writer: ModelClient
    ) -> list[Demo]:
        """Return up to `demo_count` demos that end in `tool`: just one, if the tool is read-only."""
        if not self._has_read_prompt:
            toolset, self._has_read_prompt = self._generator.task.toolset, True
            self._hints |= await extract_hints(context.system_prompt, toolset, self._hints, writer)
        invent_arguments = partial(self._invent_arguments, context=context, writer=writer)
        builder = ChainBuilder(
            self._prober, self._hints, await self._find_address_listing(), invent_arguments
        )
        chains: list[Chain] = []
        async with aclosing(self._iterate_chains(tool, builder)) as candidates:
            async for chain in candidates:
                chains += [chain] if chain and chain not in chains else []
                if len(chains) == (1 if tool.read_only else demo_count):
                    break
        demos = await gather(word_demo(chain, tool, writer) for chain in chains)
        update = {"source": "explored", "topic": self._generator.get_topic_key(tool.name)}
        return [demo.model_copy(update=update) for demo in demos]

    async def _iterate_chains(
        self, tool: ToolDefinition, builder: ChainBuilder
    ) -> AsyncGenerator[Chain | None]:
        key_parameters = [name for name in tool.required if is_identifier(name) and name not in self._hints]
        if key_parameters:
            async for chain in self._iterate_keyed_chains(tool, key_parameters[0], builder):
                yield chain
        elif not tool.read_only:
            # A write with no identifier creates a record, and borrows values from those of its kind.
            listings = [
                await self._get_listing(lookup)
                for lookup in self._dependencies.find_suppliers(tool, "id")[:1]
            ]
            records = [record for listing in listings if listing for record in listing.records]
            for record in records[:CREATION_DEMOS] or [{}]:
                if (chain := await builder.build_chain(tool, [record])) and (
                    record or chain.steps[0].results
                ):
                    yield chain
        elif tool in self._dependencies.find_address_lookups():
            return
        elif listing := await self._get_listing(tool):
            # Of an `id` and a `number`, other tools take the number.
            fields = sorted(
                listing.records[0], key=lambda field: (field != "number", not is_identifier(field))
            )
            key_field = next(iter(fields), "")
            async for search in iterate_searches(listing, key_field, self._prober):
                yield await builder.build_search_chain(search)
        else:
            yield await builder.build_chain(tool, [])

    async def _iterate_keyed_chains(
        self, tool: ToolDefinition, parameter: str, builder: ChainBuilder
    ) -> AsyncIterator[Chain | None]:
        """Yield chains in which a search supplies `parameter`, each with another filter and attribute."""
        for lookup in self._dependencies.find_suppliers(tool, parameter):
            listing = await self._get_listing(lookup)
            declared_field = self._dependencies.find_key_field(lookup, tool, parameter)
            if not listing or not (field := find_key_field(parameter, declared_field, listing.records[0])):
                continue
            attributes, uses = list_attributes(tool, parameter, listing.records), Counter[Attribute | None]()
            async for search in iterate_searches(listing, field, self._prober, start=len(tool.name)):
                filtered = [item for item in attributes if item.field in search.criteria]
                others = [item for item in attributes if item not in filtered]
                # A set of records is usually moved from one owner or state to another.
                is_move = not tool.read_only and len(search.criteria) > 1 and not search.today
                attribute = min(
                    (is_move and filtered) or others or filtered, key=uses.__getitem__, default=None
                )
                uses[attribute] += bool(search.matches)
                yield await replace(builder, lookup=lookup).build_chain(
                    tool, listing.records[::-1], search, Key(parameter, field), attribute
                )

    async def _get_listing(self, tool: ToolDefinition) -> Listing | None:
        if tool not in self._listings:
            can_probe = tool.read_only and tool.tool is not None
            self._listings[tool] = (
                await discover_listing(tool, self._hints, self._prober, self._today) if can_probe else None
            )
        return self._listings[tool]

    async def _find_address_listing(self) -> Probe | None:
        for lookup in self._dependencies.find_address_lookups():
            probe = (
                await probe_broadly(lookup, self._hints, self._prober)
                if lookup.read_only and lookup.properties
                else None
            )
            if probe and all(map(is_email_address, probe.items)):
                return probe
        return None

    async def _invent_arguments(
        self, tool: ToolDefinition, context: QueryContext, writer: ModelClient
    ) -> dict[str, Any]:
        """Return arguments that the model made up. If the tool is read-only, it has accepted them."""
        if tool not in self._arguments:
            candidates = await self._generator.generate_candidates(
                context, writer, Branch(tool.name, 0, is_single_call=True)
            )
            demo = next((Demo(**c["demo"]) for c in candidates if c["demo"] and not c["rejected"]), None)
            if demo and tool.read_only:
                fixed_args = fill_from_hints(tool, self._hints)
                demo = await verify_demo(
                    self._generator.task, context, writer, self._prober, demo, fixed_args, VERIFICATION_TRIES
                )
            self._arguments[tool] = (
                next((c["args"] for c in demo.calls if c["name"] == tool.name), {}) if demo else {}
            )
        return self._arguments[tool]
