"""Ordering demos for one query, by vectors, words and tools together."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from self_demos.memory import Demo
from self_demos.tools.calls import iterate_scalars

POOL_SIZE = 32
VECTOR_WEIGHT = 1.2
COVERED_TERM_DECAY = 0.5
"""A term of the query counts this much less once a chosen demo has it, so that the next adds something."""
MAX_QUERY_CHARS = 1000

type Term = str | tuple[str, str]


def rank_demos(query: str, nearest: Sequence[Demo], bonuses: Mapping[str, float]) -> Iterator[Demo]:
    """Yield `nearest` in the order in which they best cover `query`.

    Args:
        nearest: Ordered by the similarity of their vectors.
        bonuses: Added to the score of a demo, by its topic. Sharing every term that any demo shares scores 1.
    """
    query_terms = _extract_terms(query)
    shared_terms = [query_terms & _extract_demo_terms(demo) for demo in nearest]
    counts = Counter(term for terms in shared_terms for term in terms)
    weights = {term: math.log(1 + POOL_SIZE / (1 + count)) for term, count in counts.items()}
    total_weight = math.fsum(weights.values()) or 1
    scores = {
        index: VECTOR_WEIGHT / (1 + index / POOL_SIZE) + bonuses.get(demo.topic, 0)
        for index, demo in enumerate(nearest)
    }
    while scores:
        best = max(
            scores,
            key=lambda i: scores[i] + math.fsum(map(weights.__getitem__, shared_terms[i])) / total_weight,
        )
        del scores[best]
        for term in shared_terms[best]:
            weights[term] *= COVERED_TERM_DECAY
        yield nearest[best]


def _extract_demo_terms(demo: Demo) -> set[Term]:
    """Return the terms of a demo's query. A sequence shows a procedure, so the names in it do not count."""
    query = demo.query.casefold()
    for _, value in iterate_scalars([call["args"] for call in demo.calls]) if demo.is_sequence else ():
        if isinstance(value, str) and len(value) > 2:
            query = query.replace(value.casefold(), " ")
    return _extract_terms(query)


def _extract_terms(text: str) -> set[Term]:
    """Return the words and the pairs of words. All numbers are one word, and so is each CJK character."""
    words = re.findall(
        r"[\u2e80-\ud7af]|[^\W\u2e80-\ud7af]+", re.sub(r"\d+", "0", text[:MAX_QUERY_CHARS].casefold())
    )
    words = [word.removesuffix("s") or word for word in words]
    return {*words, *pairwise(words)}
