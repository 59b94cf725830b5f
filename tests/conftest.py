import os
from collections.abc import Iterator

import pytest

from stream_cluster.local.broker import local_kafka
from tests.support.kafka.broker import Judge, fresh_name


@pytest.fixture(scope="session")
def kafka() -> Iterator[Judge]:
    """The broker that STREAM_CLUSTER_TEST_BROKER names, else a local one. Tests share it, so none may strike it."""
    if bootstrap := os.environ.get("STREAM_CLUSTER_TEST_BROKER"):
        yield Judge(bootstrap)
    else:
        with local_kafka() as broker:
            yield Judge(broker.bootstrap)


@pytest.fixture
def topic(kafka: Judge) -> Iterator[str]:
    """A name that no topic has yet. Topics that begin with it are deleted after the test."""
    name = fresh_name()
    yield name
    if made := [topic for topic in kafka.topics() if topic.startswith(name)]:
        kafka.delete(*made)
