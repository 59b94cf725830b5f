"""What an algorithm is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.predictors.dendrogram import Dendrogram
from stream_cluster.clustering.predictors.predictor import Predictor
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_MODEL_BYTES, MIB


@dataclass(frozen=True, slots=True)
class Problem:
    """Rows to cluster, after scaling."""

    points: Floats  # (n, d), n >= 1: finite, without wild rows, of unit length under cosine. Not always centred.
    weights: Floats  # (n,): above zero, with a mean of about 1.
    k: int  # 0 where the algorithm finds the number itself. It may exceed the number of distinct points.
    options: ModelConfig
    rng: np.random.Generator  # The only source of chance.
    start: Floats | None = None  # The centres of the current model, however many it has.
    current: Callable[[], Integers] | None = None  # That model's cluster, by position, for each point; -1 for noise.
    search: bool = True  # False: only take local steps from `start`.
    report: Callable[[Floats, float], None] | None = None  # Takes each iteration's centres and SSE.

    @property
    def current_k(self) -> int:
        """How many clusters the current model has; 0 if there is none."""
        return 0 if self.start is None else len(self.start)

    def require_room_for_centres(self) -> None:
        # Beside its centre, a cluster takes the room of about 8 numbers, and so does a feature.
        self.require_room((self.k + 8) * (self.points.shape[1] + 8), "use fewer clusters or features")

    def require_room(self, floats: int, advice: str) -> None:
        """Refuse, before the work is done, a model that would have to store this many numbers."""
        if 8 * floats > MAX_MODEL_BYTES:
            raise UsageError(
                f"the model would take {8 * floats / MIB:.1f} MiB, "
                f"past the limit of {MAX_MODEL_BYTES // MIB} MiB: {advice}"
            )


@dataclass(frozen=True, eq=False)
class Solution:
    """Clusters, in the space of the problem's points."""

    predictor: Predictor
    dendrogram: Dendrogram | None = None
    radii: Floats | None = None  # (k,). Default: from the members' distances, which mislead if prototypes are members.
    iterations: int = 1
    converged: bool = True
    warnings: tuple[str, ...] = ()
    estimated: dict[str, float] = field(default_factory=dict)  # Options that were left for the fit to choose.


@dataclass(frozen=True, slots=True)
class Step:
    """One iteration of a fit, for those who watch it."""

    centres: Floats  # In the input's units.
    sse: float
    seconds: float  # What this iteration took.
