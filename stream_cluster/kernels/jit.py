"""The one way in which this package compiles a function."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from llvmlite.binding import add_symbol, parse_bitcode
from numba import config, njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator, UserProvidedCacheLocator
from numba.core.runtime._nrt_python import c_helpers

log = logging.getLogger(__name__)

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


class _ReadOnlyLocator:
    """Where no folder can be written Numba gives up, though the first may already hold the kernels."""

    @staticmethod
    def from_function(function: Any, file: str) -> Any:
        return (UserProvidedCacheLocator if config.CACHE_DIR else InTreeCacheLocator)(function, file)


class _CacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        """Only the compiler needs a kernel's parsed code, to inline it. That is many times as large as its bitcode."""
        result, (_, _, (_, bitcode)) = super().rebuild(target_context, payload), payload[0]
        result.library._shared_module = None
        result.library._get_module_for_linking = cache(partial(parse_bitcode, bitcode))
        return result


@cache
def _link_runtime() -> None:
    """Name the part of Numba's runtime that is in C. A cached kernel has its own copy of the rest."""
    for name, address in c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


def has_saved_kernels() -> bool:
    """Whether this process found a kernel missing from the cache, and could put it there."""
    return _KernelCache.has_saved


@cache
def _warn_once(cause: str) -> None:
    log.warning("can't keep compiled code (%s), so each start is slow: set NUMBA_CACHE_DIR to a writable folder", cause)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Only saves time: a kernel that can't be loaded is compiled, and one that can't be saved still runs."""

    _impl_class = _CacheImpl
    has_saved = False

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba watches only the kernel's own file, so after an upgrade it would run the old code of what that calls.
        return super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, and compile its runtime: 0.3 s and 70 MB.
        _link_runtime()
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file raises whatever it runs into.
            self._drop_index()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            self._save_overload(sig, data)
            _KernelCache.has_saved = True
        except Exception as error:
            self._drop_index()  # It is written first, and could now point at an older kernel's file.
            _warn_once(getattr(error, "strerror", None) or type(error).__name__)

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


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
