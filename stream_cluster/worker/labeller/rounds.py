"""How much a labeller fetches at a time. No I/O."""

from stream_cluster.limits import MIB
from stream_cluster.worker.arrivals import SPAN_S, Arrivals

_ROUND_S = 0.25
_MOST_BYTES = 12 * MIB  # It takes twice this in memory: one fetch is labelled while the next arrives.
_ENOUGH_RECORDS, _MOST_BYTES_OF_FEW = 1 << 14, 24 * MIB  # Large records need more bytes to be worth a round.


class Rounds:
    """The waits and the Python around a round would be much of a quick labeller's time, so it gets larger ones."""

    def __init__(self) -> None:
        self._reading, self._bytes = Arrivals(), 0

    def next_bytes(self, size: int, records: int, now: float) -> int:
        """After a round of this size. It goes by the pace of some seconds, as a buffer that a burst has grown stays."""
        self._bytes += size
        self._reading.note(self._bytes, now)
        most = min(max(_ENOUGH_RECORDS * size // max(records, 1), _MOST_BYTES), _MOST_BYTES_OF_FEW)
        return min(int(_ROUND_S * self._reading.recent / SPAN_S), most)
