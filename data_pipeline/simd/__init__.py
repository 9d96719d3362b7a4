"""Compiled arithmetic that the parser and the tree engine share: a matrix product and activations.

Both multiply small matrices from inside compiled loops, where a BLAS call costs more than the work.
Every row is summed in the same order whatever stands beside it, so results never depend on a batch.
"""

from functools import partial
from typing import Any

import numpy as np
from numba.extending import intrinsic

from data_pipeline.simd.compiling import compiled, kernel, out_of_line
from data_pipeline.simd.floats import HAS_BYTE_DOTS, LANES, clamped
from data_pipeline.simd.registers import WIDTH, blend_registers, transpose_square
from data_pipeline.simd.tiles import byte_panel, float_panel

#: `compiled`, for a function that allocates nothing, so that its slices need no reference counts.
compiled_kernel = partial(compiled, _nrt=False)
#: `kernel`, for a helper that is called once a row, where a call would cost as much as the work.
inlined = partial(kernel, forceinline=True)

#: A tile is some rows by some registers. Three quarters of the processor's registers hold its sums.
_SUMS = 24 if LANES == 16 else 12
#: Each multiplies a panel, which is a strip of columns that is so many registers wide.
_by_2, _by_3, _by_4, _by_7 = (float_panel(min(_SUMS // width, 8), width) for width in (2, 3, 4, 7))
_by_scalars = float_panel(4, 1, lanes=1)
_by_bytes = byte_panel(8 if HAS_BYTE_DOTS else 2, 2)
#: The columns of one `byte_product`.
PANEL = 2 * LANES
#: The bytes of a cache line.
LINE = 64
#: The most rows of `b` that are read together: a panel of them stays in the first-level cache.
_DEEPEST = 112
#: Some memory: its address, and its size in bytes.
Span = tuple[Any, int]
#: What a product prefetches for later work, such as the next weights and the next stretch of a tape.
Soon = tuple[Span, Span]
NOTHING_SOON = (0, 0), (0, 0)


def _as_strided(_: Any, array: Any) -> Any:
    """Forget an array's layout, so that a product is compiled once and not for each mix of layouts."""
    return array.copy(layout="A")(array), lambda context, builder, signature, values: values[0]


strided: Any = intrinsic(_as_strided)


@out_of_line
def _product(out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool, soon: Soon) -> None:
    height, width = out.shape
    pieces = len(b) // _DEEPEST + 1
    done = 0
    for piece in range(pieces):
        steps = slice(len(b) * piece // pieces, len(b) * (piece + 1) // pieces)
        own_a, own_b = a[:, steps], b[steps]
        left = 0
        while left < width:
            more = accumulate or piece > 0, _walk(soon[0], out, b, done), _walk(soon[1], out, b, done)
            vectors = _panel_width(height, -((left - width) // LANES))
            if width < LANES:
                _by_scalars(out, own_a, own_b, left, more)
            elif vectors == 3:
                _by_3(out, own_a, own_b, left, more)
            elif vectors == 4:
                _by_4(out, own_a, own_b, left, more)
            elif vectors == 7:
                _by_7(out, own_a, own_b, left, more)
            else:
                _by_2(out, own_a, own_b, left, more)
            done += len(own_b) * height * vectors // _SUMS
            left += vectors * LANES if width >= LANES else 1


@inlined
def _walk(span: Span, out: np.ndarray, b: np.ndarray, done: int) -> tuple[Any, int]:
    """Where to prefetch `span` after `done` steps, and the stride that covers it by the product's end."""
    address, size = span
    if not size:
        return np.int64(b.ctypes.data), 0
    stride = min(LINE, size * _SUMS * LANES // (out.size * len(b) + 1))
    return address + stride * done, stride


@kernel
def _panel_width(height: int, rest: int) -> int:
    """The next panel's width in registers, when `rest` are left.

    A single register is never left over, as a panel of two would then add to columns that are done.
    """
    if height < 3 and rest > 4 and rest != 8:
        return 7
    return 4 if rest == 4 else 3 if rest > 2 else 2


@kernel
def product(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool, soon: Soon = NOTHING_SOON
) -> None:
    """`out = a @ b`, or `out += a @ b`, in float32. The rows of `out` and `b` must be contiguous.

    `soon` is memory that is needed next. It is fetched behind the arithmetic, a little at each step.
    """
    _product(strided(out), strided(a), strided(b), np.bool_(accumulate), soon)


@kernel
def byte_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """`out = a @ b` in integers, PANEL columns wide. Each int32 of `a` and `b` is four bytes."""
    _by_bytes(out, a, b, 0, ())


@inlined
def blend(target: np.ndarray, source: np.ndarray, scale: np.float32, accumulate: bool) -> None:
    """`target = scale * source`, or `+=`, over the shorter of the two. Both must be contiguous."""
    size = min(len(target), len(source))
    if size >= WIDTH:
        blend_registers(target, source, size, scale, accumulate)
    else:
        for i in range(size):
            target[i] = target[i] + scale * source[i] if accumulate else scale * source[i]


@out_of_line
def transpose(out: np.ndarray, matrix: np.ndarray) -> None:
    """`out = matrix.T`. The rows of both must be contiguous."""
    width, height = out.shape[0], len(matrix)
    if min(height, width) < WIDTH:
        for row in range(height):
            for column in range(width):
                out[column, row] = matrix[row, column]
        return
    for left in range(0, width, WIDTH):
        for top in range(0, height, WIDTH):
            transpose_square(out, matrix, min(top, height - WIDTH), min(left, width - WIDTH))


@inlined
def tanh(x: np.float32) -> np.float32:
    """A minimax ratio of polynomials, good to 4e-7, which LLVM can vectorise where libm's it cannot."""
    f = np.float32
    x = clamped(x, f(8.7))
    s = x * x
    odd = ((f(1.38793963e-8) * s + f(2.09800167e-5)) * s + f(3.51787825e-3)) * s + f(0.133997317)
    even = ((f(7.98886874e-7) * s + f(3.32224969e-4)) * s + f(2.59615784e-2)) * s + f(0.467330532)
    return x * (odd * s + f(1)) / (even * s + f(1))


@inlined
def sigmoid(x: np.float32) -> np.float32:
    """The logistic function, by way of `tanh`. Both take a number or a register."""
    half = np.float32(0.5)
    return half * tanh(half * x) + half
