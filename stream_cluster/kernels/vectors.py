"""Builds LLVM vector code for kernels. But for the products of bytes it is portable: LLVM fits it to the CPU."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.extending import intrinsic

CHUNK = 8  # A row is walked this many features at a time.

INT32, INT64, SINGLE, DOUBLE = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
_NO_UNROLL = "llvm.loop.unroll.disable"
_SUFFIXES = {"float": "f32", "double": "f64"}


def cpu_has(feature: str) -> bool:
    """Whether the CPU that kernels are compiled for has this feature, by LLVM's name for it."""
    return f"+{feature}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


class Array:
    """A C-contiguous array that was passed to an intrinsic."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        fields = context.make_array(kind)(context, builder, value)
        self._builder = builder
        self._data = fields.data
        self.shape = cgutils.unpack_tuple(builder, fields.shape)
        self.element = context.get_value_type(kind.dtype)

    def at(self, *indices: Any) -> Any:
        """The address of an element. Indices that are left off are zero."""
        offset = INT64(0)
        for axis, size in enumerate(self.shape):
            index = indices[axis] if axis < len(indices) else 0
            offset = self._builder.add(self._builder.mul(offset, size), _value(index))
        return self._builder.gep(self._data, [offset], inbounds=True)


def _value(index: Any) -> Any:
    return INT64(index) if isinstance(index, int) else index


class Vectors(ir.IRBuilder):  # type: ignore[misc]
    """LLVM's builder, with the vector operations that it lacks."""

    def plus(self, index: Any, step: Any) -> Any:
        return self.add(_value(index), _value(step))

    def within(self, index: Any, size: Any) -> Any:
        """The index, or the last one where it is past the end."""
        return self.select(self.icmp_signed("<", index, size), index, self.plus(size, -1))

    def splat(self, scalar: Any, lanes: int) -> Any:
        if isinstance(scalar, float):
            scalar = DOUBLE(scalar)
        single = self.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
        return self.pick(single, single, [0] * lanes)

    def pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        """The given lanes of two vectors laid end to end."""
        return self.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))([INT32(lane) for lane in lanes]))

    def read(self, address: Any, lanes: int = CHUNK, mask: Any = None, *, element: Any = DOUBLE) -> Any:
        """Load a vector. Lanes that `mask` turns off are zero, and their memory is not touched."""
        kind = ir.VectorType(element, lanes)
        pointer = self.bitcast(address, kind.as_pointer())
        if mask is None:
            return self.load(pointer, align=1)
        return self._llvm(f"masked.load.{_name(kind)}.p0", kind, pointer, INT32(4), mask, kind(None))

    def write(self, vector: Any, address: Any, mask: Any = None) -> None:
        pointer = self.bitcast(address, vector.type.as_pointer())
        if mask is None:
            self.store(vector, pointer, align=1)
        else:
            self._llvm(f"masked.store.{_name(vector.type)}.p0", ir.VoidType(), vector, pointer, INT32(4), mask)

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        return self._llvm(f"fmuladd.{_name(left.type)}", left.type, left, right, addend)

    def fused(self, left: Any, right: Any, addend: Any) -> Any:
        """As `multiply_add`, but rounded just once on every CPU."""
        return self._llvm(f"fma.{_name(left.type)}", left.type, left, right, addend)

    def absolute(self, vector: Any) -> Any:
        return self._llvm(f"fabs.{_name(vector.type)}", vector.type, vector)

    def small_floats(self, integers: Any) -> Any:
        """Of int64 from 0 to below 2**52. In the low bits of that float they need no conversion, which AVX2 lacks."""
        big = self.splat(2.0**52, integers.type.count)
        return self.fsub(self.bitcast(self.or_(integers, self.bitcast(big, integers.type)), big.type), big)

    def add_byte_products(self, totals: Any, unsigned: Sequence[Any], signed: Sequence[Any]) -> Any:
        """Add to each integer the products of the four bytes in its lane, for each pair of vectors.

        16 lanes need `avx512vnni`. 8 need `avx2`, which adds in 16 bits at first: the products of a lane's first two
        bytes must fit those, summed over all the pairs, and so must those of its last two.
        """
        if totals.type.count == 16:
            for pair in zip(unsigned, signed, strict=True):
                totals = self._llvm("x86.avx512.vpdpbusd.512", totals.type, totals, *pair)
            return totals
        octets, halves = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
        products = (
            self._llvm("x86.avx2.pmadd.ub.sw", halves, *(self.bitcast(side, octets) for side in pair))
            for pair in zip(unsigned, signed, strict=True)
        )
        return self.add(
            totals, self._llvm("x86.avx2.pmadd.wd", totals.type, reduce(self.add, products), halves([1] * 16))
        )

    def lesser(self, left: Any, right: Any) -> Any:
        """The lower of each pair, or `right` where either is NaN."""
        return self.select(self.fcmp_ordered("<", left, right), left, right)

    def greater(self, left: Any, right: Any) -> Any:
        """The higher of each pair, or `right` where either is NaN."""
        return self.select(self.fcmp_ordered(">", left, right), left, right)

    def bits(self, flags: Any) -> Any:
        """An integer with a bit for each lane."""
        return self.zext(self.bitcast(flags, ir.IntType(flags.type.count)), INT64)

    def any(self, flags: Any) -> Any:
        return self.icmp_unsigned("!=", self.bits(flags), INT64(0))

    def total(self, vector: Any) -> Any:
        """The sum of the lanes."""
        return self.across(vector, self.fadd)

    def across(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the lanes into one, in an order that is the same on every call."""
        while (half := vector.type.count // 2) >= 1:
            low, high = (self.pick(vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(low, high)
        return self.extract_element(vector, INT32(0))

    def transposed(self, vectors: Sequence[Any]) -> list[Any]:
        """Turn a square of vectors about its diagonal."""
        size = len(vectors)
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.pick(left, right, range(2 * left.type.count)) for left, right in pairs]
        turned = self.pick(vectors[0], vectors[0], [row * size + lane for lane in range(size) for row in range(size)])
        return [self.pick(turned, turned, range(start, start + size)) for start in range(0, size * size, size)]

    def several(self, *scalars: Any) -> Any:
        """A result that is a `UniTuple`."""
        return cgutils.pack_array(self, scalars)

    def variable(self, initial: Any) -> Any:
        """A slot that a loop may update. LLVM keeps it in a register."""
        return cgutils.alloca_once_value(self, initial)

    @contextmanager
    def loop(self, stop: Any, step: int = 1) -> Iterator[Any]:
        """It is compiled as written: a body of vectors gains little by unrolling, and takes long to compile."""
        with cgutils.for_range_slice(self, INT64(0), _value(stop), INT64(step)) as (index, _):
            yield index
            last = self.block
        hints = self.module.add_metadata([self.module.get_unique_name("loop"), self.module.add_metadata([_NO_UNROLL])])
        hints.operands = (hints, *hints.operands[1:])  # LLVM knows a loop's hints by their reference to themselves.
        last.terminator.set_metadata("llvm.loop", hints)

    def either(self, flag: Any, body: Callable[[bool], object]) -> None:
        """Emit `body` once for each value of a flag, so that its loops need not test it."""
        with self.if_else(flag) as branches:
            for branch, known in zip(branches, (True, False), strict=True):
                with branch:
                    body(known)

    def along_row(self, length: Any, body: Callable[[Any, Any], None], chunk: int = CHUNK) -> None:
        """Emit `body(start, mask)` for each chunk of a row. Only a last, short chunk has a mask."""
        whole = self.and_(length, INT64(-chunk))
        with self.loop(whole, chunk) as start:
            body(start, None)
        mask = self.first_lanes(self.sub(length, whole), chunk)
        with self.if_then(self.icmp_signed("!=", length, whole)):
            body(whole, mask)

    def first_lanes(self, count: Any, lanes: int) -> Any:
        """A mask that is on for so many."""
        numbers = ir.VectorType(INT32, lanes)([INT32(lane) for lane in range(lanes)])
        return self.icmp_signed("<", numbers, self.splat(self.trunc(count, INT32), lanes))

    def _llvm(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}"), arguments)


def _name(kind: Any) -> str:
    return f"v{kind.count}{_SUFFIXES[str(kind.element)]}"


def vector_code(result: Any = types.void) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(code: Vectors, *arguments)` callable from kernels, where its code is placed inline."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, call: Any, values: Any) -> Any:
            code = Vectors(builder.block)
            arguments = [
                Array(context, code, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(call.args, values, strict=True)
            ]
            value = emit(code, *arguments)
            builder.position_at_end(code.block)
            return context.get_dummy_value() if value is None else value

        def typer(_: Any, *kinds: Any) -> Any:
            widened = (types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind) for kind in kinds)
            return signature(result, *widened), generate

        typer.__name__ = emit.__name__
        typer.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        function: Callable[..., Any] = intrinsic(typer)
        return function

    return decorate
