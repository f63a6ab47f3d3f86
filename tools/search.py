"""Ranking tools by their relevance to a query, with words and embeddings and no model call."""

import re
import threading
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from self_demos.core.vectors import Vectors
from self_demos.tools.definition import ToolDefinition
from self_demos.tools.inlining import get_list, get_mapping
from self_demos.tools.names import is_identifier, split_words
from self_demos.tools.terms import STOP_WORDS, TermIndex, extract_terms
from self_demos.tools.toolset import Toolset

MAX_SMALL_CATALOGUE = 20
"""Up to this many tools, all of them are offered."""
MAX_DESCRIPTION_CHARS, MAX_PARAMETER_CHARS, MAX_QUERY_CHARS = 300, 100, 2000
MAX_EMBEDDED_PARAMETERS, MAX_EMBEDDED_VALUES = 12, 8
VOCABULARY_SIZE = 40

KEYWORD_WEIGHT = 0.7
"""The most that words can add to a tool's score. The nearest vector scores 1."""
WEAK_KEYWORD_SCORE = 4
"""If the best BM25 score is this low, words get half of their weight."""
NAME_TERM_PENALTY, OPTION_BONUS = 0.05, 0.06
SURE_RANKS, SURE_MARGIN, SURE_TERM_SHARE = 3, 0.75, 0.6
"""A ranking is sure if its top three span this margin, or one has this share of the query's terms."""

SEARCH_TOOL = ToolDefinition.from_tool(
    {
        "name": "find_more_tools",
        "description": (
            "Search the many other tools that exist. "
            "Use this only when none of those listed does what is needed."
        ),
        "parameters": {
            "type": "object",
            "properties": {"need": {"type": "string", "description": "What the tool should do."}},
            "required": ["need"],
        },
    }
)
"""Offered beside a subset of a large catalogue, so that the model can reach the rest."""


# Numbers, paths, URLs and addresses are a call's arguments, and say little about its tool.
_LITERAL = re.compile(r"\d|\w[/@=._]\w|://")


class Ranking(NamedTuple):
    names: list[str]
    """All tools, most relevant first."""
    is_sure: bool
    is_foreign: bool = False
    """Whether the catalogue has none of the query's words, as with another language."""


class ToolRanker:
    """Ranks the tools of one toolset. It indexes them at first use.

    Args:
        embed_texts: Returns a unit vector for each description of a tool.
        embed_query: Returns the unit vector of a query.
    """

    def __init__(
        self,
        toolset: Toolset,
        embed_texts: Callable[[list[str]], Vectors],
        embed_query: Callable[[str], Vectors],
    ) -> None:
        self._tools, self._embed_texts, self._embed_query = list(toolset), embed_texts, embed_query
        self._names = np.array([tool.name for tool in toolset], object)
        self._lock = threading.Lock()

    def rank_tools(self, *queries: str) -> Ranking:
        """Rank each tool by whichever of `queries` fits it best. The first query decides `is_sure`."""
        if len(self._tools) < 2:
            return Ranking(self._names.tolist(), is_sure=True)
        is_small = len(self._tools) <= MAX_SMALL_CATALOGUE
        if is_small:  # Among so few tools, a word's frequency says little about its importance.
            with self._lock:
                matrix = self._summary_matrix
            scores = [matrix @ self._embed_query(query) for query in dict.fromkeys(queries)]
        else:
            scores = [self._score_tools(query) for query in dict.fromkeys(queries)]
        best_scores = np.max(scores, axis=0)
        order = np.argsort(-best_scores, kind="stable")
        names = self._names[order].tolist()
        if is_small:
            return Ranking(names, is_sure=True)
        terms = extract_query_terms(queries[0])
        if not any(term in self._term_index for term in terms):
            return Ranking(names, is_sure=False, is_foreign=True)
        has_margin = bool(best_scores[order[0]] - best_scores[order[SURE_RANKS - 1]] >= SURE_MARGIN)
        is_explained = any(_explains_query(self._tools[index], terms) for index in order[:SURE_RANKS])
        return Ranking(names, has_margin or is_explained)

    @cached_property
    def vocabulary(self) -> list[str]:
        """The most frequent words of the tools' names."""
        counts = Counter(word for tool in self._tools for word in dict.fromkeys(split_words(tool.name)))
        words = (word for word, _ in counts.most_common() if word not in STOP_WORDS)
        return [word for word in words if len(word) > 1 and not word.isdigit()][:VOCABULARY_SIZE]

    def _score_tools(self, query: str) -> Vectors:
        with self._lock:
            matrix, term_index = self._detail_matrix, self._term_index
        similarities = matrix @ self._embed_query(_remove_literals(query))
        similarities -= similarities.mean()  # Embedders differ in the scale of their similarities.
        keyword_scores = term_index.score_documents(extract_query_terms(query))
        keyword_scores *= KEYWORD_WEIGHT / (keyword_scores.max() + WEAK_KEYWORD_SCORE)
        scores: Vectors = similarities / (similarities.max() or 1) + keyword_scores + self._priors
        return scores

    @cached_property
    def _summary_matrix(self) -> Vectors:
        return self._embed_texts(list(map(_summarize_tool, self._tools)))

    @cached_property
    def _detail_matrix(self) -> Vectors:
        """The mean of two vectors for each tool, since a long description drowns the name in one."""
        names = [" ".join(split_words(tool.name)) for tool in self._tools]
        vectors = self._embed_texts([*names, *map(_describe_tool, self._tools)])
        return (vectors[: len(names)] + vectors[len(names) :]) / 2

    @cached_property
    def _priors(self) -> Vectors:
        """A tool with a short name and many options serves more requests than its description says."""
        term_counts = [len(extract_terms(tool.name)) for tool in self._tools]
        option_counts = [len(tool.properties.keys() - set(map(str, tool.required))) for tool in self._tools]
        priors = OPTION_BONUS * np.log1p(option_counts) - NAME_TERM_PENALTY * np.array(term_counts)
        return np.asarray(priors, np.float32)

    @cached_property
    def _term_index(self) -> TermIndex:
        return TermIndex(list(map(_list_weighted_fields, self._tools)))


