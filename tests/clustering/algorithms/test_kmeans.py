import tracemalloc

import numpy as np
import pytest
from sklearn.cluster import KMeans

from stream_cluster.clustering.algorithms.kmeans.coreset import mini_batch, summarise
from stream_cluster.errors import UsageError
from stream_cluster.runtime import threads
from tests.support.blobs import blobs, fitted, same_partition

ALGORITHMS = ["minibatch-kmeans", "kmeans"]


def grid_of_blobs(side, rows_each, seed=0):
    centres = 8.0 * np.indices((side, side)).reshape(2, -1).T
    truth = np.repeat(np.arange(side * side), rows_each)
    return centres[truth] + np.random.default_rng(seed).normal(size=(len(truth), 2)), centres


def all_found(model, centres, within=1.0):
    return np.linalg.norm(model.centroids - centres[:, None], axis=2).min(axis=1).max() < within


def uniform(rows=4000):
    return np.random.default_rng(0).random((rows, 5))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_means_worked_out_on_paper(algorithm):
    model = fitted([[0], [2], [10], [12], [17]], k=2, scale="none", algorithm=algorithm)
    order = model.centroids[:, 0].argsort()
    assert model.centroids[order, 0] == pytest.approx([1, 13])
    assert model.shares[order] == pytest.approx([0.4, 0.6])
    assert (model.sse, model.rows, model.converged) == (pytest.approx(28), 5, True)


def test_medians_worked_out_on_paper():
    rows = [[0, 0], [1, 9], [8, 2], [100, 100], [101, 104], [103, 101], [110, 102]]
    model = fitted(rows, k=2, scale="none", metric="manhattan")
    assert sorted(model.centroids.tolist()) == [[1, 2], [102, 101.5]]
    weighted = fitted([[0], [1], [8]], k=1, scale="none", metric="manhattan", weights=[1, 1, 3])
    assert weighted.centroids.tolist() == [[8]]


def test_directions_worked_out_on_paper():
    model = fitted([[3, 4], [400, 300], [-1, 0], [-50, 0]], k=2, metric="cosine")
    np.testing.assert_allclose(sorted(model.centroids.tolist()), [[-1, 0], [0.5**0.5] * 2])
    assert fitted([[1, 0], [-1, 0]], k=1, metric="cosine").predict([[0, 1]]).distance == pytest.approx([1])


def test_a_weight_counts_as_so_many_rows():
    model = fitted([[0], [4], [100], [50]], k=2, scale="none", weights=[3, 1, 4, 0])
    assert sorted(model.centroids[:, 0]) == pytest.approx([1, 100])
    assert model.shares == pytest.approx([0.5, 0.5])


