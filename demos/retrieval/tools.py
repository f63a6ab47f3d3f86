"""Retrieval for the tool task: demos that are near the query, or that end in a tool that it needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, takewhile

import numpy as np

from self_demos.core.vectors import Vectors
from self_demos.demos.context import QueryContext
from self_demos.demos.methods.base import Method
from self_demos.demos.retrieval.base import Coverage, prepend_seeds
from self_demos.demos.retrieval.catalogue import ToolCatalogue
from self_demos.demos.retrieval.ranking import POOL_SIZE, rank_demos
from self_demos.demos.tasks.base import Task
from self_demos.memory import Demo, DemoMemory
from self_demos.memory.text import format_demo_reply
from self_demos.runtime.notes import Notes

NEAR_SIMILARITY = 0.4
"""From this similarity on, a verified demo is a candidate whichever tool it calls."""
MAX_DEMOS, MAX_DEMO_CHARS = 10, 1300
"""Unless `k` is set, further verified demos are shown up to these totals. Seeds beyond them are ranked."""
GENERATED_TOOL_BONUS, SEQUENCE_TOOL_BONUS = 8.0, 0.2
"""For the most relevant tool, and divided by the rank for others. A generated query says little."""


@dataclass(frozen=True)
class ToolRetriever:
    task: Task
    method: Method
    catalogue: ToolCatalogue
    memory: DemoMemory | None
    get_topic_key: Callable[[str], str]
    has_separate_writer: bool
    _seed_vectors: dict[str, Vectors] = field(default_factory=dict)

    def check_coverage(self, context: QueryContext, notes: Notes) -> Coverage:
        topics = list(context.topics[: self.method.shortlist])
        # The demos of a plan show its lookups too, and at most `k` tools have a demo in the prompt.
        plans = filter(None, map(self.task.get_plan, topics if self.method.writes_plans else ()))
        query = context.conversation.query
        lookups = {tool.name for plan in plans if plan.is_needed_for(query) for tool in plan.tools[:-1]}
        shown_topics = [name for name in topics if name not in lookups][: context.k] if context.n else []
        gaps = [name for name in shown_topics if self._is_plan_useful(context, name)]
        is_verified_only = self._is_verified_only(context)
        is_displaced = is_verified_only and bool(self._filter_seeds(context))
        with notes.suppress_errors("search the memory"):
            if not is_displaced and (gaps := self._find_ungenerated(context, gaps)):
                stored = self._search(context, shown_topics) if self.method.prefers_verified else []
                verified = (d for d in stored if d.is_verified and (is_verified_only or d.is_sequence))
                is_displaced = any(map(self._is_valid, verified))
                gaps = [] if is_displaced else self.find_gaps(context, gaps)
        if is_displaced:
            return Coverage(topics, [], "Verified demos are shown, so none is generated.")
        reason = f"Too few demos of {', '.join(gaps)}." if gaps else "No demo needs to be generated."
        return Coverage(topics, gaps, reason)

    def find_gaps(self, context: QueryContext, names: Sequence[str]) -> list[str]:
        """Return the tools that have fewer than `min_demos` demos, and no recent failure to generate one."""
        if self.memory is None:
            return list(names)
        gaps = []
        for name in self._find_ungenerated(context, names):
            topics = self._map_topics(context, [name])
            demos = (demo for demo in self._search(context, [name]) if demo.topic in topics)
            if sum(map(self._is_valid, demos)) < context.settings.min_demos:
                gaps.append(name)
        failed_keys = self.memory.failures(map(self.get_topic_key, gaps))
        return [name for name in gaps if self.get_topic_key(name) not in failed_keys]

    def retrieve_demos(self, context: QueryContext, selected: Sequence[Demo], notes: Notes) -> list[Demo]:
        seeds, stored = self._filter_seeds(context), []
        if selected and not self.method.prefers_verified:
            return prepend_seeds(seeds, selected[: context.k])
        with notes.suppress_errors("search the memory"):
            stored = self._search(context, context.topics) if context.topics and context.k else []
        if not self.method.prefers_verified:
            return prepend_seeds(seeds, list(islice(filter(self._is_valid, stored), context.k)))
        with notes.suppress_errors("rank the seeds"):
            seeds = self._rank_seeds(context, seeds)
        demos = self._rank(context, list({demo.id: demo for demo in (*selected, *stored)}.values()))
        if self._is_verified_only(context) and (seeds or any(d.is_verified for d in demos[: context.k])):
            demos = [demo for demo in demos if demo.is_verified]
        return prepend_seeds(seeds, demos[: self._count_shown(context, demos)])

    def _rank(self, context: QueryContext, demos: Sequence[Demo]) -> list[Demo]:
        """Return the best of `demos`. A tool's verified demos replace its generated ones, and come first."""
        names = self._map_topics(context, self.catalogue.rank_for_query(context) if demos else [])
        ranks = {name: rank for rank, name in enumerate(dict.fromkeys(names.values()), 1)}
        verified = [demo for demo in demos if demo.is_verified]
        verified_names = {
            names.get(demo.topic) for demo in verified if len(verified) < len(demos) and self._is_valid(demo)
        }
        generated = [
            demo
            for demo in demos
            if not demo.is_verified
            and (name := names.get(demo.topic)) in set(context.topics) - verified_names
            and (not demo.is_sequence or self._is_plan_useful(context, str(name)))
        ]
        ranked: list[Demo] = []
        for group, bonus in (
            (verified, SEQUENCE_TOOL_BONUS * any(demo.is_sequence for demo in verified)),
            (generated, GENERATED_TOOL_BONUS),
        ):
            bonuses = {topic: bonus / ranks[name] for topic, name in names.items()}
            usable = filter(self._is_valid, rank_demos(context.query, group, bonuses))
            ranked += islice(usable, max(context.k, MAX_DEMOS))
        return ranked

    def _rank_seeds(self, context: QueryContext, seeds: list[Demo]) -> list[Demo]:
        """Return `seeds` as they are if they are few and short, and otherwise the best first."""
        if len(seeds) <= MAX_DEMOS and not any(seed.is_sequence for seed in seeds):
            return seeds
        if new_queries := list({seed.query for seed in seeds} - self._seed_vectors.keys()):
            self._seed_vectors.update(zip(new_queries, self.catalogue.embed_texts(new_queries), strict=True))
        vectors = np.array([self._seed_vectors[seed.query] for seed in seeds])
        indexes = np.argsort(-vectors @ self.catalogue.embed_query(context.query), kind="stable")[:POOL_SIZE]
        ranked = list(islice(rank_demos(context.query, [seeds[index] for index in indexes], {}), MAX_DEMOS))
        return ranked if len(seeds) <= MAX_DEMOS else ranked[: max(1, self._count_shown(context, ranked))]

    def _count_shown(self, context: QueryContext, demos: Sequence[Demo]) -> int:
        """Return `k`, or without that setting, as many verified demos of one step as are cheap to show."""
        if context.settings.k is not None or not context.k:
            return context.k
        short_demos = takewhile(lambda demo: demo.is_verified and len(demo.steps) < 2, demos)
        sizes = (len(demo.query) + len(format_demo_reply(demo)) for demo in short_demos)
        return max(context.k, sum(total <= MAX_DEMO_CHARS for total in islice(accumulate(sizes), MAX_DEMOS)))

    def _is_verified_only(self, context: QueryContext) -> bool:
        """Beside verified demos, a small model's own mislead it more often than they help."""
        trust_writer = context.settings.trust_writer
        return self.method.prefers_verified and not (
            self.has_separate_writer if trust_writer is None else trust_writer
        )

    def _is_plan_useful(self, context: QueryContext, name: str) -> bool:
        """Return False if generated demos of `name` would show a lookup that this query does not need."""
        plan = self.task.get_plan(name) if self.method.writes_plans else None
        return plan is None or plan.is_needed_for(context.conversation.query)

    def _filter_seeds(self, context: QueryContext) -> list[Demo]:
        """Return the seeds that call only offered tools."""
        offered = set(context.tools)
        return [s for s in context.seeds if all(self.task.toolset[c["name"]] in offered for c in s.calls)]

    def _is_valid(self, demo: Demo) -> bool:
        return not self.task.check(demo)

    def _find_ungenerated(self, context: QueryContext, names: Sequence[str]) -> list[str]:
        """Return the tools that have fewer than `min_demos` demos under their fingerprint. It is cheap."""
        if self.memory is None or not names:
            return list(names)
        counts = self.memory.counts(map(self.get_topic_key, names), context.settings.namespace)
        return [name for name in names if counts[self.get_topic_key(name)] < context.settings.min_demos]

    def _search(self, context: QueryContext, names: Sequence[str]) -> list[Demo]:
        """Return the demos of the tools `names`, and verified ones of any offered tool that are near.

        One that is stored under a bare name may no longer fit the schema.
        """
        if self.memory is None:
            return []
        vector, namespace = self.catalogue.embed_query(context.query), context.settings.namespace
        own_topics = self._map_topics(context, names)
        offered_names = (tool.name for tool in context.tools if self.method.prefers_verified)
        topics = own_topics | self._map_topics(context, offered_names)
        matches = self.memory.search_with_similarity(vector, POOL_SIZE, namespace, topics=topics)
        demos = [
            demo
            for demo, similarity in matches
            if demo.topic in own_topics or (demo.is_verified and similarity >= NEAR_SIMILARITY)
        ]
        if len(matches) == POOL_SIZE and not any(map(self._is_valid, demos)):  # They were crowded out.
            return self.memory.search(vector, POOL_SIZE, namespace, topics=own_topics.keys() - set(names))
        return demos

    def _map_topics(self, context: QueryContext, names: Iterable[str]) -> dict[str, str]:
        """Map each topic that holds demos of an offered tool among `names` to that tool, in their order."""
        toolset, offered = self.task.toolset, {tool.name for tool in context.tools}
        return {
            topic: name
            for name in names
            if name in offered and name in toolset
            for topic in (name, self.get_topic_key(name), *[toolset[name].topic] * self.method.writes_plans)
        }
