"""Keeps a process that runs for months from holding on to memory that it has freed."""

import ctypes
import platform

from stream_cluster.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Of glibc's malloc.h.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_large_blocks() -> None:
    """Once glibc has seen a large block freed, it serves such blocks from its heap, where they leave holes for good."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 4 * MIB)


def return_holes() -> None:
    """Give back the free pages in the middle of the heap."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
