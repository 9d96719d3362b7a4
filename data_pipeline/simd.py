"""Compiled arithmetic that the parser and the tree engine share: a matrix product and activations.

Both multiply small matrices from inside compiled loops, where a BLAS call costs more than the work.
Every row is summed in the same order whatever stands beside it, so results never depend on a batch.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
_DIGEST = crc32(Path(__file__).read_bytes())


def compiled(function: Callable[..., Any], signature: Any = None, **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # numba watches only a function's own file, but code from this one is built into it too.
    function.__qualname__ += f"_{_DIGEST:x}"
    return numba.njit(signature, cache=True, nogil=True, **{**_OPTIONS, **options})(function)


#: The same for a function that allocates nothing, so that its slices need no reference counts.
compiled_kernel = partial(compiled, _nrt=False)
#: Marks a helper of compiled code. It allocates nothing either.
kernel: Callable[[Callable[..., Any]], Any] = register_jitable(_nrt=False, **_OPTIONS)

LANES = 16 if "+avx512f" in binding.get_host_cpu_features().flatten() else 8
TILE_ROWS = 4
# Tiles are as wide as AVX2's 16 vector registers allow. Integer products need a spare one.
_WIDE, PANEL = 3 * LANES, 2 * LANES


def _add_products(builder: ir.IRBuilder, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _add_pair_products(builder: ir.IRBuilder, total: Any, left: Any, right: Any) -> Any:
    """Each int32 holds two int16. LLVM knows this pattern as one instruction, twice as wide as a float's."""
    count = 2 * total.type.count
    short, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(ir.IntType(32), count)
    terms = builder.mul(*(builder.sext(builder.bitcast(side, short), wide) for side in (left, right)))
    even, odd = (builder.shuffle_vector(terms, terms, total.type(list(range(i, count, 2)))) for i in range(2))
    return builder.add(total, builder.add(even, odd))


def _tile(vectors: int, lanes: int, pairs: bool = False) -> Any:
    """Generate code for one tile of a product: TILE_ROWS rows by `vectors` registers of `lanes` numbers.

    A tile that would pass the last row or column is pulled back inside the matrix, so it repeats
    some work but never touches memory beyond it.
    """
    number, add = (ir.IntType(32), _add_pair_products) if pairs else (ir.FloatType(), _add_products)
    register = ir.VectorType(number, lanes)
    index = ir.IntType(64)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        out, a, b = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        top, left, accumulate = arguments[3:]
        height, width = cgutils.unpack_tuple(builder, out.shape)

        def pointer(array: Any, row: Any, column: Any, kind: ir.Type) -> Any:
            row_bytes, column_bytes = cgutils.unpack_tuple(builder, array.strides)
            offset = builder.add(builder.mul(row, row_bytes), builder.mul(column, column_bytes))
            start = builder.bitcast(array.data, cgutils.voidptr_t)
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        def clamped(start: Any, step: int, count: int, end: Any) -> list[Any]:
            last = builder.sub(end, index(step))
            places = [builder.add(start, index(step * i)) for i in range(count)]
            return [builder.select(builder.icmp_signed("<", place, last), place, last) for place in places]

        def spread(value: Any) -> Any:
            first = builder.insert_element(register(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))

        rows, columns = clamped(top, 1, TILE_ROWS, height), clamped(left, lanes, vectors, width)
        sums = [[cgutils.alloca_once_value(builder, register(None)) for _ in columns] for _ in rows]
        cells = [
            (pointer(out, row, column, register), total)
            for row, totals in zip(rows, sums, strict=True)
            for column, total in zip(columns, totals, strict=True)
        ]
        with builder.if_then(accumulate):
            for cell, total in cells:
                builder.store(builder.load(cell, align=4), total)
        with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as inner:
            weights = [builder.load(pointer(b, inner.index, column, register), align=4) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                value = spread(builder.load(pointer(a, row, inner.index, number)))
                for weight, total in zip(weights, totals, strict=True):
                    builder.store(add(builder, builder.load(total), value, weight), total)
        for cell, total in cells:
            builder.store(builder.load(total), cell, align=4)

    @intrinsic
    def tile(_: Any, out: Any, a: Any, b: Any, top: Any, left: Any, accumulate: Any) -> Any:
        return numba.void(out, a, b, numba.int64, numba.int64, numba.boolean), generate

    return tile


_wide_tile, _narrow_tile, _scalar_tile = _tile(3, LANES), _tile(2, LANES), _tile(1, 1)
_pair_tile = _tile(2, LANES, pairs=True)
_Matrix = numba.types.Array(numba.float32, 2, "A")


def _product(out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool) -> None:
    height, width = out.shape
    left = 0
    while left < width:
        vectors = -((left - width) // LANES)
        # Four vectors go as two and two: a pulled-back last one must share a tile with the one it overlaps.
        step = 1 if width < LANES else 2 * LANES if vectors in (1, 2, 4) else _WIDE
        for top in range(0, height, TILE_ROWS):
            if step == _WIDE:
                _wide_tile(out, a, b, top, left, accumulate)
            elif step > 1:
                _narrow_tile(out, a, b, top, left, accumulate)
            else:
                _scalar_tile(out, a, b, top, left, accumulate)
        left += step


#: `out = a @ b`, or `out += a @ b`, in float32. The rows of `out` and `b` must be contiguous.
product = compiled_kernel(_product, numba.void(_Matrix, _Matrix, _Matrix, numba.boolean))


@kernel
def pair_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """`out = a @ b` in integers, PANEL columns wide. Each int32 of `a` and `b` holds two steps of the sum."""
    for top in range(0, len(out), TILE_ROWS):
        _pair_tile(out, a, b, top, 0, False)


@kernel
def blend(target: np.ndarray, source: np.ndarray, scale: np.float32, accumulate: bool) -> None:
    """`target = scale * source`, or `+=`, over the shorter of the two."""
    if accumulate:
        for i in range(min(len(target), len(source))):
            target[i] += scale * source[i]
    else:
        for i in range(min(len(target), len(source))):
            target[i] = scale * source[i]


@kernel
def transpose(out: np.ndarray, matrix: np.ndarray) -> None:
    """`out = matrix.T`, a strip of rows at a time, so that the reads stay in cache."""
    for top in range(0, len(matrix), 64):
        strip = matrix[top : top + 64]
        for column in range(len(out)):
            target = out[column, top:]
            for row in range(len(strip)):
                target[row] = strip[row, column]


@kernel
def tanh(x: np.float32) -> np.float32:
    """A minimax ratio of polynomials, good to 4e-7, which LLVM can vectorise where libm's it cannot."""
    f = np.float32
    x = f(8.7) if x > f(8.7) else x
    x = f(-8.7) if x < f(-8.7) else x
    s = x * x
    odd = ((f(1.38793963e-8) * s + f(2.09800167e-5)) * s + f(3.51787825e-3)) * s + f(0.133997317)
    even = ((f(7.98886874e-7) * s + f(3.32224969e-4)) * s + f(2.59615784e-2)) * s + f(0.467330532)
    return x * (odd * s + f(1)) / (even * s + f(1))


@kernel
def sigmoid(x: np.float32) -> np.float32:
    half = np.float32(0.5)
    return half * tanh(half * x) + half
