from dataclasses import replace

import msgspec
import pytest

from stream_cluster import fit
from stream_cluster.training.ids.operator_actions import founded
from stream_cluster.worker.models.log import (
    MODEL_KEY,
    NOTICE_KEY,
    ForeignRecord,
    FreshStart,
    ModelLog,
    RefitAnswer,
    RefitRequest,
    Stamp,
)
from tests.support.workers import blobs


@pytest.fixture(scope="module")
def model():
    return founded(fit(blobs(90)[0], k=3), "ours")


def test_a_model_counts_only_above_every_version_before_it(model):
    log = ModelLog()
    records = [
        replace(model, version=v, reason=who).to_bytes()
        for v, who in [(1, "a"), (2, "pin"), (2, "zombie"), (1, "b"), (3, "a")]
    ]
    assert [bool(log.take(offset, MODEL_KEY, data)) for offset, data in enumerate(records)] == [1, 1, 0, 0, 1]
    assert [log.has_counted(data) for data in log] == [1, 1, 0, 0, 1]


def test_of_two_first_models_the_earlier_one_founds_the_lineage(model):
    log = ModelLog()
    log.take(0, MODEL_KEY, model.to_bytes())
    with pytest.raises(ForeignRecord):
        log.take(1, MODEL_KEY, replace(founded(model, "theirs"), version=9).to_bytes())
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
