"""The fields that say most about a row's label.

For an outlier those are the ones in which it lies farthest from its cluster. For any other row they are the ones in
which it lies nearer to its cluster than to the runner-up. A categorical field counts as one, and so does a text.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.model.summary import keywords_of
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.clustering.predictors.predictor import NOISE
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.clustering.predictors.reasons import DATE, MOST_REASONS, NOTHING, NUMBER, Reasons
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.jit import kernel

_SLIGHT = 0.05  # A field that says less than this share of what the first does is no reason.
_BLOCK_VALUES = 1 << 16
_FEW_NUMBERS = 256  # In all the targets. With more, a matrix product finds the runner-up sooner.
_KEYWORDS = 3
_CATEGORY, _TEXT = -4, -5  # Kinds of field, beside NUMBER and DATE.


class _Plan(NamedTuple):
    """Targets are centres or prototypes. Field f has the features from `bounds[f]` up to `bounds[f + 1]`."""

    targets: Floats  # (p, d)
    ids: Integers  # (p,)
    gains: Floats  # (p, d): one over a Gaussian's deviations, or else no rows ...
    log_gains: Floats  # ... and their logarithms.
    is_manhattan: bool
    typical: Floats  # (p, d), in the input's units.
    bounds: Integers
    kinds: Integers  # For each field, whose name is the text of the same number.
    value_texts: Integers  # (d,): of a category.
    keyword_texts: Integers  # (p,)


class Explainer:
    """Call it with rows and their labels. It is safe to share between threads."""

    def __init__(self, model: ModelParts) -> None:
        self._preprocessor, self._predictor = model.preprocessor, model.predictor
        featurizer, predictor = model.preprocessor.featurizer, model.predictor
        inputs, targets = featurizer.inputs, np.ascontiguousarray(predictor.targets)
        owners = predictor.owners if isinstance(predictor, Prototypes) else np.arange(len(targets))

        fields = [(0, inputs.text or "", _TEXT)] if inputs.embedder else []
        plain = [
            *range(0 if inputs.embedder else inputs.numeric),
            *range(inputs.numeric, inputs.numeric + featurizer.buckets),
        ]
        names = featurizer.names
        fields += [(at, names[at], DATE if names[at] in featurizer.dates else NUMBER) for at in plain]
        fields += [(group.start, name, _CATEGORY) for name, group in featurizer.groups.items()]
        values = [value or "" for _, value in featurizer.origins[inputs.numeric :]]
        keywords = [", ".join(words[:_KEYWORDS]) for words in keywords_of(model)] if inputs.embedder else []
        self._texts = (*(name for _, name, _ in fields), *values, *keywords)

        gains = 1 / predictor.gaussians.deviations if isinstance(predictor, Mixture) else np.empty((0, 0))
        self._plan = tuple(
            _Plan(
                targets,
                np.array(model.identity.ids, np.int64)[owners],
                gains,
                np.log(gains),
                model.options.metric == "manhattan",
                _typical(model, owners),
                np.array([*(start for start, *_ in fields), featurizer.dimensions]),
                np.array([kind for *_, kind in fields]),
                len(fields) - inputs.numeric + np.arange(featurizer.dimensions),
                len(fields) + len(values) + owners,
            )
        )
        self._is_manhattan = model.options.metric == "manhattan"
        self._origin = targets.mean(axis=0)
        self._zoom = 1 / max(float(np.abs(targets - self._origin).max()), 1e-150)
        self._narrow = ((targets - self._origin) * self._zoom).astype(np.float32)
        self._half_squares = np.square(self._narrow).sum(axis=1) / 2

    def __call__(self, rows: Floats, cluster: Integers, outlier: Flags) -> Reasons:
        reasons = Reasons.empty(len(rows), self._texts)
        step = max(_BLOCK_VALUES // max(self._narrow.shape), 256)
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            features = self._preprocessor.featurizer.transform(rows[part])
            points = self._preprocessor.scaler.transform(features)
            given = features, points, self._costs(points), cluster[part], outlier[part]
            _explain(*given, self._plan, reasons.words[part], reasons.numbers[part])
        return reasons

    def _costs(self, points: Floats) -> Floats:
        """(n, p): the lower, the better a target suits a point."""
        predictor = self._predictor
        if isinstance(predictor, Mixture):
            return np.ascontiguousarray(-predictor.gaussians.log_densities(points, predictor.centres).T)
        if self._is_manhattan or self._narrow.size <= _FEW_NUMBERS:
            return _gaps(points, predictor.targets, self._is_manhattan)
        narrow = _narrowed(points, self._origin, self._zoom)
        costs: Floats = np.subtract(self._half_squares, narrow @ self._narrow.T, dtype=np.float64)
        return costs


def _typical(model: ModelParts, owners: Integers) -> Floats:
    """Each target's centre. Under cosine that is only a direction, so the means stand in, where they are known."""
    typical = model.preprocessor.scaler.inverse(model.predictor.centres)[owners]
    if model.options.metric == "cosine" and (profile := model.profile):
        for target, position in enumerate(owners.tolist()):
            typical[target, profile.features_of(position)] = profile.means[position]
    return np.ascontiguousarray(typical)


