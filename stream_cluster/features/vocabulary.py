"""What rows don't say of themselves: the names behind their category codes, and which numbers were dates."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KEPT_NAMES = 512  # For each field, and at times twice as many.
_LONGEST_NAME = 100
_KEPT_GROUPS = 1 << 17


class Vocabulary:
    """Whoever makes rows for a fit notes their names here.

    Memory is bounded by Misra and Gries's summary, which keeps every value that has one row in 512. What it holds is
    replaced and never changed, so another thread may read or pickle it.
    """

    def __init__(self) -> None:
        self.dates: frozenset[str] = frozenset()
        self.groups: dict[int, str] = {}  # The newest values of `input.group`. They are not pickled.
        self._counted: dict[str, dict[int, tuple[str, int]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"groups": {}}

    def note_groups(self, codes: NDArray[np.float64], text_at: Callable[[int], str]) -> None:
        """As `note`, for a field in which every value matters."""
        rows = np.flatnonzero(~np.isnan(codes))
        distinct, firsts = np.unique(codes[rows].astype(np.int64), return_index=True)
        for code in list(islice(self.groups, max(len(self.groups) - _KEPT_GROUPS, 0))):
            del self.groups[code]
        for code, row in zip(distinct.tolist(), rows[firsts].tolist(), strict=True):
            if code not in self.groups:
                self.groups[code] = text_at(row)[:_LONGEST_NAME].encode(errors="replace").decode()

    def note(self, field: str, codes: NDArray[np.float64], text_at: Callable[[int], str]) -> None:
        """Count a column of codes, in which NaN is none. `text_at` gives a row's text, and is asked for new codes."""
        rows = np.flatnonzero(~np.isnan(codes))
        distinct, firsts, counts = np.unique(codes[rows].astype(np.int64), return_index=True, return_counts=True)
        known = self._counted.get(field, {})
        totals = {code: count for code, (_, count) in known.items()}
        for code, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            totals[code] = totals.get(code, 0) + count
        floor = sorted(totals.values())[-_KEPT_NAMES - 1] if len(totals) > 2 * _KEPT_NAMES else 0

        def name(code: int) -> str:
            if code in known:
                return known[code][0]
            return text_at(rows[firsts[distinct.searchsorted(code)]].item())[:_LONGEST_NAME]

        kept = {code: (name(code), count - floor) for code, count in totals.items() if count > floor}
        self._counted = self._counted | {field: kept}

    def name_of(self, field: str, code: int) -> str | None:
        return self._counted.get(field, {}).get(code, (None,))[0]
