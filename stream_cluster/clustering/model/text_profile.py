"""What a model keeps of each cluster's texts: their commonest words, and typical ones."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from stream_cluster.clustering.arrays import Integers
from stream_cluster.clustering.model.profile import EventIds
from stream_cluster.text.documents import Document, text_of
from stream_cluster.text.keywords import common_terms

_COUNTED_TEXTS = 200  # Of each cluster.
_LONGEST_EXAMPLE = 200


@dataclass(frozen=True, slots=True)
class TextProfile:
    """Keywords are worked out from the `terms` of all clusters, so they hold however models are cut and joined."""

    terms: dict[str, float] = field(default_factory=dict)
    examples: tuple[str, ...] = ()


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
        typical = dict.fromkeys(map(_example, texts[: examples and _COUNTED_TEXTS]))
        evenly = texts[:: len(texts) // _COUNTED_TEXTS + 1]
        profiles.append(TextProfile(common_terms(evenly), tuple(typical)[:examples]))
    return tuple(profiles)


def _example(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_EXAMPLE else f"{line[: _LONGEST_EXAMPLE - 3]}..."
