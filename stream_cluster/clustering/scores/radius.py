"""A rough score from a label alone, for a model that was stored without a baseline."""

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.predictors.predictor import NOISE, Labels
from stream_cluster.clustering.scores.reference import TINY
from stream_cluster.config import ModelConfig


def scores_by_radius(labels: Labels, radii: Floats, shares: Floats, options: ModelConfig) -> Floats:
    """`labels` name clusters by position. At its cluster's radius a row has the score that `outlier_quantile` says."""
    radius = np.where(labels.cluster == NOISE, radii.max(), radii[labels.cluster])
    ratio = np.minimum(labels.distance / radius.clip(min=1e-100), 1e100) ** (1 if options.metric == "cosine" else 2)
    at_radius = -np.log10(max(1 - options.outlier_quantile, 1e-6))
    scores: Floats = at_radius * np.where(ratio > 1, 1 + np.log(ratio.clip(min=1)), ratio)
    is_tiny = (shares * len(shares) < TINY)[labels.cluster] | (labels.cluster == NOISE)
    return np.where(is_tiny, scores + at_radius, scores)
