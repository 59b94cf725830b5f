"""Keeps a process that runs for months from holding on to memory that it has freed."""

import ctypes
import platform

from stream_cluster.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Of glibc's malloc.h.


def return_large_blocks() -> None:
    """Once glibc has seen a large block freed, it serves such blocks from its heap, where they leave holes for good."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 4 * MIB)
