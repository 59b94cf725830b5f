"""What a model is made of, and whether those parts fit together."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.simd import LARGEST
from stream_cluster.clustering.model.identity import Identity
from stream_cluster.clustering.model.members import Groups
from stream_cluster.clustering.model.profile import Example, Profile
from stream_cluster.clustering.model.text_profile import TextProfile
from stream_cluster.clustering.predictors.dendrogram import Dendrogram
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.clustering.predictors.predictor import Predictor
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.clustering.scores.baseline import Baseline, Draft
from stream_cluster.config import ModelConfig
from stream_cluster.limits import MAX_CLUSTERS


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelParts:
    preprocessor: Preprocessor
    predictor: Predictor
    identity: Identity
    options: ModelConfig
    seed: int

    # An entry for each cluster, in the order of the ids. `subset` and `joined` carry all of these.
    radii: Floats  # A row farther out than its cluster's radius is an outlier.
    shares: Floats
    examples: tuple[tuple[Example, ...], ...]  # The ids of the most typical events, or else their row numbers.
    profile: Profile | None = None  # Format 1 had none.
    texts: tuple[TextProfile, ...] = ()  # Empty where the events have no text.

    # Of the fit as a whole.
    overall_mean: Floats  # Of the rows that were fitted, after scaling. Under cosine, stretched as the centres are.
    overall_deviation: Floats
    rows: int
    sse: float  # The sum of squared distances to the centres, with weights that average 1, less wild rows and noise.
    silhouette: float
    iterations: int = 1
    converged: bool = True
    warnings: tuple[str, ...] = ()
    estimated: dict[str, float] = field(default_factory=dict)  # Options that were left for the fit to choose.
    dendrogram: Dendrogram | None = None

    groups: Groups | None = None  # With these, all of the above is the shared model, and `next_id` is everyone's.

    # Set by whoever publishes it.
    ordinary: Baseline | Draft | None = None  # Format 1 had none.
    version: int = 1
    pinned: bool = False
    reason: str = "fit"
    created: float = 0.0  # Seconds since the epoch.
    seconds: float = 0.0

    @property
    def baseline(self) -> Baseline | None:
        """What `score` measures by."""
        return self.ordinary.baseline if isinstance(self.ordinary, Draft) else self.ordinary

    @cached_property
    def deviations(self) -> Floats:
        """(clusters, features): how many standard deviations each centre lies from the overall mean, after scaling."""
        return (self.predictor.centres - self.overall_mean) / self._units

    @property
    def _units(self) -> Floats:
        """Each feature's standard deviation, or infinity where it does not vary."""
        scaler = self.preprocessor.scaler
        rounding = 1e-15 * np.abs(self.overall_mean + scaler.centre / scaler.spread)
        return np.where(self.overall_deviation > np.maximum(rounding, 1 / LARGEST), self.overall_deviation, np.inf)

    def _profile_beside(self, other: Self) -> Profile | None:
        """With its deviations from the other's overall mean, since each was described on rows of its own."""
        if (profile := self.profile) is None:
            return None
        at = slice(None) if profile.features is None else profile.features
        centres = self.overall_mean[at] + profile.deviations * self.overall_deviation[at]
        return replace(profile, deviations=(centres - other.overall_mean[at]) / other._units[at])

    def subset(self, positions: Integers) -> Self:
        """Only these clusters, in this order, with ids from 0."""
        return replace(
            self,
            identity=Identity.fresh(len(positions)),
            predictor=self.predictor.subset(positions),
            radii=self.radii[positions],
            shares=self.shares[positions],
            examples=tuple(self.examples[position] for position in positions),
            profile=self.profile and self.profile.subset(positions),
            texts=self.texts and tuple(self.texts[position] for position in positions),
            dendrogram=None,
        )

    def joined(self, other: Self) -> Self:
        """These clusters and then the other's, with ids from 0. The two have the same options and preprocessor."""
        added = other._profile_beside(self)
        return replace(
            self,
            identity=Identity.fresh(len(self.radii) + len(other.radii)),
            predictor=self.predictor.joined(other.predictor),
            radii=np.concatenate([self.radii, other.radii]),
            shares=np.concatenate([self.shares, other.shares]),
            examples=self.examples + other.examples,
            profile=self.profile and added and self.profile.joined(added),
            texts=(self.texts or other.texts) and self.text_profiles + other.text_profiles,
        )

    @property
    def text_profiles(self) -> tuple[TextProfile, ...]:
        """One for each cluster, even without text."""
        return self.texts or (TextProfile(),) * len(self.radii)

    def without_examples(self) -> Self:
        """With no event's id or text."""
        texts = tuple(TextProfile(each.terms) for each in self.texts)
        return replace(self, examples=((),) * len(self.radii), texts=texts)

    def check(self) -> None:
        """Raise ValueError unless the parts fit together. The kernels rely on this to stay within their arrays."""
        clusters, dimensions = len(self.identity.ids), self.preprocessor.featurizer.dimensions
        if not 1 <= clusters <= MAX_CLUSTERS:
            raise ValueError(f"it has {clusters:,} clusters, and the limit is {MAX_CLUSTERS:,}")
        shapes = {
            "centres": (self.predictor.centres, (clusters, dimensions)),
            "radii": (self.radii, (clusters,)),
            "shares": (self.shares, (clusters,)),
            "overall means": (self.overall_mean, (dimensions,)),
            "overall deviations": (self.overall_deviation, (dimensions,)),
        }
        for name, (array, shape) in shapes.items():
            if array.shape != shape:
                raise ValueError(f"its {name} have the shape {array.shape}, not {shape}")
        self.predictor.check()
        numbers = [self.sse, self.silhouette, self.created, self.seconds, *self.estimated.values()]
        numbers += [example for own in self.examples for example in own if isinstance(example, float)]
        positions, scaler = (
            (self.predictor.centres, self.predictor.targets, self.overall_mean),
            self.preprocessor.scaler,
        )
        faults = {
            "the predictor does not match the algorithm": isinstance(self.predictor, Mixture)
            != self.options.traits.has_probability,
            "the examples do not match the clusters": len(self.examples) != clusters,
            "the texts do not match the clusters": len(self.text_profiles) != clusters,
            "the scaler does not match the metric": scaler.unit != (self.options.metric == "cosine"),
            "a number is not finite": not np.isfinite(numbers).all(),
            "a centre is out of range": any(np.abs(array).max() > 2 * LARGEST for array in positions),
            "a radius or a share is negative": min(self.radii.min(), self.shares.min()) < 0,
        }
        for fault, is_present in faults.items():
            if is_present:
                raise ValueError(fault)
        scaler.check(dimensions)
        self.identity.check(clusters, dimensions)
        if self.profile is not None:
            self.profile.check(clusters, dimensions)
        if self.baseline is not None:
            self.baseline.check(self.preprocessor.featurizer.inputs.dimensions)
        if self.dendrogram is not None:
            self.dendrogram.check(clusters)
