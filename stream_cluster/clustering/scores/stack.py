"""The baselines of many models in one array, so that one kernel scores rows of any mix of them."""

import math
from collections.abc import Sequence

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.simd import gap, scale_row
from stream_cluster.clustering.predictors.stack import laid_out, prefetch_layer
from stream_cluster.clustering.scores.baseline import Baseline
from stream_cluster.clustering.scores.calibration import score_at
from stream_cluster.clustering.scores.misfit import misfit_of
from stream_cluster.clustering.scores.modes import combine
from stream_cluster.clustering.scores.reference import Reference
from stream_cluster.kernels.decorators import entry

_MOST_NUMBERS = 4096  # In one reference's prototypes. For more, its own kernel is worth a call from Python.
# A reference begins with these. Then come the scaler's table, the ranges, prototypes, means and gains, each a matrix of
# the rows' width; `usual` and `units`; the owners, as integers; and the calibration's values and scores.
_SCALING, _PROTOTYPES, _MODES, _KNOTS, _SCALE, _HEADER = range(6)


def packed(baseline: Baseline | None) -> bytes | None:
    """A baseline as a layer of a stack, if it reads rows as they are and is small."""
    references = [baseline.main, *(each.reference for each in baseline.retained)] if baseline else []
    if not references or not all(map(_is_plain, references)):
        return None
    return np.concatenate([np.ravel(part) for each in references for part in _parts(each)]).tobytes()


def _is_plain(reference: Reference) -> bool:
    scaler, inputs = reference.preprocessor.scaler, reference.preprocessor.featurizer.inputs
    return not (scaler.unit or scaler.logged or inputs.categorical) and reference.modes.prototypes.size <= _MOST_NUMBERS


def _parts(reference: Reference) -> list[Floats]:
    table, modes, calibration = reference.preprocessor.scaler.table, reference.modes, reference.calibration
    header = np.array([len(table), len(modes.owners), len(modes.means), len(calibration.values), calibration.scale])
    owners = modes.owners.astype(np.int64).view(np.float64)
    matrices = [table, modes.ranges, modes.prototypes, modes.means, modes.gains, modes.usual, modes.units]
    return [header, *matrices, owners, calibration.values, calibration.scores]


class ScoreStack:
    def __init__(self, layers: Sequence[bytes], width: int) -> None:
        (self._numbers, self._starts), self._width = laid_out(layers), width

    def __call__(self, rows: Floats, layers: Integers) -> Floats:
        """Each row's score by its layer. Where that is negative the score means nothing."""
        scores, numbers = np.empty(len(rows)), self._numbers
        room = np.empty((1, self._width)), np.empty(1, np.int64), np.empty((1, 2)), np.empty(1)
        _score(rows, layers, numbers, numbers.view(np.int64), self._starts, *room, scores)
        return scores


@entry
def _score(
    rows: Floats,
    layers: Integers,
    numbers: Floats,
    integers: Integers,
    starts: Integers,
    point: Floats,
    mode: Integers,
    misfits: Floats,
    strangeness: Floats,
    scores: Floats,
) -> None:
    """Overwrite `scores` as `Baseline.scores` would. `integers` is `numbers` again. The four after `starts` are
    room for one row."""
    width = point.shape[1]
    for row in range(len(rows)):
        prefetch_layer(numbers, starts, 1, layers, row)
        scores[row] = math.inf
        at, end = (starts[layers[row]], starts[layers[row] + 1]) if layers[row] >= 0 else (0, 0)
        while at < end:
            scaling, count = int(numbers[at + _SCALING]), int(numbers[at + _PROTOTYPES])
            modes, knots, scale = int(numbers[at + _MODES]), int(numbers[at + _KNOTS]), numbers[at + _SCALE]
            at, lines = at + _HEADER, scaling + 3 + count + 2 * modes
            matrix = numbers[at : at + lines * width].reshape((lines, width))
            at += lines * width
            marks = numbers[at : at + 4 * modes].reshape((2 * modes, 2))
            at += 4 * modes
            owners, usual, units = integers[at : at + count], marks[:modes], marks[modes:]
            ranges, prototypes = matrix[scaling : scaling + 3], matrix[scaling + 3 : scaling + 3 + count]
            means, gains = matrix[lines - 2 * modes : lines - modes], matrix[lines - modes :]
            at += count

            scale_row(rows, row, matrix[:scaling], point, 0)
            nearest, least = 0, math.inf
            for prototype in range(count):
                measured = gap(point, 0, prototypes, prototype, False)
                nearest, least = prototype if measured < least else nearest, min(least, measured)
            own = mode[0] = owners[nearest]
            misfits[0, 0] = misfit_of(point, 0, means, own, gains, own, np.inf)
            misfits[0, 1] = misfit_of(point, 0, prototypes, nearest, gains, own, np.inf)
            combine(point, mode, misfits, prototypes, owners, means, gains, usual, units, ranges, strangeness)
            score = score_at(strangeness[0], numbers[at : at + knots], numbers[at + knots : at + 2 * knots], scale)
            scores[row] = min(scores[row], score)
            at += 2 * knots
