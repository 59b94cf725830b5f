import random
from dataclasses import replace

import msgspec
import pytest

from stream_cluster import fit
from stream_cluster.training.ids.operator_actions import with_lineage
from stream_cluster.worker.models import chunks
from stream_cluster.worker.models import log as model_log
from stream_cluster.worker.models.log import (
    CHUNK_KEY,
    MODEL_KEY,
    NOTICE_KEY,
    Checkpoint,
    ForeignRecord,
    FreshStart,
    ModelLog,
    Owner,
    RefitAnswer,
    RefitRequest,
    Stamp,
)
from tests.support.workers import blobs


@pytest.fixture(scope="module")
def model():
    return with_lineage(fit(blobs(90)[0], k=3), "ours")


def test_a_model_counts_only_above_every_version_before_it(model):
    log = ModelLog()
    records = [
        replace(model, version=v, reason=who).to_bytes()
        for v, who in [(1, "a"), (2, "pin"), (2, "zombie"), (1, "b"), (3, "a")]
    ]
    assert [bool(log.take(offset, MODEL_KEY, data)) for offset, data in enumerate(records)] == [1, 1, 0, 0, 1]
    assert [log.has_counted(data) for data in records] == [1, 1, 0, 0, 1]


def test_of_two_first_models_the_earlier_one_founds_the_lineage(model):
    log = ModelLog()
    log.take(0, MODEL_KEY, model.to_bytes())
    with pytest.raises(ForeignRecord):
        log.take(1, MODEL_KEY, replace(with_lineage(model, "theirs"), version=9).to_bytes())
    assert log.current.identity.lineage == "ours"


def test_commits_give_a_lost_topic_away_until_the_user_starts_afresh(model):
    stamps = Stamp.among([Stamp.note(replace(model, version=2)), "", "another client's note"])
    log = ModelLog()
    assert "model 2" in log.evidence_of_loss(stamps)
    log.take(0, MODEL_KEY, model.to_bytes())
    assert log.evidence_of_loss(stamps)
    log.take(1, MODEL_KEY, replace(model, version=2).to_bytes())
    assert log.evidence_of_loss(stamps) is None
    assert log.evidence_of_loss([Stamp(1, "theirs", 3)])
    log.take(2, NOTICE_KEY, msgspec.msgpack.encode(FreshStart()))
    assert log.evidence_of_loss([Stamp(1, "theirs", 3)]) is None


def test_a_request_is_open_until_it_is_answered_or_expires():
    log = ModelLog()
    for notice in (
        RefitRequest("a", 10),
        RefitRequest("b", 20),
        RefitRequest("c", 20),
        RefitAnswer("c", None, "", False),
    ):
        log.take(0, NOTICE_KEY, msgspec.msgpack.encode(notice))
    assert [[request.id for request in log.open_requests(now)] for now in (5, 15, 25)] == [["a", "b"], ["b"], []]


def chunked(model, **changes):
    return [(CHUNK_KEY, chunk) for chunk in chunks.split(replace(model, **changes).to_bytes(), 300)]


def read(records, start=0):
    """The log, and the version and reason of each model that counted."""
    log = ModelLog()
    taken = [log.take(offset, *record) for offset, record in enumerate(records) if offset >= start]
    return log, [(model.version, model.reason) for model in taken if model]


def test_a_model_in_chunks_counts_only_when_it_is_whole(model):
    parts = chunked(model, reason="a")
    assert len(parts) > 3 and max(len(key + value) for key, value in parts) <= 300
    for missing in range(len(parts)):
        assert read(parts[:missing] + parts[missing + 1 :])[1] == []
    log, counted = read([each for part in parts for each in (part, part, parts[0])])
    assert counted == [(1, "a")] and log.has_counted(replace(model, reason="a").to_bytes())


def test_of_interleaved_writes_the_one_that_began_last_counts(model):
    pairs = zip(chunked(model, reason="a"), chunked(model, reason="b"), strict=True)
    assert read([part for pair in pairs for part in pair])[1] == [(1, "b")]


@pytest.mark.parametrize("seed", range(20))
def test_a_reader_of_a_trimmed_topic_agrees_with_one_that_read_all(model, seed, monkeypatch):
    monkeypatch.setattr(model_log, "KEPT_MODELS", 2)
    rng, records = random.Random(seed), []
    for version in range(1, 12):
        writes = [chunked(model, version=version + rng.randint(0, 1), reason=who) for who in "abc"]
        writes.append([(MODEL_KEY, replace(model, version=version, reason="whole").to_bytes())])
        for write in writes:
            at = max(len(records) - rng.randint(0, 4), 0)
            for record in write[: rng.choice([2, 99, 99])]:
                records.insert(at := min(at + rng.randint(1, 2), len(records)), record)
    log, counted = read(records)
    assert read(records, log.trim_point())[1] == counted[-2:]


def test_large_models_are_trimmed_by_size_but_some_stay_to_roll_back_to(model, monkeypatch):
    monkeypatch.setattr(model_log, "KEPT_BYTES", 1)
    log, _ = read([(MODEL_KEY, replace(model, version=version).to_bytes()) for version in range(1, 12)])
    assert (log.trim_point(), log.trim_point()) == (11 - model_log.KEPT_AT_LEAST, None)


def test_after_a_newer_format_nothing_counts_and_nothing_is_lost(model):
    newer = msgspec.msgpack.encode({"format": 999, "model": "who knows"})
    log, counted = read([(MODEL_KEY, data) for data in (model.to_bytes(), newer, replace(model, version=2).to_bytes())])
    assert len(counted) == 1 and "upgrade" in str(log.newer_format)
    assert log.evidence_of_loss([Stamp(7, "ours", 3)]) is None


def test_unknown_keys_notices_and_fields_change_nothing(model):
    first, *rest = chunked(model)
    log, _ = read([first, (NOTICE_KEY, msgspec.msgpack.encode({"type": "fresh", "later": 1}))])
    for key in (NOTICE_KEY, b"later"):
        with pytest.raises(ForeignRecord):
            log.take(2, key, msgspec.msgpack.encode({"type": "later", "format": 999}))
    assert [log.take(3, *record) for record in rest][-1].version == 1
    assert log.started_afresh and not log.newer_format


def test_a_stale_owner_or_checkpoint_that_is_written_again_does_not_count():
    owners = [Owner(2, "a", "in", "new"), Owner(1, "b", "in", "old")]
    copies = [Checkpoint("g", "id", {0: (9, 5)}), Checkpoint("g", "id", {0: (8, 70), 1: (8, 3)})]
    log, _ = read([(NOTICE_KEY, msgspec.msgpack.encode(notice)) for notice in owners + copies])
    assert log.lasting_notices() == [owners[0], Checkpoint("g", "id", {0: (9, 5), 1: (8, 3)})]
