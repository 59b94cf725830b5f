"""Keywords and typical texts, beside vectors that the user brings. No embedder is needed."""

import pickle

import numpy as np
import pytest

from stream_cluster import Model, fit
from stream_cluster.clustering.description import with_examples
from stream_cluster.clustering.model import text_profile
from stream_cluster.text.documents import documents
from stream_cluster.text.keywords import common_terms, keywords, words_of
from tests.support.texts import TEXTS, assert_described

ROWS = 10 * np.eye(3)[np.arange(len(TEXTS)) % 3] + np.random.default_rng(0).normal(size=(len(TEXTS), 3))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("My card hasn't arrived, it's 2 WEEKS!", {"card", "arrived", "weeks"}),
        ("mail a@example.com 4111 1111 https://example.com/x 3ds", {"mail", "3ds"}),
        ("Моя карта", {"моя", "карта"}),
        ("मेरा कार्ड", {"मेरा", "कार्ड"}),
        ("信用卡 pin", {"信用", "用卡", "pin"}),
        ("cafe\u0301", {"caf\u00e9"}),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_a_word_that_one_event_said_is_not_kept():
    assert common_terms(["late parcel", "parcel for Zanzibar", "parcel late late", "hi"]) == {
        "parcel": 0.75,
        "late": 0.5,
    }


def test_a_word_that_every_cluster_has_is_no_keyword():
    clusters = [{"die": 0.9, "karte": 0.5}, {"die": 0.8, "fees": 0.3, "fee": 0.6}, {"die": 0.9}]
    assert keywords(clusters) == [["karte"], ["fee"], []]


@pytest.mark.parametrize("options", [{"k": 3}, {"algorithm": "gmm", "k": 3}, {"algorithm": "dbscan", "eps": 1.0}])
def test_texts_describe_the_clusters_of_given_rows(options):
    model = Model.from_bytes(fit(ROWS, text=TEXTS, **options).to_bytes())
    assert_described(model.summary(), model.predict(ROWS).cluster)
    assert all(type(example) is int for own in model.examples for example in own)


def test_a_model_without_text_has_no_keywords():
    assert "keywords" not in fit(ROWS, k=3).summary()["clusters"][0]


def test_no_examples_keep_no_text():
    ids = documents(range(len(TEXTS)), TEXTS)
    usual = fit(ROWS, text=TEXTS, k=3)
    assert any(text.encode() in usual.to_bytes() for text in TEXTS)
    for model in fit(ROWS, text=TEXTS, k=3, examples=0), usual.without_examples(), with_examples(usual, 0, ROWS, ids):
        stored = model.to_bytes()
        assert not any(text.encode() in stored for text in TEXTS)
        assert all(cluster["keywords"] for cluster in model.summary()["clusters"])


def test_keywords_follow_clusters_that_are_cut_and_joined():
    model = fit(ROWS, text=TEXTS, k=3)
    first = [cluster["keywords"][0] for cluster in model.summary()["clusters"]]
    mixed = fit(ROWS, k=3).subset(np.array([1])).joined(model.subset(np.array([2, 0])))
    assert [cluster["keywords"][:1] for cluster in mixed.summary()["clusters"]] == [[], [first[2]], [first[0]]]


def test_words_are_counted_only_for_a_model_that_is_used_and_no_text_leaves_with_it(monkeypatch):
    counted = []
    monkeypatch.setattr(text_profile, "common_terms", lambda texts: counted.extend(texts) or common_terms(texts))
    model = fit(ROWS, text=TEXTS, k=3, examples=0)
    assert not counted
    pickled = pickle.dumps(model)
    assert not any(text.encode() in pickled for text in TEXTS)
    assert pickle.loads(pickled).texts == model.texts
    assert sorted(counted) == sorted(TEXTS)
