"""Memory that is reused, since faulting in fresh pages costs more than filling them."""

from collections.abc import Callable

import numpy as np

from stream_cluster.kernels.memory import Bytes, Integers


class Buffer:
    def __init__(self) -> None:
        self.array: Bytes = np.empty(1 << 14, np.uint8)

    def grow(self, size: int, keep: int = 0) -> None:
        """Make room for `size` bytes, of which the first `keep` stay as they are."""
        if size > len(self.array):
            kept, self.array = self.array[:keep], np.empty(size + size // 4, np.uint8)
            self.array[:keep] = kept

    def fill(self, kernel: Callable[..., int], arguments: tuple[object, ...], spans: Integers) -> Bytes:
        """What `kernel(*arguments, array, spans)` writes. It returns the size, or a larger one if it needs room."""
        while (size := kernel(*arguments, self.array, spans)) > len(self.array):
            self.grow(size)
        return self.array[:size]
