"""Memory that is reused, since faulting in fresh pages costs more than filling them."""

import numpy as np

from stream_cluster.kernels.memory import Bytes


class Buffer:
    def __init__(self) -> None:
        self.array: Bytes = np.empty(1 << 14, np.uint8)

    def grow(self, size: int, keep: int = 0) -> None:
        """Make room for `size` bytes, of which the first `keep` stay as they are."""
        if size > len(self.array):
            kept, self.array = self.array[:keep], np.empty(2 * size, np.uint8)
            self.array[:keep] = kept
