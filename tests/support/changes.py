"""A table's changes on their way in, and what its labels and moves add up to."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgpack

from tests.support.workers import PATIENCE_S, Deployment, nearest


def latest(records: Iterable[Any], decode: Callable[[bytes], Any] = msgpack.unpackb) -> dict[bytes, Any]:
    """What compaction leaves of the records."""
    values = {record.key(): record.value() for record in records}
    return {key: decode(value) for key, value in values.items() if value is not None}


def replayed(moves: Iterable[tuple[bytes, dict]]) -> tuple[dict[bytes, int], int]:
    """Each key's cluster after the moves, and how many of them did not start where the one before had ended."""
    clusters, gaps = {}, 0
    for key, move in moves:
        gaps += move["from"] != clusters.get(key) or move["from"] == move["to"]
        clusters[key] = move["to"]
    return {key: cluster for key, cluster in clusters.items() if cluster is not None}, gaps


class Table:
    """A compacted input, whose keys are its rows' ids as text."""

    def __init__(self, deployment: Deployment, partitions: int = 2, **settings: Any) -> None:
        self.rows: dict[int, list[float]] = {}
        self.moves_topic = f"{deployment.topic}.moves"
        self._deployment, self._kafka, self._partitions = deployment, deployment.kafka, partitions
        self._kafka.create(deployment.topic, partitions, **{"cleanup_policy": "compact"} | settings)
        deployment.configure(output__moves_topic=self.moves_topic)

    def put(self, changes: Mapping[int, Any] | Iterable[tuple[int, Any]]) -> None:
        """None deletes a row, and one that holds a None is a dead letter."""
        producer = self._kafka.producer()
        for id_, row in changes.items() if isinstance(changes, Mapping) else changes:
            value = None if row is None else msgpack.packb({"id": id_, "features": list(row)})
            producer.produce(self._deployment.topic, value, b"%d" % id_, id_ % self._partitions)
            self.rows.pop(id_, None)
            if row is not None and None not in list(row):
                self.rows[id_] = list(row)
        assert producer.flush(PATIENCE_S) == 0

    def clusters(self) -> dict[bytes, int]:
        labels = latest(self._kafka.read(self._deployment.labels_topic))
        return {key: label["cluster"] for key, label in labels.items()}

    def moves(self) -> list[tuple[bytes, dict]]:
        return [(record.key(), msgpack.unpackb(record.value())) for record in self._kafka.read(self.moves_topic)]

    def is_current(self) -> bool:
        """Whether the labels and the moves both say what the newest model says of the present rows."""
        if not (models := self._deployment.models()):
            return False
        clusters = nearest(models[max(models)], list(self.rows.values())).tolist()
        expected = {b"%d" % id_: cluster for id_, cluster in zip(self.rows, clusters, strict=True)}
        return self.clusters() == expected == replayed(self.moves())[0]
