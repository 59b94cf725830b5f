"""The campaign on a table. Each fault strikes while the fleet relabels it, and the audit judges the table at rest."""

import asyncio
import sys
import time
from collections import Counter

import msgspec
import numpy as np

from stream_cluster import fit
from stream_cluster.admin.models import amend, import_model
from stream_cluster.training.ids.operator_actions import with_pin
from tests.chaos.audit import Audit, blocks_of
from tests.chaos.campaign import RECOVERY_S, Campaign
from tests.chaos.stream import CLUSTERS, PARTITIONS, Stream
from tests.support.changes import latest, replayed

COMMAND = (sys.executable, "-m", "tests.chaos.slow_sweeper")
_KEYS, _BUSY_KEYS = 30_000, 6_006  # Multiples of PARTITIONS, so that a key stays in its partition.
_REST_S = 2
_OFFSET = "__connect.errors.offset"


class Changes(Stream):
    """A snapshot, and then changes to a fifth of its keys, each of which takes its key to another cluster."""

    @staticmethod
    def ids(numbers: np.ndarray) -> np.ndarray:
        return np.where(numbers < _KEYS, numbers, numbers % _BUSY_KEYS)

    def keys(self, numbers: np.ndarray) -> list[bytes | None]:
        return [b"%d" % id_ for id_ in self.ids(numbers).tolist()]


class TableAudit(Audit):
    def run(self) -> None:
        self._history.read()
        self.breaches["forks in the model history"] = self._history.forks()
        newest_first = np.arange(self._sent)[::-1]
        numbers = newest_first[np.unique(Changes.ids(newest_first), return_index=True)[1]]
        numbers = numbers[~self._stream.is_bad(numbers) & ~self._stream.is_tombstone(numbers)]
        model = self._history.counted[max(self._history.counted)]
        clusters = model.predict(self._stream.rows(numbers)).cluster.tolist()
        expected = dict(zip(self._stream.keys(numbers), clusters, strict=True))
        offsets = dict(zip(expected, (numbers // PARTITIONS).tolist(), strict=True))

        labels = latest(self._records(self._deployment.labels_topic), msgspec.msgpack.decode)
        both = labels.keys() & expected.keys()
        self.breaches["keys without a label"] = len(expected.keys() - both)
        self.breaches["deleted keys that are back"] = len(labels.keys() - both)
        self.breaches["wrong labels"] = sum(labels[key]["cluster"] != expected[key] for key in both)
        self.breaches["labels of an earlier row"] = sum(labels[key]["offset"] != offsets[key] for key in both)

        causes: Counter[str] = Counter()

        def moves():
            for record in self._records(self._deployment.config().output.moves_topic):
                move = msgspec.msgpack.decode(record.value())
                causes[f"moves by {move['cause']}"] += 1
                self.breaches["moves under another id"] += b"%r" % move["id"] != record.key()
                yield record.key(), move

        table, gaps = replayed(moves())
        self.breaches["keys that the moves leave elsewhere"] = len(dict(table.items() ^ expected.items()))
        (self.breaches if self._exactly_once else self.figures)["moves repeated or out of turn"] = gaps
        for partition in range(PARTITIONS):
            self._compare_dead_letters(partition)
        self.figures.update(causes, keys=len(expected), models=len(self._history.counted))
        self.breaches = +self.breaches

    def _compare_dead_letters(self, partition: int) -> None:
        """Compaction may take a bad row before it is read, so only those that the input still holds need a letter."""
        kafka, topic = self._deployment.kafka, self._deployment.dead_letter_topic
        held = [each.offset() for block in blocks_of(kafka, self._deployment.topic, partition) for each in block]
        read = [int(dict(each.headers())[_OFFSET]) for block in blocks_of(kafka, topic, partition) for each in block]
        numbers = np.unique(held + read) * PARTITIONS + partition
        self._compare(topic, partition, self._read_dead_letters, numbers[self._stream.is_bad(numbers)])

    def _records(self, topic: str):
        for partition in range(PARTITIONS):
            for block in blocks_of(self._deployment.kafka, topic, partition):
                yield from block


class TableCampaign(Campaign):
    stream_kind, audit_kind = Changes, TableAudit

    def _set_up(self) -> None:
        self._deployment.configure(output__moves_topic=f"{self._deployment.topic}.moves")
        super()._set_up(cleanup_policy="compact", segment_ms=5000, min_cleanable_dirty_ratio=0.01)
        self._load.surge(_KEYS, return_after=0)

    def _in_surge(self, victim):
        """A model with more clusters cuts those of the stream at random. Once unpinned, the trainer replaces it."""
        self._pin(False)
        super()._in_surge(victim)
        rows = self._stream.rows(np.array(self._rng.sample(range(_KEYS), 200)))
        model = asyncio.run(self._deployment.call(import_model, fit(rows, k=2 * CLUSTERS)))
        watched = [victim] if victim in self._running() else self._running()

        def is_relabelling(worker) -> bool:
            return worker.metric("model_version") >= model.version and worker.metric("relabel_remaining_keys") > 0

        deadline = time.monotonic() + 10
        while not (is_amid := any(map(is_relabelling, set(watched) & self._joined().keys()))):
            if time.monotonic() > deadline:
                break
        self._figures["faults amid a relabelling"] += is_amid
        return victim

    def _pin(self, is_pinned: bool) -> int:
        return asyncio.run(self._deployment.call(amend, lambda model, now: with_pin(model, is_pinned, now))).version

    def _wind_down(self) -> None:
        version, busy_at = self._pin(True), time.monotonic()

        def is_at_rest() -> bool:
            nonlocal busy_at
            for worker in self._running():
                is_behind = worker.metric("model_version") < version or worker.metric("lag_events")
                if is_behind or worker.metric("relabelling") or not worker.metric("table_keys"):
                    busy_at = time.monotonic()
            return time.monotonic() - busy_at > _REST_S

        self._deployment.until(is_at_rest, RECOVERY_S)
        super()._wind_down()
