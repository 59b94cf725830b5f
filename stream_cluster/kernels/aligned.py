"""Arrays that start on a cache line. Elsewhere, each load of a 64-byte vector would straddle two."""

from typing import Any, TypeVar

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Number = TypeVar("Number", np.float32, np.float64)

_CACHE_LINE = 64


def aligned_empty(count: int, dtype: type[Number]) -> NDArray[Number]:
    room = np.empty(count + _CACHE_LINE // 4, dtype)
    skip = np.int64(-np.int64(room.ctypes.data) % _CACHE_LINE) // room.itemsize
    return room[skip : skip + count]


register_jitable(aligned_empty)  # So that kernels may call it too.


def aligned_copy(array: NDArray[Any]) -> NDArray[np.float64]:
    copy = aligned_empty(array.size, np.float64).reshape(array.shape)
    copy[...] = array
    return copy
