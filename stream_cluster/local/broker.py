"""The local Kafka: a container where Docker answers, else Apache's jars."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Protocol

from stream_cluster.errors import UsageError
from stream_cluster.local.brokers import local_brokers
from stream_cluster.local.jars import KAFKA_VERSION
from stream_cluster.local.ports import why_unusable

NO_DOCKER_VARIABLE = "STREAM_CLUSTER_NO_DOCKER"

logger = logging.getLogger(__name__)


class LocalKafka(Protocol):
    @property
    def bootstrap(self) -> str: ...

    def check(self) -> None:
        """Raise if the broker has ended."""


@contextmanager
def local_kafka(port: int = 0, properties: Mapping[str, object] | None = None) -> Iterator[LocalKafka]:
    """Run one empty broker on loopback until the block ends, or this process does. Port 0 takes a free one."""
    if reason := why_unusable(port):
        raise UsageError(f"can't listen on port {port}: {reason}; choose another with --port")
    with ExitStack() as running:
        kafka = None if os.environ.get(NO_DOCKER_VARIABLE) else _in_container(running, port, properties)
        if kafka is None:
            logger.info("Starting Apache Kafka %s", KAFKA_VERSION)
            kafka = running.enter_context(local_brokers(port=port, properties=properties))
        yield kafka


def _in_container(running: ExitStack, port: int, properties: Mapping[str, object] | None) -> LocalKafka | None:
    from stream_cluster.local.container import IMAGE, docker_answers, kafka_container

    if not docker_answers():
        return None
    logger.info("Starting Kafka in Docker, which downloads the image once", extra={"image": IMAGE})
    try:
        return running.enter_context(kafka_container(port=port, properties=properties))
    except Exception as error:  # An engine can answer and still refuse, in many ways: no pull, no privilege, no room.
        logger.warning("Docker could not run Kafka, so it will run from its jars", extra={"cause": str(error)})
        return None
