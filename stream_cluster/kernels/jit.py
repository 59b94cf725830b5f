"""The one way in which this package compiles a function."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Settings and errors never reach a kernel but as arguments, so a change to them compiles nothing again.
_OWN_IMPORT = re.compile(rb"^from (stream_cluster\.(?!config|errors)[\w.]+) import", re.MULTILINE)


@cache
def _source_of(module: str) -> bytes:
    return Path(sys.modules[module].__file__ or "").read_bytes()


@cache
def _fingerprint(module: str) -> bytes:
    """Of the module's source, and of all in this package that it imports from, however indirectly."""
    modules = [module]
    for each in modules:
        imported = dict.fromkeys(name.decode() for name in _OWN_IMPORT.findall(_source_of(each)))
        modules += [name for name in imported if name not in modules]
    return hashlib.sha256(b"".join(map(_source_of, modules))).digest()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba watches only the kernel's own file, so after an upgrade it would run the old code of what that calls.
        return super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy: 0.3 s and 50 MB that a cached kernel does not need.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, cache: bool = True, **options: Any) -> Callable[[Function], Function]: ...
def kernel(
    function: Function | None = None, /, *, cache: bool = True, **options: Any
) -> Function | Callable[[Function], Function]:
    """Compile with Numba: cached on disk, free of the GIL, and dividing by zero as NumPy does."""

    def decorate(function: Function) -> Function:
        dispatcher = njit(**{"nogil": True, "error_model": "numpy", **options})(function)
        if cache:
            dispatcher._cache = _KernelCache(function)
        return cast("Function", dispatcher)

    return decorate if function is None else decorate(function)
