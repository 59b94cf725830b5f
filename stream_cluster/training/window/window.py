"""What the policy asks of a window, and the sample that a window hands to a refit."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.config import Span


@dataclass(frozen=True, slots=True)
class Sample:
    """Rows of a window, oldest first, that can be sent to another process."""

    rows: Floats
    numbers: Integers
    weights: Floats  # The events that each row stands for.
    event_ids: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.weights)

    def index_of(self, number: int, fewest: int = 0) -> int:
        """Where the rows from this number on begin, or the newest `fewest` if those are more."""
        return max(min(int(np.searchsorted(self.numbers, number)), len(self) - fewest), 0)


class Window(Protocol):
    """Rows are numbered as they arrive."""

    arrived: int  # The next number.

    def __len__(self) -> int: ...

    def bound(self, span: Span, *, fewest: int, most: int) -> None: ...

    def add(self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[np.object_]) -> None: ...

    def held_since(self, number: int) -> int: ...

    def rows(self, first: int, end: int) -> Floats:
        """Those that are held, of these numbers."""

    def sample(self, *, since: int = 0, most: int | None = None) -> Sample: ...
