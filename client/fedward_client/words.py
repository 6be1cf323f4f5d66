"""Finding words in notes, misspelt ones too."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.distance import DamerauLevenshtein

from fedward_shared.arrays import Bools

_NEGATED_WORDS = 5  # How far a negation reaches.
_TOKENS = re.compile(r"[^\W\d_]+|\d+|[.,;:!?\n]")
_ENDS_NEGATION = frozenset([*".,;:!?\n", "but", "mas", "porem"])
_ACCENTS = re.compile("[\u0300-\u036f]")


def _tokens(text: str) -> list[str]:
    return _TOKENS.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def mentions(
    texts: Any, words: Sequence[str], distance: int, negations: Sequence[str] = (), short_letters: int = 0
) -> Bools:
    """Return whether each of an Arrow array of texts holds one of the words. Letter case and accents do not count.

    A word may be `distance` Damerau-Levenshtein edits away, or one at most if it has up to `short_letters` letters. It
    may also be a phrase. It does not count shortly after one of the `negations` in the same clause.
    """
    phrases: dict[int, dict[str, int]] = {}
    for tokens in map(_tokens, words):
        edits = min(distance, 1) if len(phrase := " ".join(tokens)) <= short_letters else distance
        phrases.setdefault(len(tokens), {})[phrase] = edits
    phrases.pop(0, None)
    negating = {" ".join(_tokens(word)) for word in negations}
    negation_sizes = {word.count(" ") + 1 for word in negating}

    @cache
    def matches(text: str, size: int) -> bool:
        wanted = phrases[size].items()
        return any(DamerauLevenshtein.distance(text, phrase, score_cutoff=edits) <= edits for phrase, edits in wanted)

    def holds(text: str) -> bool:
        tokens, negated_until = _tokens(text), -1
        for i, token in enumerate(tokens):
            if token in _ENDS_NEGATION:
                negated_until = -1
            elif sizes := [size for size in negation_sizes if " ".join(tokens[i : i + size]) in negating]:
                negated_until = i + max(sizes) - 1 + _NEGATED_WORDS
            elif i > negated_until and any(matches(" ".join(tokens[i : i + size]), size) for size in phrases):
                return True
        return False

    distinct = pc.unique(texts).drop_null()
    found = distinct.filter(np.fromiter((holds(text.as_py()) for text in distinct), np.bool_))
    return np.array(pc.is_in(texts, found), np.bool_)