def test_local_steps_agree_with_scikit_learn():
    rows = uniform()
    start = fitted(rows[:8], k=8, scale="none")
    model = fitted(rows, k=8, scale="none", algorithm="kmeans", start=start, search=False, tol=0, max_iter=500)
    peer = KMeans(8, init=start.centroids, n_init=1, tol=0, max_iter=500).fit(rows)
    np.testing.assert_allclose(model.centroids, peer.cluster_centers_, atol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_every_one_of_a_hundred_clusters(algorithm, seed):
    rows, centres = grid_of_blobs(10, 150, seed)
    assert all_found(fitted(rows, k=100, seed=seed, algorithm=algorithm), centres)


@pytest.mark.parametrize(
    "options", [{"init": "random"}, {"init": "density"}, {"init": "grid"}, {"metric": "manhattan"}]
)
def test_each_initialiser_and_manhattan_find_every_cluster(options):
    rows, centres = grid_of_blobs(5, 200)
    assert all_found(fitted(rows, k=25, **options), centres)


@pytest.mark.parametrize(
    ("count", "dimensions", "k", "spread", "metric"),
    [
        (800, 4, 8, 30, "euclidean"),
        (80, 4, 8, 30, "euclidean"),
        (25_600, 384, 256, 1, "euclidean"),
        (2560, 384, 256, 2, "cosine"),
        (4000, 200, 10, 0.7, "cosine"),
    ],
)
def test_a_first_model_finds_every_gaussian(count, dimensions, k, spread, metric):
    rows, truth = blobs(count, dimensions, k, spread=spread)
    assert same_partition(fitted(rows, k=k, metric=metric).predict(rows).cluster, truth)


@pytest.mark.parametrize("dimensions", [2, 12])
@pytest.mark.parametrize("distance", [40, 3000])
@pytest.mark.parametrize("scale", ["standard", "none"])
def test_a_cluster_of_a_fifth_of_a_percent_is_kept(dimensions, distance, scale):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = rng.choice(4, 30_000, p=[0.002, 0.398, 0.3, 0.3])
        rows = np.array([distance, 0, 15, -15])[truth, None] + rng.normal(size=(len(truth), dimensions))
        assert same_partition(fitted(rows, k=4, seed=seed, scale=scale).predict(rows).cluster, truth)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("copies", [1, 3000])
def test_fewer_distinct_rows_than_k_gives_fewer_clusters_and_says_so(metric, copies):
    rows = np.tile([[0.1, 0.7], [0.3, -0.2], [-0.9, 0.1]], (copies, 1))
    model = fitted(rows, k=8, metric=metric)
    assert model.ids.tolist() == [0, 1, 2]
    assert "3 clusters, not 8" in model.warnings[0]
    assert not model.predict(rows).outlier.any()


def test_one_row_makes_a_model():
    assert fitted([[3, 4]], k=2).centroids.tolist() == [[3, 4]]


def test_a_start_keeps_its_order_and_an_empty_cluster_is_reseeded():
    start = fitted([[0], [10], [500]], k=3, scale="none")
    rows = np.repeat([[1.0], [11], [30]], 10, axis=0)
    model = fitted(rows, k=3, start=start, search=False)
    moves = dict(zip(start.centroids[:, 0], model.centroids[:, 0], strict=True))
    assert moves == pytest.approx({0: 1, 10: 11, 500: 30})


def test_only_a_search_leaves_a_local_optimum():
    rows = np.repeat([[-1.0], [1], [100], [120]], 10, axis=0)
    stuck = fitted([[-1], [1], [110]], k=3)
    assert sorted(fitted(rows, k=3, start=stuck, search=False).centroids[:, 0]) == pytest.approx([-1, 1, 110])
    assert sorted(fitted(rows, k=3, start=stuck).centroids[:, 0]) == pytest.approx([0, 100, 120], abs=1e-9)


@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize("old_k", [1, 3, 20])
def test_a_start_with_another_k_and_scale_is_resized(search, old_k):
    rows, _ = blobs(900, 3, 6, spread=50)
    model = fitted(rows, k=6, start=fitted(rows, k=old_k, scale="log"), search=search)
    assert len(model.ids) == 6
    assert model.sse < 1.01 * fitted(rows, k=6 if search else 3).sse


def test_a_fit_too_large_to_search_still_has_k_good_centres(monkeypatch):
    rows, _ = blobs(3000, 20, 30, spread=2)
    searched = fitted(rows, k=100)
    monkeypatch.setattr("stream_cluster.clustering.algorithms.kmeans.starts._MOST_SUMMARY_WORK", 0)
    model = fitted(rows, k=100)
    assert len(model.ids) == 100
    assert model.sse < 1.05 * searched.sse


@pytest.mark.parametrize("options", [{"k": 10}, {"k": 10, "metric": "cosine"}])
def test_a_fit_holds_about_one_copy_of_its_rows(options):
    rows, _ = blobs(60_000, 64, 10)
    fitted(rows[:3000], **options)
    tracemalloc.start()
    fitted(rows, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * rows.nbytes


def test_more_starts_never_do_worse_and_sometimes_better():
    gains = [fitted(uniform(), k=12, seed=s).sse - fitted(uniform(), k=12, seed=s, n_init=4).sse for s in range(4)]
    assert min(gains) > -0.2
    assert max(gains) > 0.5


def test_max_iter_and_tol_stop_the_steps():
    rows = uniform(20_000)
    capped, loose, tight = (
        fitted(rows, k=12, **options) for options in ({"max_iter": 2, "tol": 0}, {"tol": 0.01}, {"tol": 1e-7})
    )
    assert (capped.iterations, capped.converged) == (2, False)
    assert loose.converged
    assert loose.iterations < tight.iterations
    assert tight.sse < min(loose.sse, capped.sse)


def test_a_larger_batch_fits_better():
    rows = uniform(20_000)
    assert fitted(rows, k=12, batch_size=5000).sse < fitted(rows, k=12, batch_size=1).sse


def test_each_step_is_reported_in_the_inputs_units():
    rows, steps = uniform() + 1000, []
    model = fitted(rows, k=5, tol=1e-7, on_step=steps.append)
    assert model.to_bytes() == fitted(rows, k=5, tol=1e-7).to_bytes()
    assert len(steps) > model.iterations > 2
    settling = [step.sse for step in steps[-model.iterations :]]
    assert settling == sorted(settling, reverse=True)
    assert steps[0].sse > settling[0]
    assert steps[-1].sse == pytest.approx(model.sse, rel=1e-5)
    np.testing.assert_allclose(steps[-1].centres, model.centroids, atol=0.01)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_a_seed_gives_the_same_bytes_on_any_number_of_cores(metric, monkeypatch):
    monkeypatch.setattr(threads, "_CHUNK_WORK", 200_000)
    rows, models = uniform(), set()
    for cores in (1, 2, 5):
        monkeypatch.setattr(threads, "available_cpus", lambda cores=cores: cores)
        models.add(fitted(rows, k=10, metric=metric).to_bytes())
    assert len(models) == 1
    assert not np.array_equal(*(fitted(rows, k=10, metric=metric, seed=seed).centres for seed in (0, 1)))


def test_a_summary_keeps_the_mass_and_the_mean_and_a_batch_a_rare_group():
    rows, rng = uniform(50_000), np.random.default_rng(0)
    rows[:5] += 100
    weights = rng.random(len(rows))
    means, mass = summarise(rows, weights, 100, rng)
    assert len(means) <= 100
    np.testing.assert_allclose(mass @ means, weights @ rows)
    batch, batch_weights = mini_batch(rows, weights, 500, 3, rng)
    assert batch_weights[batch[:, 0] > 50].sum() == pytest.approx(weights[:5].sum(), rel=0.2)
    assert batch_weights.sum() == pytest.approx(weights.sum(), rel=0.05)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (np.empty((0, 2)), {}, "no rows"),
        (np.empty((5, 0)), {}, "no features"),
        (np.ones((2, 4097)), {}, "limit of 4,096"),
        (np.ones((2, 2100)), {"k": 4000}, "limit of 64 MiB"),
        (np.ones((2, 2)), {"k": None}, "model.k is required"),
        (np.ones((2, 2)), {"weights": [1]}, "a weight for each"),
        (np.ones((2, 2)), {"weights": [1, -1]}, "not negative"),
        (np.ones((2, 2)), {"weights": [1, np.nan]}, "finite"),
        (np.ones((2, 2)), {"event_ids": ["a"]}, "1 event ids for 2 rows"),
        (np.zeros((2, 2)), {"metric": "cosine"}, "every row is zero"),
    ],
)
def test_what_cannot_be_fitted_is_refused_in_words(rows, arguments, message):
    with pytest.raises(UsageError, match=message):
        fitted(rows, **{"k": 2} | arguments)
