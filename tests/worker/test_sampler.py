import numpy as np

from stream_cluster.worker.trainer.sampler import choose_offsets, newest

STRETCH = {0: range(100, 700), 1: range(5, 5), 4: range(2**40, 2**40 + 400)}


def test_a_stretch_within_the_budget_is_read_whole():
    chosen = choose_offsets(STRETCH, 1000, 8, np.random.default_rng(0))
    assert {partition: offsets.tolist() for partition, offsets in chosen.items()} == {
        0: [*STRETCH[0]],
        4: [*STRETCH[4]],
    }


def test_each_offset_of_a_longer_one_is_equally_likely():
    rng, hits = np.random.default_rng(0), {partition: np.zeros(len(span)) for partition, span in STRETCH.items()}
    for _ in range(2000):
        for partition, offsets in choose_offsets(STRETCH, 200, 4, rng).items():
            hits[partition][offsets - STRETCH[partition].start] += 1
    shares = np.concatenate(list(hits.values())) / 2000
    assert np.isclose(shares.mean(), 0.2) and np.abs(shares - 0.2).max() < 0.04


def test_the_newest_events_are_the_end_of_the_stretch():
    assert newest(STRETCH, 100) == {0: range(640, 700), 1: range(0), 4: range(2**40 + 360, 2**40 + 400)}
    assert newest(STRETCH, 5000) == STRETCH
