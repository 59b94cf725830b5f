import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.utils.estimator_checks import check_estimator

from stream_cluster import fit
from stream_cluster.sklearn import StreamKMeans
from tests.support.shapes import around

CENTRES = np.array([[0, 0], [12, 0], [0, 12]])


def test_scikit_learns_own_checks():
    # As for scikit-learn's own KMeans: the random seeds depend on the order and number of the rows.
    expected = {"check_sample_weight_equivalence_on_dense_data": "the seeds differ"}
    check_estimator(StreamKMeans(), on_skip=None, expected_failed_checks=expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_it_is_the_same_as_fit(metric):
    rows, _ = around(CENTRES - 4, 600)
    estimator = StreamKMeans(3, metric=metric, random_state=5).fit(rows)
    model = fit(rows, k=3, metric=metric, seed=5)
    labels, distances = model.predict(rows), estimator.transform(rows)
    np.testing.assert_array_equal(estimator.cluster_centers_, model.centroids)
    np.testing.assert_array_equal(estimator.labels_, labels.cluster)
    np.testing.assert_array_equal(distances.argmin(axis=1), labels.cluster)
    np.testing.assert_allclose(distances.min(axis=1), labels.distance, atol=1e-12)
    assert estimator.score(rows) == pytest.approx(-estimator.inertia_)


def test_partial_fit_keeps_its_labels_while_the_clusters_drift():
    estimator, labels, truths = StreamKMeans(3, window=300), [], []
    for step in range(30):
        rows, truth = around(CENTRES + step / 2, 100, seed=step)
        labels.append(estimator.partial_fit(rows).labels_)
        truths.append(truth)
    assert agreement(np.concatenate(labels), np.concatenate(truths)) == 1
    assert np.abs(estimator.cluster_centers_[estimator.predict(CENTRES + 14)] - (CENTRES + 14)).max() < 0.5


def test_a_new_cluster_takes_the_free_label_and_a_new_id():
    estimator = StreamKMeans(3, window=300).fit(around(CENTRES, 300)[0])
    before, moved = estimator.predict(CENTRES), np.array([[60, 60], *CENTRES[1:]])
    estimator.partial_fit(around(moved, 300, seed=1)[0])
    assert (estimator.predict(moved) == before).all()
    assert estimator.cluster_ids_[before].tolist() == [3, *before[1:]]


def test_partial_fit_takes_one_row_at_a_time():
    rows, truth = around(CENTRES, 60)
    estimator = StreamKMeans(3)
    for row in rows:
        estimator.partial_fit([row])
    assert agreement(estimator.predict(rows), truth) == 1


@pytest.mark.parametrize("bad", [{"window": 0}, {"algorithm": "gmm"}, {"n_clusters": 0}, {"metric": "chebyshev"}])
def test_bad_parameters_are_value_errors(bad):
    with pytest.raises(ValueError, match="should be"):
        StreamKMeans(**bad).fit(CENTRES)
