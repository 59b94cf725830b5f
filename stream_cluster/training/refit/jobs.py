"""What a refit is given and what it hands back. Both can be pickled, as it runs in another process."""

from dataclasses import dataclass, field
from typing import Literal, Self

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import ModelConfig, RefitConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.constants import ENOUGH_MEMBERS, RECENT_ROWS
from stream_cluster.training.ids.anchors import movers
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.monitor import Challenger
from stream_cluster.training.window import Sample

Reason = Literal["first", "schedule", "growth", "drift", "config", "request", "score"]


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
    first: int = 0  # The sample's rows before this one only show what the stream was like.
    challenger: Challenger | None = None  # It has passed its test, and only needs its ids.
    search: bool = True  # False: only take local steps from the current model.
    is_moving: bool = False
    is_settled: bool = False  # Refits have had their chance to make room for the rare clusters that were always there.
    on_drift: bool = True
    may_rescale: bool = True  # False while a change is provisional.
    refit: RefitConfig = field(default_factory=RefitConfig)
    is_scored: bool = False  # Labels have a score, so a change to it is worth a version.
    is_table: bool = False  # The rows are all that there is now, in no order.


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
    changed_at: int | None = None  # The number of the row at which the stream changed, if the model answers that.

    @classmethod
    def failed(cls, reason: str, verdict: str) -> Self:
        return cls(reason, None, verdict, has_failed=True)


def has_travelled(model: Model) -> bool:
    """Whether most of its clusters have moved on from where their ids were given."""
    return 2 * len(movers(model)) >= len(model.ids)


def is_young(model: Model) -> bool:
    """Whether it has seen so few rows that a fit of twice as many may know better. None does if it is being tracked."""
    return model.rows < max(ENOUGH_MEMBERS * len(model.ids), 2 * RECENT_ROWS) and not has_travelled(model)
