"""One Kafka broker in a container, through testcontainers, whose reaper removes it when this process is gone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from docker.errors import DockerException
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from stream_cluster.errors import StreamClusterError
from stream_cluster.local.jars import KAFKA_VERSION
from stream_cluster.local.ports import LOOPBACK, free_ports
from stream_cluster.local.properties import START_TIMEOUT_S, STARTED, broker_properties

IMAGE = f"apache/kafka:{KAFKA_VERSION}"


def docker_answers() -> bool:
    """Whether there is a Docker engine whose published ports appear on this machine's loopback."""
    try:
        docker = DockerClient(timeout=5)
        return bool(docker.client.ping()) and docker.host() in ("localhost", LOOPBACK)
    except (DockerException, OSError):
        return False


@dataclass(frozen=True)
class Container:
    bootstrap: str
    _container: Any

    def check(self) -> None:
        """Raise if the broker has ended."""
        try:
            self._container.reload()
        except (DockerException, OSError) as error:
            raise StreamClusterError(f"the local Kafka's container is lost: {error}") from None
        if self._container.status != "running":
            raise StreamClusterError("the local Kafka's container has ended")


@contextmanager
def kafka_container(*, port: int = 0, properties: Mapping[str, object] | None = None) -> Iterator[Container]:
    port = port or free_ports(1)[0]
    settings = {
        **broker_properties(1),
        "node.id": 1,
        # Clients come through the published port. The broker reaches itself on listeners that are not published.
        "listeners": f"HOST://:9092,PLAINTEXT://{LOOPBACK}:9093,CONTROLLER://{LOOPBACK}:9094",
        "advertised.listeners": f"HOST://{LOOPBACK}:{port},PLAINTEXT://{LOOPBACK}:9093",
        "listener.security.protocol.map": "HOST:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@{LOOPBACK}:9094",
        **(properties or {}),
    }
    container = (
        DockerContainer(IMAGE)
        .with_envs(**{f"KAFKA_{key.upper().replace('.', '_')}": str(value) for key, value in settings.items()})
        .waiting_for(LogMessageWaitStrategy(STARTED).with_startup_timeout(START_TIMEOUT_S))
    )
    container.ports["9092/tcp"] = (LOOPBACK, port)  # `with_bind_ports` would publish on every address.
    with container:
        yield Container(f"{LOOPBACK}:{port}", container)
