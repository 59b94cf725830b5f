"""Synthetic streams whose right labels are known, and a replay of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay

# Four neighbours, then two that lie far away.
CENTRES = np.array([[0, 0], [5, 5], [10, 0], [5, -6], [100, 0], [-20, 30]], float)


def blobs(rng, present: Sequence[int], count: int, centres=CENTRES, deviation=0.5):
    """Rows around these of the centres, and the centre of each."""
    truth = rng.choice(list(present), count)
    return centres[truth] + deviation * rng.normal(size=(count, centres.shape[1])), truth


def id_of_each(truth, cluster) -> dict[int, int]:
    """The commonest label in each true cluster."""
    return {int(true): int(np.bincount(cluster[truth == true] + 1).argmax() - 1) for true in np.unique(truth)}


@dataclass
class Phase:
    truth: np.ndarray
    cluster: np.ndarray
    models: list  # Those published during it.
    refits: int

    @property
    def ids(self) -> dict[int, int]:
        """As they are in its last quarter."""
        last = slice(-len(self.truth) // 4, None)
        return id_of_each(self.truth[last], self.cluster[last])

    @property
    def wrong(self):
        ids = self.ids
        return np.flatnonzero(self.cluster != [ids[true] for true in self.truth])

    @property
    def changes(self) -> list[dict]:
        return [change.summary() for model in self.models for change in model.identity.changes]


def replay_phases(phases, rate: float, *settings: str) -> list[Phase]:
    """Replay (rows, truth) pairs, one after another, as one stream."""
    replay = Replay(Config.load(None, settings), FeatureSpec(phases[0][0].shape[1]), rate)
    labelled, published, refits = [], [], []
    for rows, _ in phases:
        models, before = [], replay.refits
        for part in np.array_split(rows, max(1, len(rows) // max(int(rate / 4), 20))):
            current = replay.model
            labelled += replay.feed(part)
            if replay.model is not current:
                models.append(replay.model)
        published.append(models)
        refits.append(replay.refits - before)
    cluster = np.concatenate([labels.cluster for labels, _ in [*labelled, *replay.finish()]])
    parts = np.split(cluster, np.cumsum([len(rows) for rows, _ in phases])[:-1])
    return [Phase(truth, *rest) for (_, truth), *rest in zip(phases, parts, published, refits, strict=True)]
