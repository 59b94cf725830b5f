"""What the workers write to a table's labels while a retry of dead letters writes there too."""

import numpy as np

from stream_cluster.clustering.arrays import Flags
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import Records
from stream_cluster.kernels.key_index import Hashes, KeyIndex, hash_keys
from stream_cluster.kernels.memory import Integers
from stream_cluster.worker.table.changelog import Changelog


class Overtaken(Exception):
    """A worker has labelled the same keys, so the open transaction must be aborted."""


class Rivals:
    """The keys that have been written since the changelog was restored.

    A worker and a retry each write, then look for the other's records, and only then commit. So at least one sees the
    other and gives way, and no move is committed twice.
    """

    def __init__(self, changelog: Changelog) -> None:
        self._changelog, self._written, self._reader = changelog, KeyIndex(records=np.int64(0)), BatchReader()

    async def have_written(self, records: Records) -> Flags:
        return await self._counts(hash_keys(*records.keys)) > 0

    async def require_none(self, records: Records) -> None:
        """Raise unless the one record that was just written for each of these keys is the only one."""
        if (await self._counts(hash_keys(*records.keys)) > 1).any():
            raise Overtaken

    async def _counts(self, keys: Hashes) -> Integers:
        async for fetched in self._changelog.later_writes():
            for records in self._reader.blocks(fetched):
                numbers = self._written.add(hash_keys(*records.keys))
                np.add.at(self._written["records"], numbers, 1)
        numbers = self._written.add(keys)
        return np.asarray(self._written["records"][numbers])
