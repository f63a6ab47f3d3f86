"""Which tools a query probably needs, and which of a large catalogue to offer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, ToolMessage

from self_demos.core.vectors import Vectors, normalize_vectors
from self_demos.demos.context import QueryContext
from self_demos.demos.retrieval.demo_keys import DemoKeys, DemoTools
from self_demos.demos.retrieval.offer import add_suppliers, fuse_rankings, reconcile_offer
from self_demos.memory import DemoMemory
from self_demos.memory.embeddings import shorten_for_embedding
from self_demos.runtime.notes import Notes
from self_demos.tools import Toolset
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.search import MAX_SMALL_CATALOGUE, SEARCH_TOOL, Ranking, ToolRanker

CACHED_QUERIES, CACHED_RANKINGS = 1024, 128
REQUIRED_RANKS = 2
"""Only this many top tools can change a thread's offer. Lower ranks vary with a query's wording."""
NEAR_DEMO_WEIGHT, FOREIGN_QUERY_WEIGHT = 0.6, 0.2
"""Relative to the ranking for a query in the catalogue's language, or for one of its operations."""


class Offer(NamedTuple):
    ranked_names: list[str]
    """Most relevant first: all tools, or those of a large catalogue that are offered for this query."""
    offered_names: list[str]
    """Empty if every tool is offered."""
    is_sure: bool


class ToolCatalogue:
    """The methods that rank tools block on the embedder and the database."""

    def __init__(self, toolset: Toolset, embeddings: Embeddings, memory: DemoMemory | None) -> None:
        self._toolset, self._embeddings = toolset, embeddings
        embed_texts = self.embed_texts if memory is None else memory.vector_cache.embed_texts
        self._ranker = ToolRanker(toolset, embed_texts, self.embed_query)
        self._demo_keys = DemoKeys(toolset, memory, self.embed_query)
        # Routing and retrieval are separate nodes, and both need the query's vector and ranking.
        self._embed_cached = lru_cache(CACHED_QUERIES)(self._embed)
        self._rank_cached = lru_cache(CACHED_RANKINGS)(self._ranker.rank_tools)

    @property
    def vocabulary(self) -> list[str]:
        """A fixed number of the words that the tools' names consist of."""
        return self._ranker.vocabulary

    def embed_query(self, text: str) -> Vectors:
        # A message's text is a subclass of `str`, which the cache would not match with an equal `str`.
        return self._embed_cached(str(shorten_for_embedding(text)))

    def embed_texts(self, texts: list[str]) -> Vectors:
        return normalize_vectors(self._embeddings.embed_documents(list(map(shorten_for_embedding, texts))))

    def rank_for_query(self, context: QueryContext) -> list[str]:
        """Return the names of all tools, most relevant to the turn's query first."""
        names = self._rank_query(context).names
        if not self._is_large(context):
            return list(names)
        # Routing chose the topics with evidence that the query's words lack: demos, and its operations.
        return list(dict.fromkeys([*filter(self._toolset.__contains__, context.topics), *names]))

    def choose_offer(self, context: QueryContext, operations: Sequence[str], notes: Notes) -> Offer:
        """Return the tools to offer for the turn's query, and for its `operations` if they are known."""
        ranking = self._rank_query(context)
        if not self._is_large(context):
            return Offer(ranking.names, [], is_sure=True)
        demo_tools = DemoTools([], [], is_verified=False)
        with notes.suppress_errors("search the memory for tools"):
            demo_tools = self._demo_keys.find_tools(context)
        rankings = [
            *((self._rank_cached(operation).names, 1.0) for operation in operations),
            (ranking.names, FOREIGN_QUERY_WEIGHT if ranking.is_foreign else 1.0),
            (demo_tools.near, NEAR_DEMO_WEIGHT),
        ]
        ranked_names = list(dict.fromkeys([*demo_tools.matching, *fuse_rankings(rankings), *ranking.names]))
        count = context.settings.shown_tools
        names = add_suppliers(ranked_names[:count], self._toolset)[:count]
        top_names = ranked_names[: len(demo_tools.matching) + max(REQUIRED_RANKS, len(operations))]
        fixed_names = [self._toolset[n].name for n in context.settings.always_offered if n in self._toolset]
        required_names = {*fixed_names, *set(add_suppliers(top_names, self._toolset)).intersection(names)}
        offered_names = reconcile_offer(
            [*fixed_names, *names], required_names, context.conversation, self._toolset, count
        )
        ranked_names = list(filter(set(offered_names).__contains__, ranked_names))
        return Offer(ranked_names, offered_names, is_sure=ranking.is_sure or demo_tools.is_verified)

    def get_offered(self, names: Sequence[str]) -> list[ToolDefinition]:
        """Return the definitions of `Offer.offered_names`, with the search tool beside a subset."""
        if not names:
            return list(self._toolset)
        definitions = [self._toolset[name] for name in names if name in self._toolset]
        return definitions if SEARCH_TOOL.name in self._toolset else [*definitions, SEARCH_TOOL]

    def run_searches(
        self, reply: AIMessage, offered_names: Sequence[str], count: int
    ) -> tuple[list[ToolMessage], list[str]]:
        """Return the results of the calls to the search tool in `reply`, and the names now offered."""
        results, names = [], list(offered_names)
        for call in reply.tool_calls:
            if call["name"] == SEARCH_TOOL.name:
                ranking = self._rank_cached(str(call["args"].get("need", "")))
                ranked_names = add_suppliers(ranking.names, self._toolset)
                found_names = [name for name in ranked_names if name not in names][:count]
                text = f"These tools are now available too: {', '.join(found_names) or 'none'}."
                results.append(ToolMessage(text, name=call["name"], tool_call_id=call["id"]))
                names += found_names
        return results, names

    def _is_large(self, context: QueryContext) -> bool:
        return len(self._toolset) > max(MAX_SMALL_CATALOGUE, context.settings.shown_tools)

    def _rank_query(self, context: QueryContext) -> Ranking:
        return self._rank_cached(context.conversation.query, str(context.query))

    def _embed(self, text: str) -> Vectors:
        return normalize_vectors(self._embeddings.embed_query(text))