def _remove_literals(query: str) -> str:
    """Return `query` without its ASCII words that are values, such as `acme/web` and `#17`."""
    words = [word for word in shorten_query(query).split() if not (word.isascii() and _LITERAL.search(word))]
    return " ".join(words) or shorten_query(query)


def shorten_query(query: str) -> str:
    """Return the start and the end of a long `query`, where a question stands beside pasted text."""
    edge_chars = MAX_QUERY_CHARS // 2
    return query if len(query) <= MAX_QUERY_CHARS else f"{query[:edge_chars]} {query[-edge_chars:]}"


def extract_query_terms(query: str) -> set[str]:
    return extract_terms(_remove_literals(query))


def _explains_query(tool: ToolDefinition, query_terms: set[str]) -> bool:
    """Return whether the query has two terms of the tool's name, and few terms that the tool lacks."""
    name_terms = extract_terms(tool.name) - {"get", "list"}  # A question implies them.
    tool_terms = extract_terms(" ".join(text for text, _ in _list_weighted_fields(tool)))
    is_named = len(name_terms & query_terms) >= min(2, len(name_terms))
    return is_named and len(tool_terms & query_terms) >= SURE_TERM_SHARE * len(query_terms)


def _summarize_tool(tool: ToolDefinition) -> str:
    return f"{' '.join(split_words(tool.name))}: {tool.description[:MAX_DESCRIPTION_CHARS]}"


def _describe_tool(tool: ToolDefinition) -> str:
    parameters = [name for name in tool.properties if not is_identifier(name)][:MAX_EMBEDDED_PARAMETERS]
    details = [*parameters, *_list_enum_values(tool)[:MAX_EMBEDDED_VALUES]]
    return f"{_summarize_tool(tool)} {', '.join(' '.join(split_words(detail)) for detail in details)}"


def _list_weighted_fields(tool: ToolDefinition) -> list[tuple[str, float]]:
    descriptions = (str(schema.get("description", "")) for schema in tool.properties.values())
    return [
        (tool.name, 3),
        (tool.description[:MAX_DESCRIPTION_CHARS], 1),
        (re.sub(r"\{.*?\}", "", tool.declarations.path), 1),
        (" ".join(tool.properties), 1),
        (" ".join(_list_enum_values(tool)), 1),
        (" ".join(text[:MAX_PARAMETER_CHARS] for text in descriptions), 0.3),
    ]


def _list_enum_values(tool: ToolDefinition) -> list[str]:
    # The values of a list are under `items`, and those of an optional parameter under `anyOf`.
    schemas = (
        child
        for schema in tool.properties.values()
        for child in (schema, get_mapping(schema, "items"), *get_list(schema, "anyOf"))
        if isinstance(child, dict)
    )
    return [value for schema in schemas for value in get_list(schema, "enum") if isinstance(value, str)]
