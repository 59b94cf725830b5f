"""How the kernels of this package are compiled.

None of them allocates, so they do without Numba's reference counts, which would cost two atomic operations for each
array handed to a helper.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types

from stream_cluster.kernels.jit import kernel

Function = TypeVar("Function", bound=Callable[..., Any])


def entry(function: Function) -> Function:
    """A kernel that Python calls."""
    return kernel(_nrt=False, no_cfunc_wrapper=True)(function)


def helper(function: Function) -> Function:
    """A function that only kernels may call. It is cached as part of them."""
    return _called_by_kernels(function)


def inlined(function: Function) -> Function:
    """A helper on the hot path."""
    return _called_by_kernels(function, forceinline=True)


def _called_by_kernels(function: Function, **options: bool) -> Function:
    # Left unset, `fastmath` would be that of whichever caller is compiled first.
    options |= {"_nrt": False, "fastmath": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    made: Any = kernel(cache=False, **options)(function)
    template_for = made.get_call_template
    # A constant is a type of its own to Numba, which would compile the function again for each that it is called with.
    made.get_call_template = lambda kinds, named: template_for(tuple(map(types.unliteral, kinds)), named)
    return cast("Function", made)