@kernel(fastmath={"reassoc", "contract"})
def _gaps(points: Floats, targets: Floats, is_manhattan: bool) -> Floats:
    across, gaps = np.ascontiguousarray(targets.T), np.zeros((len(points), len(targets)))
    for row in range(len(points)):
        for feature in range(points.shape[1]):
            value = points[row, feature]
            for target in range(len(targets)):
                offset = value - across[feature, target]
                gaps[row, target] += abs(offset) if is_manhattan else offset * offset
    return gaps


@kernel
def _narrowed(points: Floats, origin: Floats, zoom: float) -> Floats:
    narrow = np.empty(points.shape, np.float32)
    for row in range(len(points)):
        for feature in range(points.shape[1]):
            narrow[row, feature] = min(max((points[row, feature] - origin[feature]) * zoom, -1e18), 1e18)
    return narrow  # type: ignore[return-value]


@inlined
def _loss(plan: _Plan, target: int, feature: int, value: float) -> float:
    offset: float = value - plan.targets[target, feature]
    if len(plan.gains):
        return min((offset * plan.gains[target, feature]) ** 2, 1e300)
    return abs(offset) if plan.is_manhattan else offset * offset


@inlined
def _own_and_rival(costs: Floats, row: int, ids: Integers, cluster: int) -> tuple[int, int]:
    """The best target of the cluster, and the best of the others or -1. Noise has the best of all."""
    own, rival, own_cost, rival_cost = 0, -1, math.inf, math.inf
    for target in range(len(ids)):
        cost = costs[row, target]
        is_own = (ids[target] == cluster) | (cluster == NOISE)
        is_better = is_own & (cost <= own_cost)
        own, own_cost = (target if is_better else own), (cost if is_better else own_cost)
        is_better = (not is_own) & (cost < rival_cost)
        rival, rival_cost = (target if is_better else rival), (cost if is_better else rival_cost)
    return own, rival


@inlined
def _commonest(values: Floats, row: int, start: int, stop: int) -> int:
    best = start
    for feature in range(start + 1, stop):
        best = feature if values[row, feature] > values[row, best] else best
    return best


@entry
def _explain(
    features: Floats,
    points: Floats,
    costs: Floats,
    cluster: Integers,
    outlier: Flags,
    plan_fields: tuple[Any, ...],
    words: Integers,
    numbers: Floats,
) -> None:
    """Fill in `words` and `numbers`, which come as `Reasons.empty` has them. All but the plan have n rows."""
    plan = _Plan(*plan_fields)
    for row in range(len(points)):
        own, rival = _own_and_rival(costs, row, plan.ids, cluster[row])
        is_contest = rival >= 0 and not outlier[row]
        first = second = third = 0  # The three best fields, kept in registers and in order without a branch.
        most = more = much = 0.0
        for field in range(len(plan.kinds)):
            says = 0.0
            for feature in range(np.uint64(plan.bounds[field]), np.uint64(plan.bounds[field + 1])):
                loss = _loss(plan, own, feature, points[row, feature])
                says += _loss(plan, rival, feature, points[row, feature]) - loss if is_contest else loss
                if is_contest and len(plan.gains):
                    says += 2 * (plan.log_gains[own, feature] - plan.log_gains[rival, feature])
            third = (second if says > more else field) if says > much else third
            second = (first if says > most else field) if says > more else second
            first = field if says > most else first
            most, more, much = max(most, says), max(more, min(most, says)), max(much, min(more, says))
        for rank in range(MOST_REASONS):
            field, says = (first, most) if rank == 0 else (second, more) if rank == 1 else (third, much)
            if says <= _SLIGHT * most:
                break
            start, stop, kind = plan.bounds[field], plan.bounds[field + 1], plan.kinds[field]
            value = typical = kind
            numbers[row, rank, 0], numbers[row, rank, 1] = features[row, start], plan.typical[own, start]
            if kind == _CATEGORY:
                value = plan.value_texts[_commonest(features, row, start, stop)]
                typical = plan.value_texts[_commonest(plan.typical, own, start, stop)]
            elif kind == _TEXT:
                value, typical = NOTHING, plan.keyword_texts[own]
            elif kind == DATE and features[row, start] % 1 == 0:
                numbers[row, rank, 1] = np.floor(plan.typical[own, start] + 0.5)
            words[row, rank, 0], words[row, rank, 2] = field, typical
            words[row, rank, 1] = NOTHING if math.isnan(features[row, start]) else value
