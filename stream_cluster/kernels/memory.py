"""Reads and writes of whole words in uint8 arrays, for kernels: one instruction each, at any alignment.

Like indexing in a kernel, they check no bounds unless NUMBA_BOUNDSCHECK is set, and the caller checks the sizes.
Unlike indexing, a negative position does not count from the end, which also makes `load_u8` the quicker way to read
a byte. Integers come and go as int64.
"""

import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

_INT64 = ir.IntType(64)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, position: Any, size: Any) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK:
        past_end = builder.icmp_unsigned(">", position, fields.nitems)
        too_long = builder.icmp_unsigned(">", size, builder.sub(fields.nitems, position))
        with cgutils.if_unlikely(builder, builder.or_(past_end, too_long)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
    return builder.gep(fields.data, [position])


def _word_at(context: Any, builder: Any, signature: Any, arguments: Any, size: int) -> Any:
    address = address_of(context, builder, signature.args[0], arguments[0], arguments[1], _INT64(size))
    return builder.bitcast(address, ir.IntType(8 * size).as_pointer())


def _loader(size: int, order: str, result: Any = types.int64) -> Any:
    def typer(_: Any, data: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = builder.load(_word_at(context, builder, signature, arguments, size), align=1)
            word = word if order == sys.byteorder else builder.bswap(word)
            if result == types.int64:
                return builder.zext(word, _INT64)
            return builder.bitcast(word, context.get_value_type(result))

        return result(data, types.int64), generate

    return intrinsic(typer)


def _storer(size: int, order: str, source: Any = types.int64) -> Any:
    def typer(_: Any, data: Any, position: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            narrow = builder.trunc if source == types.int64 else builder.bitcast
            word = narrow(arguments[2], ir.IntType(8 * size))
            word = word if order == sys.byteorder else builder.bswap(word)
            builder.store(word, _word_at(context, builder, signature, arguments, size), align=1)

        return types.void(data, types.int64, source), generate

    return intrinsic(typer)


def _copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into = address_of(context, builder, signature.args[0], arguments[0], arguments[1], arguments[4])
        out_of = address_of(context, builder, signature.args[2], arguments[2], arguments[3], arguments[4])
        cgutils.raw_memcpy(builder, into, out_of, arguments[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


def _prefetch(_: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(data)(context, builder, arguments[0]).data, [arguments[1]])
        address = builder.bitcast(address, cgutils.voidptr_t)
        options = [ir.IntType(32)(option) for option in (0, 3, 1)]  # For reading, into every level, as data.
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *options)])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *options])

    return types.void(data, types.int64), generate


_Load = Callable[[Bytes, int], int]
_LoadFloat = Callable[[Bytes, int], float]
_Store = Callable[[Bytes, int, int], None]
_StoreFloat = Callable[[Bytes, int, float], None]

load_u8: _Load = _loader(1, sys.byteorder)
load_u16_be: _Load = _loader(2, "big")
load_u32_be: _Load = _loader(4, "big")
load_i64_be: _Load = _loader(8, "big")
load_u16_le: _Load = _loader(2, "little")
load_i64_le: _Load = _loader(8, "little")
load_f32_be: _LoadFloat = _loader(4, "big", types.float32)
load_f64_be: _LoadFloat = _loader(8, "big", types.float64)
load_f32_le: _LoadFloat = _loader(4, "little", types.float32)
load_f64_le: _LoadFloat = _loader(8, "little", types.float64)

store_u8: _Store = _storer(1, sys.byteorder)
store_u16_be: _Store = _storer(2, "big")
store_u32_be: _Store = _storer(4, "big")
store_i64_be: _Store = _storer(8, "big")
store_i64_le: _Store = _storer(8, "little")
store_f64_be: _StoreFloat = _storer(8, "big", types.float64)
store_f64_le: _StoreFloat = _storer(8, "little", types.float64)

# copy_bytes(target, to, source, start, size): the two ranges must not overlap.
copy_bytes = cast("Callable[[Bytes, int, Bytes, int, int], None]", intrinsic(_copy_bytes))
# prefetch(data, position): only a hint, so the position, which counts elements, may be anywhere.
prefetch = cast("Callable[[NDArray[Any], int], None]", intrinsic(_prefetch))
