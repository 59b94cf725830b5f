"""How many of a table's keys each model moved, and which partitions are relabelled. No I/O."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import msgspec

_MOST_PAIRS = 1000
_KEPT_VERSIONS = 1100


class Relabelled(msgspec.Struct, tag="relabelled"):
    """A worker has moved so many more keys for a model."""

    version: int
    keys: int
    pairs: list[tuple[int, int, int]]
    """From, to and how many, for the commonest moves."""
    positions: dict[int, int]
    """The input partitions that it has finished, each with an offset in the labels topic before which all is right."""

    @classmethod
    def of(cls, version: int, moved: Counter[tuple[int, int]], positions: dict[int, int]) -> Self:
        return cls(version, moved.total(), [(*pair, keys) for pair, keys in moved.most_common(_MOST_PAIRS)], positions)


class MoveTally:
    def __init__(self) -> None:
        self._totals: dict[int, Relabelled] = {}

    def take(self, notice: Relabelled) -> None:
        known = self._totals.get(notice.version, Relabelled(notice.version, 0, [], {}))
        moved = Counter[tuple[int, int]]()
        for before, after, keys in known.pairs + notice.pairs:
            moved[before, after] += keys
        total = self._totals[notice.version] = Relabelled.of(notice.version, moved, known.positions | notice.positions)
        total.keys = known.keys + notice.keys
        if len(self._totals) > _KEPT_VERSIONS:
            del self._totals[min(self._totals)]

    def relabelled(self, partitions: Iterable[int], version: int) -> dict[int, int]:
        """Those of the partitions that are finished for this version, each with its position in the labels topic."""
        positions = self._totals[version].positions if version in self._totals else {}
        return {partition: positions[partition] for partition in partitions if partition in positions}

    def summary(self, version: int, most: int = _MOST_PAIRS) -> dict[str, Any] | None:
        """Ready for JSON. None if no table was relabelled for this version."""
        if not (total := self._totals.get(version)):
            return None
        between = [{"from": before, "to": after, "keys": keys} for before, after, keys in total.pairs[:most]]
        return {"keys": total.keys, "between": between}
