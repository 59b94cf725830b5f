"""Which broker is believed, and which of a coordinator's answers are waited out. Most brokers here are stand-ins."""

from types import SimpleNamespace

import pytest
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.group import JoinGroupRequest, SyncGroupRequest

from stream_cluster import Config
from stream_cluster.admin.check import Checker
from stream_cluster.config import KafkaConfig
from stream_cluster.errors import StreamClusterError, Unavailable
from stream_cluster.kafka.admin import permissions
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.client.connection import ConnectionPool
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.group import _Client
from stream_cluster.kafka.errors import TopicRemade

CONFIG = Config(kafka={"bootstrap_servers": "127.0.0.1:1"}, input={"topic": "events"})
BROKERS = [(node, "127.0.0.1", node, None) for node in (1, 2, 3)]


def metadata(leader, epoch):
    return SimpleNamespace(brokers=BROKERS, controller=1, topics=[(0, "events", False, [(0, 0, leader, epoch)], 0)])


@pytest.fixture
def answers(monkeypatch):
    """What the broker on each port says to any request. One without an entry is down."""
    answers = {}

    async def request(_, address, *__):
        if address.port not in answers:
            raise Unavailable(f"{address} is down")
        return answers[address.port]

    monkeypatch.setattr(ConnectionPool, "request", request)
    return answers


@pytest.mark.parametrize(
    ("second", "third", "leader"),
    [(metadata(2, epoch=4), metadata(3, epoch=5), 3), (metadata(2, epoch=0), metadata(2, epoch=0), 2)],
    ids=["one broker is behind", "the topic was made anew"],
)
async def test_an_older_leader_is_believed_only_if_no_broker_knows_better(answers, second, third, leader):
    with KafkaClient(CONFIG.kafka) as client:
        answers[1] = metadata(3, epoch=5)
        await client.partitions("events")
        del answers[1]
        answers |= {2: second, 3: third}
        await client.refresh()
        assert client.leader("events", 0) == leader


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        (27, KafkaConnectionError, "another rebalance"),
        (7, KafkaConnectionError, "RequestTimedOut"),
        (-1, KafkaConnectionError, "Unknown"),
        (81, StreamClusterError, "GroupMaxSizeReached"),
    ],
)
async def test_a_refused_join_is_tried_again_only_if_the_cause_passes(answers, code, error, words):
    with KafkaClient(CONFIG.kafka) as client:
        answers |= {1: metadata(1, epoch=0), 2: SimpleNamespace(error_code=code)}
        await client.refresh()
        with pytest.raises(error, match=words):
            await _Client(client, CONFIG).send(2, JoinGroupRequest(CONFIG.group, 1, 1, "", None, "consumer", []))


async def test_a_coordinator_that_never_completes_a_rebalance_is_reported(answers, caplog, monkeypatch):
    monkeypatch.setattr("stream_cluster.kafka.client.client._QUIET_FOR_S", 0.05)
    with KafkaClient(CONFIG.kafka, patience_s=None) as client:
        answers[1] = metadata(1, epoch=0)
        await client.refresh()
        member = _Client(client, CONFIG)
        for _ in range(6):
            answers[2] = SimpleNamespace(error_code=0)
            await member.send(2, JoinGroupRequest(CONFIG.group, 1, 1, "", None, "consumer", []))
            answers[2] = SimpleNamespace(error_code=15)
            with pytest.raises(KafkaConnectionError):
                await member.send(2, SyncGroupRequest(CONFIG.group, 1, "member", None, []))
    assert "CoordinatorNotAvailable" in caplog.text


@pytest.mark.parametrize(("down", "status"), [([3], "warning"), ([2, 3], "failed")])
async def test_check_tries_each_address_that_the_cluster_gives(answers, down, status):
    listing = SimpleNamespace(brokers=BROKERS[1:], controller=2, topics=[])
    answers |= {port: listing for port in (1, 2, 3) if port not in down}
    with KafkaClient(CONFIG.kafka) as client:
        checker = Checker(client, CONFIG)
        await checker._check("connection", checker._connection())
    [finding] = checker._report.findings
    assert finding.status == status and f":{down[0]} is down" in finding.detail and "advertised" in finding.detail


async def test_a_broker_without_topic_ids_is_understood(kafka, topic, monkeypatch):
    prepare = protocol.Metadata.prepare
    monkeypatch.setattr(protocol.Metadata, "prepare", lambda request, _: prepare(request, {3: (0, 9)}))
    kafka.create(topic, 2)
    with KafkaClient(KafkaConfig(bootstrap_servers=kafka.bootstrap)) as client:
        assert (await client.partitions(topic), client.topic_ids) == ([0, 1], {})
        assert "Read" in await permissions.on_topic(client, topic)
        with client.holding({topic: 3}), pytest.raises(TopicRemade):
            client.leader(topic, 2)


async def test_a_failed_offset_fetch_is_not_taken_for_a_group_without_commits(answers):
    coordinator = {"error_code": 0, "coordinator_id": 2, "host": "127.0.0.1", "port": 2}
    answers |= {1: SimpleNamespace(**coordinator), 2: SimpleNamespace(error_code=14, topics=[])}
    with KafkaClient(CONFIG.kafka, patience_s=0) as client, pytest.raises(Unavailable, match="LoadInProgress"):
        await offsets.committed(client, CONFIG.group, "events", [0])
