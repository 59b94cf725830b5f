"""What a model keeps of each cluster's texts: their commonest words, and typical ones."""

from itertools import pairwise
from typing import Any

import numpy as np

from stream_cluster.clustering.arrays import Integers
from stream_cluster.clustering.model.profile import EventIds
from stream_cluster.text.documents import Document, text_of
from stream_cluster.text.keywords import Terms, common_terms

_COUNTED_TEXTS = 200  # Of each cluster.
_LONGEST_EXAMPLE = 200


class TextProfile:
    """Keywords are worked out from the `terms` of all clusters, so they hold however models are cut and joined.

    The terms may be given as the texts to count. That waits until they are needed, since most fits are never published.
    """

    def __init__(self, terms: Terms | list[str] | None = None, examples: tuple[str, ...] = ()) -> None:
        self._terms, self.examples = terms or {}, examples

    @property
    def terms(self) -> Terms:
        if isinstance(terms := self._terms, list):
            terms = self._terms = common_terms(terms)
        return terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextProfile) and (self.terms, self.examples) == (other.terms, other.examples)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextProfile, (self.terms, self.examples)


def text_profiles(
    cluster: Integers, order: Integers, k: int, examples: int, row_numbers: Integers | None, event_ids: EventIds | None
) -> tuple[TextProfile, ...]:
    """One for each cluster, or none if the events have no text. `order` has the most typical points first."""
    if event_ids is None or not len(event_ids) or type(event_ids[0]) is not Document:
        return ()
    by_cluster = order[np.argsort(cluster[order], kind="stable")]
    bounds = np.searchsorted(cluster[by_cluster], np.arange(k + 1))
    rows, profiles = by_cluster if row_numbers is None else row_numbers[by_cluster], []
    for start, stop in pairwise(bounds):
        texts = [text for row in rows[start:stop].tolist() if (text := text_of(event_ids[row]))]
        profiles.append(TextProfile(texts[:: len(texts) // _COUNTED_TEXTS + 1], _examples(texts, examples)))
    return tuple(profiles)


def _examples(texts: list[str], count: int) -> tuple[str, ...]:
    """The first that differ, each on one short line."""
    examples: dict[str, None] = {}
    for text in texts[:_COUNTED_TEXTS]:
        if len(examples) == count:
            break
        line = " ".join(text.split())
        examples[line if len(line) <= _LONGEST_EXAMPLE else f"{line[: _LONGEST_EXAMPLE - 3]}..."] = None
    return tuple(examples)
