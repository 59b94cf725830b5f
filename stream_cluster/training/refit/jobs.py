"""What a refit is given and what it hands back. Both can be pickled, as it runs in another process."""

from dataclasses import dataclass
from typing import Literal, Self

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import ModelConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.window.events import Sample

Reason = Literal["first", "schedule", "growth", "drift", "config", "request"]


@dataclass(frozen=True, slots=True)
class RefitJob:
    reason: Reason
    current: Model | None
    sample: Sample
    options: ModelConfig
    seed: int
    features: FeatureSpec
    clock: Clock
    rows_needed: int = 1
    is_trial: bool = False  # On a part of the window, only to learn whether the whole is worth a fit.
    search: bool = True  # False: only take local steps from the head.
    is_moving: bool = False  # The clusters have been on the move, so a small gain is likely a real one.
    is_settling: bool = False  # The head is a first model, from fewer rows of the same stream.


@dataclass(frozen=True, slots=True)
class RefitOutcome:
    """`model` is ready to publish, or None. The statistics are those of the last fit, published or not."""

    reason: str
    model: Model | None
    verdict: str
    seconds: float = 0.0
    iterations: int = 0
    converged: bool = False
    sse: float | None = None
    silhouette: float | None = None
    rows: int = 0
    has_failed: bool = False
    is_promising: bool = False  # A trial found a gain, and a refit on the whole window follows.

    @classmethod
    def failed(cls, reason: str, verdict: str) -> Self:
        return cls(reason, None, verdict, has_failed=True)
