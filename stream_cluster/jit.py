"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Function | None = None, /, **options: Any) -> Function | Callable[[Function], Function]:
    """Compile with Numba: cached on disk, free of the GIL, and dividing by zero as NumPy does."""
    decorate = njit(**{"nogil": True, "cache": True, "error_model": "numpy", **options})
    return cast("Function", decorate if function is None else decorate(function))
