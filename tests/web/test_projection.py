import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.web.map.planes import Islands
from stream_cluster.web.map.projection import plane_for


def around(centres, seed, offset=0.0):
    """Rows of 20 features around centres of which only the first few coordinates are given."""
    centres = np.pad(np.array(centres, float), ((0, 0), (0, 20 - len(centres[0]))))
    return (
        offset + np.repeat(centres, 200, axis=0) + np.random.default_rng(seed).normal(0, 0.2, (200 * len(centres), 20))
    )


def gaps(places):
    return np.linalg.norm(places[:, None] - places, axis=2)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_clusters_that_lie_in_a_plane_keep_their_distances(offset):
    rows = around([[0, 0], [10, 0], [0, 6]], seed=0, offset=offset)
    model = fit(rows, k=3, scale="none")
    plane = plane_for(model, rows)
    np.testing.assert_allclose(gaps(plane.place_points(model.centres, model)), gaps(model.centroids), rtol=1e-3)
    variances = np.linalg.eigvalsh(np.cov(rows.T))
    assert plane.explained == pytest.approx(variances[-2:].sum() / variances.sum(), rel=1e-3)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_row_keeps_its_place_while_clusters_drift(scale):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20)))[0]
    rows = around([[0, 0], [10, 0], [0, 10], [10, 10]], seed=0) @ turn
    first = plane = plane_for(fit(rows, k=4, scale=scale), rows)
    for step in range(1, 6):
        newer = around([[0, 0], [10 + step, 0], [0, 10], [10, 10 - step / 2]], seed=step) @ turn
        plane = plane_for(fit(newer, k=4, scale=scale), newer, plane)
    assert plane.number == first.number
    np.testing.assert_array_equal(plane.place(rows), first.place(rows))


def test_a_plane_that_hides_a_new_cluster_is_replaced_without_a_flip():
    rows = around([[0, 0, 0], [10, 0, 0], [5, 2, 0]], seed=0)
    first = plane_for(fit(rows, k=3, scale="none"), rows)
    newer = around([[0, 0, 0], [10, 0, 0], [5, 2, 0], [5, 2, 12]], seed=1)
    model = fit(newer, k=4, scale="none")
    plane = plane_for(model, newer, first)
    assert plane.number == first.number + 1
    assert np.sort(gaps(plane.place_points(model.centres, model)), axis=1)[:, 1].min() > 4
    long_side = rows[[0, 200]]
    np.testing.assert_allclose(np.diff(plane.place(long_side), axis=0), np.diff(first.place(long_side), axis=0), atol=1)


def test_another_scaling_starts_another_plane():
    rows = around([[0, 0], [10, 0]], seed=0)[:, :2]
    first = plane_for(fit(rows, k=2), rows)
    second = plane_for(fit(rows, k=2, metric="cosine"), rows, first)
    assert [plane.summary()["kind"] for plane in (first, second)] == ["axes", "components"]
    assert second.number != first.number


def test_equal_rows_and_no_rows_have_a_plane():
    model = fit(np.ones((50, 5)), k=1)
    assert plane_for(model, np.empty((0, 5))).place_points(model.centres, model).tolist() == [[0, 0]]


def test_a_plane_claims_no_share_of_the_spread_without_rows_to_judge_by():
    rows = around([[0, 0], [3, 0], [0, 3]], seed=0)
    model = fit(rows, k=3, scale="none")
    blind = plane_for(model, rows[:0])
    assert blind.explained is None
    assert plane_for(model, rows, blind).explained == pytest.approx(plane_for(model, rows).explained, abs=0.01)


def test_clusters_that_no_plane_parts_are_spread_out_beside_their_likes_and_stay_there():
    # Ten pairs of like clusters, each pair in a direction of its own.
    centres = np.hstack([np.repeat(4 * np.eye(10), 2, axis=0), np.kron(np.eye(10), [[1], [-1]])])
    rows = around(centres, seed=0)
    model = fit(rows, k=20, scale="none")
    plane = plane_for(model, rows)
    places = plane.place(centres)
    assert plane.summary()["kind"] == "islands"
    nearest_centre = np.linalg.norm(plane.place(rows)[:, None] - places, axis=2).argmin(axis=1)
    assert (nearest_centre == np.repeat(range(20), 200)).mean() > 0.99
    assert np.median(np.diag(gaps(places), 1)[::2]) < np.median(gaps(places)) / 2

    newer = around(centres, seed=1)
    moves = plane_for(fit(newer, k=20, scale="none"), newer, plane).place(centres) - places
    assert np.median(np.linalg.norm(moves, axis=1)) < 1


def test_under_cosine_an_island_lies_around_its_centre():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(8, 100)), 300, axis=0) + rng.normal(0, 1.5, (2400, 100))
    model = fit(rows, k=8, metric="cosine")
    islands = Islands.of(model, 0, plane_for(model, rows))
    places, cluster = islands.place(rows), model.locate(rows).cluster
    for position, centre in enumerate(islands.places):
        offsets = places[cluster == position] - centre
        assert np.linalg.norm(offsets.mean(axis=0)) < 0.1 * offsets.std()
