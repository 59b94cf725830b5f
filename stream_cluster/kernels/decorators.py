"""How the kernels of this package are compiled.

None of them allocates, so they do without Numba's reference counts, which would cost two atomic operations for each
array handed to a helper.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from stream_cluster.kernels.jit import kernel

Function = TypeVar("Function", bound=Callable[..., Any])


def entry(function: Function) -> Function:
    """A kernel that Python calls."""
    return kernel(_nrt=False, no_cfunc_wrapper=True)(function)


def helper(function: Function) -> Function:
    """A function that only kernels may call. It is cached as part of them."""
    return kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, cache=False)(function)


def inlined(function: Function) -> Function:
    """A helper on the hot path."""
    return kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, cache=False, forceinline=True)(function)
