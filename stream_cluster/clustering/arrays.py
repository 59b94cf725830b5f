"""Names for the arrays that clustering passes around. All are C-contiguous."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

Metric = Literal["euclidean", "cosine", "manhattan"]
