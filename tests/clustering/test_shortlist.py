import numpy as np
import pytest

from stream_cluster.clustering.distances import shortlist
from stream_cluster.clustering.distances.nearest import assign, targets_of, workspace
from stream_cluster.clustering.distances.rounding import HAS_BYTE_PRODUCTS, LEVELS, WHOLE
from stream_cluster.clustering.distances.simd import TILE
from tests.support.blobs import all_distances

pytestmark = pytest.mark.skipif(not HAS_BYTE_PRODUCTS, reason="this CPU makes no shortlists")


def assigned(points, targets):
    index, gaps = np.empty(len(points), np.int64), np.empty(len(points))
    assign(points, targets, workspace(targets), index, gaps)
    return index, gaps


def at_depth(centres, depth):
    targets = targets_of(centres, False)
    rounded, _, habits = targets.in_bytes
    assert len(rounded)
    habits[shortlist.DEPTH] = depth
    return targets


def shortlisted(points, centres, depth=WHOLE):
    """Whether the shortlist settled the tile, and the floors of the squared distances, (n, k)."""
    targets, padded = at_depth(centres, depth), len(centres) + -len(centres) % shortlist.SCAN
    room, floors = np.empty((centres.shape[1] + 8) * TILE, np.float32), np.empty(padded * TILE, np.float32)
    index, gaps = np.empty(len(points), np.int64), np.empty(len(points))
    layout = (centres, targets.in_bytes, targets.origin, targets.zoom)
    is_settled = shortlist.assign_tile(points, *layout, room, floors, index, gaps)
    by_row = floors.reshape(TILE, padded)
    return is_settled, by_row[: len(points), : len(centres)].astype(np.float64) / targets.zoom**2


def awkward_centres(rng):
    dimensions, k = rng.choice([64, 65, 79, 161, 384, 1001]), rng.integers(100, 200)
    centres = rng.normal(size=(k, dimensions))
    return [
        centres,
        centres * (rng.random(centres.shape) < 0.05),
        np.sign(centres),
        centres * 10.0 ** rng.uniform(-2, 0, (k, 1)),
        centres * 10.0 ** rng.uniform(-3, 0, dimensions),
        centres[rng.integers(k // 2, size=k)],
    ][rng.integers(6)]


@pytest.mark.parametrize("seed", range(140))
def test_near_ties_and_extreme_values_get_the_float64_result(seed):
    rng = np.random.default_rng(seed)
    centres, count = awkward_centres(rng), rng.integers(1, 100)
    pairs = centres[rng.integers(len(centres), size=(2, count))]
    points = pairs.mean(axis=0) + (pairs[0] - pairs[1]) * 10.0 ** rng.uniform(-12, 0, (count, 1))
    points[::5] = pairs.mean(axis=0)[::5]
    points[-1] *= rng.choice([0, 1e-40, 1e3, 1e12, 1e40])
    offset, scale = rng.choice([0, 1.7e9]), rng.choice([1e-90, 1, 1e90])
    points, centres = (points + offset) * scale, (centres + offset) * scale

    targets = at_depth(centres, 1 + seed % WHOLE)
    index, gaps = assigned(points, targets)
    exact = all_distances(points, centres, "euclidean")
    np.testing.assert_allclose(exact[np.arange(count), index], exact.min(axis=1), rtol=1e-13)
    without = assigned(points, targets._replace(in_bytes=tuple(part[:0] for part in targets.in_bytes)))
    np.testing.assert_array_equal(gaps, without[1])
    np.testing.assert_array_equal(index[:-1], without[0][:-1])  # Float64 has no digits left to part the last's ties.


@pytest.mark.parametrize("dimensions", [64, 383, 4096])
def test_a_floor_holds_when_every_rounding_errs_the_same_way(dimensions):
    signs = np.random.default_rng(0).choice([-1.0, 1], (50, dimensions))
    signs = np.vstack([signs, -signs])
    rounded_down = signs * (LEVELS - 0.501)
    rounded_down[:, 0] = signs[:, 0] * LEVELS
    exact = signs * LEVELS
    for points, centres in [(rounded_down, exact), (exact, rounded_down), (rounded_down, rounded_down)]:
        points = points[:TILE] * 0.5
        # The floor of the centre that is measured first is struck out, so a rival in the same direction is checked.
        rivals = np.vstack([centres, centres * 0.999])
        is_settled, floors = shortlisted(points, rivals)
        squares = all_distances(points, rivals, "euclidean") ** 2
        is_left = np.isfinite(floors)
        assert is_settled
        assert (floors <= squares)[is_left].all()
        assert (floors / squares)[is_left].min() > {127: 0.99, 45: 0.96}[LEVELS]


@pytest.mark.parametrize("seed", range(28))
def test_the_floors_of_every_head_hold(seed):
    rng = np.random.default_rng(seed)
    centres = awkward_centres(rng)
    points = centres[:TILE] * rng.uniform(0.5, 2, (TILE, 1)) + rng.normal(0, 0.01, (TILE, centres.shape[1]))
    floors = shortlisted(points, centres, 1 + seed % WHOLE)[1]
    is_left = np.isfinite(floors)
    assert is_left.sum() == TILE * (len(centres) - 1)
    assert (floors <= all_distances(points, centres, "euclidean") ** 2)[is_left].all()


def test_heads_shrink_while_clusters_are_far_apart_and_grow_again_for_shapeless_rows():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(100, 224))
    targets, depths = targets_of(centres, False), []
    near = np.tile(centres, (TILE, 1)) + rng.normal(0, 0.1, (100 * TILE, 224))
    for points in (near, rng.normal(size=(10 * TILE, 224))):
        assigned(points, targets)
        depths.append(targets.in_bytes[2][shortlist.DEPTH])
    assert depths[0] == 1 and depths[1] >= WHOLE - 1


def test_a_shortlist_settles_shapeless_rows_and_gives_up_where_one_feature_drowns_the_rest():
    rng = np.random.default_rng(0)
    points, centres = rng.normal(size=(TILE, 384)), rng.normal(size=(256, 384))
    assert shortlisted(points, centres)[0]
    points[:, 0], centres[:, 0] = 1e4, rng.choice([-1e4, 1e4], 256)
    assert not shortlisted(points, centres)[0]


def test_a_nan_spoils_only_its_own_row():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(40, 100)), targets_of(rng.normal(size=(100, 100)), False)
    expected = assigned(points, targets)[1]
    points[3, 99] = expected[3] = np.nan
    np.testing.assert_array_equal(assigned(points, targets)[1], expected)
