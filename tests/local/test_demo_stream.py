"""The demo's stream and settings, through the worker's own logic but without Kafka."""

import socket

import pytest

from stream_cluster.config import Config
from stream_cluster.config.root import HttpConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.local.demo.settings import demo_config
from stream_cluster.local.demo.stream import EVENTS_PER_S, Shop
from stream_cluster.local.demo.tally import Tally
from stream_cluster.training.replay import Replay

BOOTSTRAP = "127.0.0.1:9"


def test_a_cluster_drifts_one_splits_and_one_appears_well_within_a_minute():
    config, shop = demo_config(Config(http={"port": 0}), BOOTSTRAP), Shop(seed=0)
    replay, models = Replay(config, FeatureSpec.of_input(config.input), EVENTS_PER_S), {}
    while shop.second < 45:
        replay.feed(shop.draw(500)[1])
        models[replay.model.version] = replay.model

    first, *later = models.values()
    assert len(first.ids) == 4
    assert [change.kind for model in later for change in model.identity.changes] == ["split", "born"]
    assert first.predict([[20, 28]]).cluster == later[-1].predict([[30, 41]]).cluster
    assert not later[-1].predict([[30, 41]]).outlier


def test_a_taken_port_gives_way_unless_the_user_chose_it():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        by_default = HttpConfig.model_construct(set(), port=port)
        assert demo_config(Config(http=by_default), BOOTSTRAP).http.port == 0
        assert demo_config(Config(http={"port": port}), BOOTSTRAP).http.port == port
    assert demo_config(Config(http=by_default), BOOTSTRAP).http.port == port


@pytest.mark.parametrize(("model", "k"), [({}, "auto"), ({"k": 3}, 3), ({"algorithm": "dbscan"}, None)])
def test_the_user_chooses_the_model_but_never_the_kafka(model, k):
    theirs = {"kafka": {"bootstrap_servers": "kafka.example.com:9093"}, "input": {"topic": "orders"}}
    config = demo_config(Config(model=model, refit={"every": "9s"}, http={"port": 0}, **theirs), BOOTSTRAP)

    assert (config.model.k, config.refit.every.seconds) == (k, 9)
    assert (config.kafka.bootstrap_servers, config.input.topic) == ((BOOTSTRAP,), "visits")


def test_options_for_the_users_own_fields_are_left_out():
    model = {"columns": {"income": {"scale": "log"}, "basket_eur": {"weight": 2}}}
    assert list(demo_config(Config(model=model, http={"port": 0}), BOOTSTRAP).model.columns) == ["basket_eur"]


def test_a_repeated_label_counts_once():
    tally = Tally()
    for offset in (0, 1, 1, 2):
        tally.add(
            {"id": "flash-sale-7", "cluster": 4, "outlier": offset == 1, "model": 1, "partition": 0, "offset": offset}
        )

    assert tally.summary(sent=3) == {
        "sent": 3,
        "labelled": 3,
        "repeated": 1,
        "outliers": 1,
        "models": 1,
        "clusters": [{"id": 4, "labels": 3, "shoppers": {"flash-sale": 3}}],
    }
