"""The words that tell a cluster's texts from those of the other clusters."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

Terms = dict[str, float]  # The share of a cluster's texts that has each of its commonest words.

_KEPT_TERMS, _KEYWORDS = 100, 8
_LONGEST_WORD = 30
_RARE = 0.01  # About the share of a word that is not among a cluster's commonest.
_LEAST_LIFT = 1.25
# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, and pairs of characters stand in for their words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
# In other languages, such words fall away because every cluster has them.
_ENGLISH_FUNCTION_WORDS = """
    about after all also am an and any are as at be because been before being but by can cannot could did do does for
    from get got had has have he hello her here hi him his how if in into is it its just me my no not of on or our
    please she should so some than thanks that the their them then there these they this those to too us very was we
    were what when where which who why will with would you your
"""
_STOP_WORDS = frozenset(_ENGLISH_FUNCTION_WORDS.split())
_CONTRACTION = re.compile(r"\b\w+n['\u2019]t\b|['\u2019](?:s|m|d|re|ve|ll)\b")


@cache
def _letter_or_space(character: str) -> str:
    """Marks count as letters, which they don't for a regular expression: Hindi's vowels are marks."""
    return character if unicodedata.category(character)[0] in "LMN" else " "


def words_of(text: str) -> set[str]:
    """The distinct words that could be keywords. Numbers, links and mail addresses can't."""
    text = unicodedata.normalize("NFC", text).lower()
    text = " ".join(word for word in text.split() if "@" not in word and "://" not in word)
    text = "".join(map(_letter_or_space, _CONTRACTION.sub(" ", text)))
    pairs = {run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(len(run) - 1)}
    words = set(_UNSPACED.sub(" ", text).split()) - _STOP_WORDS
    return pairs | {word for word in words if 1 < len(word) <= _LONGEST_WORD and not word.isdigit()}


def common_terms(texts: Iterable[str]) -> Terms:
    """A word must stand in two texts, so that a model keeps nothing that only one event said."""
    counts, total = Counter[str](), 0
    for text, repeats in Counter(texts).items():
        counts.update(dict.fromkeys(words_of(text), repeats) if repeats > 1 else words_of(text))
        total += repeats
    commonest = sorted((-count, word) for word, count in counts.items() if count > 1)[:_KEPT_TERMS]
    return {word: -count / total for count, word in commonest}


def keywords(clusters: Sequence[Terms]) -> list[list[str]]:
    """Each cluster's words, by how much they add to its Kullback-Leibler divergence from the other clusters."""
    totals = Counter[str]()
    for terms in clusters:
        totals.update(terms)
    others = max(len(clusters) - 1, 1)
    found = []
    for terms in clusters:
        lifts = {word: (share + _RARE) / ((totals[word] - share) / others + _RARE) for word, share in terms.items()}
        scores = {word: terms[word] * math.log(lift) for word, lift in lifts.items() if lift >= _LEAST_LIFT}
        chosen: list[str] = []
        for word in sorted(scores, key=lambda word: (-scores[word], word)):
            if len(chosen) < _KEYWORDS and not any(_are_forms(word, other) for other in chosen):
                chosen.append(word)
        found.append(chosen)
    return found


def _are_forms(one: str, other: str) -> bool:
    """As `fee` and `fees` are."""
    short, long = sorted((one, other), key=len)
    return long.startswith(short) and len(long) - len(short) <= min(len(short) - 2, 3)
