"""Keyword search: the terms of a text, and BM25 over weighted fields."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import regex

from self_demos.core.vectors import Vectors
from self_demos.tools.names import get_stems

SATURATION, LENGTH_PENALTY = 1.2, 0.5
"""BM25's `k1` and `b`."""

STOP_WORDS = {
    *("a", "an", "and", "are", "as", "at", "be", "by", "can", "do", "for", "from", "how", "i", "in", "is"),
    *("it", "me", "of", "on", "or", "our", "that", "the", "this", "to", "we", "what", "which", "who"),
    *("with", "you", "your"),
}
# APIs differ in their verb for the same operation.
_CANONICAL_VERBS = {
    **dict.fromkeys(["add", "new", "post"], "create"),
    **dict.fromkeys(["fetch", "read", "retrieve", "show"], "get"),
    **dict.fromkeys(["change", "edit", "modify", "patch", "set"], "update"),
    **dict.fromkeys(["drop", "remove"], "delete"),
    "find": "search",
}
_SUFFIX = re.compile(r"(?<=\w{3})(ing|ed|e)$")
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}")


def extract_terms(text: str) -> set[str]:
    """Return the stems of the words in `text`, and character pairs for a script without spaces."""
    return {term for word in text.split() for term in _extract_word_terms(word)}


@lru_cache(maxsize=50_000)
def _extract_word_terms(word: str) -> list[str]:
    if pairs := _UNSPACED_SCRIPT.findall(word, overlapped=True):
        return [*pairs, *re.findall("[a-z]+", word.casefold())]
    stems = [] if word.casefold() in STOP_WORDS else get_stems(word)
    return [
        _SUFFIX.sub("", _CANONICAL_VERBS.get(stem, stem))
        for stem in stems
        if stem not in STOP_WORDS and not stem.isdigit()
    ]


class TermIndex:
    """An inverted index of documents, each of which is pairs of a text and its weight."""

    def __init__(self, documents: Sequence[Iterable[tuple[str, float]]]) -> None:
        self._postings: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        lengths = np.zeros(len(documents), np.float32)
        for index, fields in enumerate(documents):
            for text, weight in fields:
                terms = extract_terms(text)
                lengths[index] += weight * len(terms)
                for term in terms:
                    self._postings[term][index] += weight
        self._norms = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths / (lengths.mean() or 1))

    def __contains__(self, term: str) -> bool:
        return term in self._postings

    def score_documents(self, terms: Iterable[str]) -> Vectors:
        """Return the BM25 score of each document."""
        scores = np.zeros_like(self._norms)
        for posting in filter(None, map(self._postings.get, sorted(terms))):
            indices, frequencies = list(posting), np.array(list(posting.values()))
            rarity = math.log(1 + (len(scores) - len(indices) + 0.5) / (len(indices) + 0.5))
            scores[indices] += rarity * frequencies * (SATURATION + 1) / (frequencies + self._norms[indices])
        return scores
