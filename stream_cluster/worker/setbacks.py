"""Tells an error that starting over will fix from one that keeps coming back."""

from collections import Counter

from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.errors import BatchRejected
from stream_cluster.kafka.records.batch_reader import CorruptBatch

_MAX_REPEATS = 5  # A batch that is refused or corrupt this often in a row will stay so.
# Having written is no sign of recovery: that may have been other partitions, or a transaction that was then aborted.
_RECOVERED_AFTER_S = 30


class Setbacks:
    def __init__(self) -> None:
        self._repeats: Counter[str] = Counter()

    def note(self, error: StreamClusterError, attempt_s: float) -> None:
        """Take the error that ended an attempt of so many seconds, and raise if another would be of no use."""
        if attempt_s > _RECOVERED_AFTER_S:
            self._repeats.clear()
        if isinstance(error, BatchRejected | CorruptBatch):
            self._repeats[str(error)] += 1
        if self._repeats[str(error)] >= _MAX_REPEATS:
            raise StreamClusterError(str(error)) from None
