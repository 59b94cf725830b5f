"""A table's window, policy and replay, without Kafka."""

import numpy as np
import pytest

from stream_cluster import Config, fit
from stream_cluster.features.codes import code_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.blocks import join
from stream_cluster.kernels.key_index import ABSENT, KeyIndex, hash_keys
from stream_cluster.training.table.replay import Changes, TableReplay
from stream_cluster.training.table.window import KeyWindow
from tests.support.workers import CENTRES, blobs


def hashes(ids):
    return hash_keys(*join([b"customer-%d" % each for each in ids]))


def test_the_index_numbers_keys_as_a_dict_does():
    rng, index, known = np.random.default_rng(0), KeyIndex(), {}
    for turn in range(30):
        ids = rng.integers(500 * (turn + 1), size=700).tolist()
        assert index.find(hashes(ids)).tolist() == [known.get(each, ABSENT) for each in ids]
        assert index.add(hashes(ids)).tolist() == [known.setdefault(each, len(known)) for each in ids]
        if turn % 10 == 5:
            index.keep(np.array(list(known)) % 3 > 0)
            known = {each: number for number, each in enumerate(each for each in known if each % 3)}


@pytest.mark.parametrize("most", [10_000, 300])
def test_the_window_holds_the_latest_rows_of_the_living_keys_with_the_lowest_hashes(most):
    rng, window, table = np.random.default_rng(0), KeyWindow(1, most), {}
    for _ in range(40):
        ids, rows, is_alive = rng.integers(2000, size=200), rng.normal(size=(200, 1)), rng.random(200) < 0.8
        window.put(hashes(ids), rows, is_alive, ids.__getitem__)
        table |= {
            id_: row if alive else None for id_, row, alive in zip(ids.tolist(), rows[:, 0], is_alive, strict=True)
        }
    living = sorted((id_ for id_, row in table.items() if row is not None), key=lambda id_: hashes([id_])[0])
    sample = window.sample()
    assert len(sample) >= 0.8 * min(most, len(living))
    assert sample.event_ids.tolist() == living[: len(sample)]
    assert sample.rows[:, 0].tolist() == [table[id_] for id_ in sample.event_ids]


class Replayed:
    def __init__(self, features=None, **settings):
        self.models, self.clusters, self.moved = [], {}, 0
        self._replay = TableReplay(
            Config(model={"k": 3}, **settings), features or FeatureSpec(2), 100, self.models.append
        )

    def feed(self, ids, rows, is_alive=True):
        ids = np.array(ids, object)
        self._take(self._replay.feed(Changes(hashes(ids), rows, np.full(len(ids), is_alive), ids, ids)))
        return self

    def finish(self):
        self._take(self._replay.finish())
        return self.models[-1]

    def _take(self, results):
        for result in results:
            clusters = iter(result.labels.cluster.tolist())
            self.moved += result.by_model * len(result.sources)
            for id_, is_alive, before in zip(result.sources, result.is_alive, result.before, strict=True):
                assert self.clusters.pop(id_, None) == before
                self.clusters |= {id_: next(clusters)} if is_alive else {}


def test_busy_keys_count_once_and_a_table_at_rest_gets_no_versions():
    rows = blobs(600, spread=1)[0]
    table = Replayed().feed(range(600), rows)
    versions = table.finish().version
    table.feed([0, 3, 6] * 5000, blobs(15_000, [[-3, 0]])[0]).feed(list(range(600)) * 20, np.tile(rows, (20, 1)))
    assert table.finish().version == versions
    assert table.models[-1].shares == pytest.approx([1 / 3] * 3, abs=0.03)


def test_the_segments_follow_the_table_under_their_ids():
    rows, truth = blobs(900, spread=1.2)
    table = Replayed().feed(range(900), rows)
    first, ids = table.finish(), np.flatnonzero(truth == 1)
    for _ in range(4):
        rows[ids] += [0.7, 0.5]
        table.feed(ids.tolist(), rows[ids])
    model = table.feed(range(300), rows[:300], is_alive=False).finish()
    labels = model.predict(rows[300:]).cluster
    assert table.moved
    assert table.clusters == dict(enumerate(labels.tolist(), 300))
    assert model.predict(CENTRES).cluster.tolist() == first.predict(CENTRES).cluster.tolist()
    pairs = np.unique([labels, fit(rows[300:], k=3).predict(rows[300:]).cluster], axis=1, return_counts=True)[1]
    assert np.sort(pairs)[-3:].sum() >= 0.98 * 600


def test_a_table_that_shrinks_is_sampled_anew():
    rows = blobs(3000)[0]
    table = Replayed(refit={"sample": 200}).feed(range(3000), rows).feed(range(150, 3000), rows[150:], is_alive=False)
    table.feed(range(150), rows[:150] * 3)
    assert table.finish().rows == 150


def test_each_group_of_a_table_gets_clusters_of_its_own():
    features = FeatureSpec.of_input(Config(input={"group": "shop", "features": ["x", "y"]}).input)
    codes = [code_of("shop", name) for name in "ab"]
    features.vocabulary.groups.update(zip(codes, "ab", strict=True))
    rows = np.column_stack([blobs(600)[0], np.repeat(codes, 300)])
    rows[300:, :2] = rows[300:, :2] / 10 + 50
    table = Replayed(features).feed(range(600), rows)
    model = table.finish()
    assert table.clusters == dict(enumerate(model.label(rows).cluster.tolist()))
    assert np.unique(list(table.clusters.values()), return_counts=True)[1].tolist() == [100] * 6
    assert table.feed(range(600), rows).finish() is model
