import os
from collections.abc import Iterator

import pytest

from stream_cluster.local.broker import local_kafka
from tests.support.kafka.broker import Judge, fresh_name

# The tests' brokers live for minutes, in which Java's optimising compiler would double their CPU time.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")

# The longest files start early, so that the run does not end with one of them alone. Before them come those that
# compile the kernels, which each worker of a fleet would otherwise do for itself.
_FIRST = (
    "tests/integration/test_labelling.py",
    "tests/formats/test_agreement.py",
    "tests/training/test_groups.py",
    "tests/integration/faults/test_chaos.py",
    "tests/integration/faults/",
    "tests/integration/",
    "tests/versions/",
    "tests/training/",
    "tests/deploy/",
    "tests/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: next((rank for rank, start in enumerate(_FIRST) if item.nodeid.startswith(start)), 0))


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
