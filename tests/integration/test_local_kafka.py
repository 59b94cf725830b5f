"""The local Kafka, as its users and the other tests rely on it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from confluent_kafka import KafkaException, TopicPartition

from stream_cluster.errors import StreamClusterError
from stream_cluster.local.brokers import local_brokers
from tests.support.kafka.broker import Judge
from tests.support.kafka.outages import frozen, killed

BROKER = [sys.executable, "-m", "stream_cluster", "broker"]


def test_groups_and_transactions_work(kafka, topic):
    kafka.create(topic, 2)
    producer = kafka.producer(transactional_id=topic)
    producer.init_transactions()
    for value, end in ((b"kept", producer.commit_transaction), (b"dropped", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topic, value, partition=1)
        producer.flush()
        end()

    with kafka.consumer(group_id=topic) as consumer:
        consumer.subscribe([topic])
        assert consumer.poll(30).value() == b"kept"
        consumer.commit(offsets=[TopicPartition(topic, 1, 1)], asynchronous=False)

    assert [record.value() for record in kafka.read(topic)] == [b"kept"]
    assert kafka.size(topic) == 4
    assert kafka.committed(topic, topic) == {1: 1}


def test_the_judge_creates_no_topic_by_looking(kafka, topic):
    assert (kafka.size(topic), kafka.read(topic)) == (0, [])
    assert topic not in kafka.topics()


def test_a_node_keeps_its_data_through_a_freeze_and_a_crash():
    with local_brokers() as cluster:
        judge, node = Judge(cluster.bootstrap), cluster.nodes[0]
        producer = judge.producer()
        producer.produce("made-by-writing", b"before")
        assert producer.flush(30) == 0

        with frozen(node), pytest.raises(KafkaException):
            judge.admin.list_topics(timeout=0.3)
        with killed(node), pytest.raises(StreamClusterError, match="has ended"):
            cluster.check()

        assert [record.value() for record in judge.read("made-by-writing")] == [b"before"]
    assert not node.is_running
    assert not node.folder.parent.exists()


def test_a_bad_setting_is_reported_in_kafkas_words():
    with pytest.raises(StreamClusterError, match=r"num\.io\.threads"), local_brokers(properties={"num.io.threads": 0}):
        pass


def test_the_broker_listens_on_loopback_and_goes_with_its_parent(tmp_path):
    # Docker is pointed at a socket that nothing serves, as on a machine whose engine is off.
    environment = {**os.environ, "TMPDIR": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/off"}
    environment.pop("STREAM_CLUSTER_NO_DOCKER", None)
    with subprocess.Popen(
        [*BROKER, "--port", "0"], env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as command:
        try:
            assert Judge(command.stdout.readline().strip()).topics() == set()
            children = psutil.Process(command.pid).children()
            sockets = [s for child in children for s in child.net_connections() if s.status == psutil.CONN_LISTEN]
            assert [s.laddr.ip for s in sockets] == ["127.0.0.1"] * 2
        finally:
            os.killpg(command.pid, signal.SIGKILL)

    for child in psutil.wait_procs(children, timeout=10)[1]:
        with suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*BROKER, "--port", str(port)], capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr == f"error: can't listen on port {port}: address already in use; choose another with --port\n"
