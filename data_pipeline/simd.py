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
from numba.extending import intrinsic, register_jitable

from data_pipeline import registers, tiles
from data_pipeline.registers import WIDTH, blend_registers, transpose_square
from data_pipeline.tiles import BYTE_ROWS, FLOAT_ROWS, LANES, byte_tile, float_tile

_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
_DIGEST = crc32(b"".join(Path(file).read_bytes() for file in (__file__, tiles.__file__, registers.__file__)))


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # numba watches only a function's own file, but code from these three is built into it too.
    function.__qualname__ += f"_{_DIGEST:x}"
    return numba.njit(cache=True, nogil=True, **{**_OPTIONS, **options})(function)


#: The same for a function that allocates nothing, so that its slices need no reference counts.
compiled_kernel = partial(compiled, _nrt=False)
#: Marks a helper of compiled code. It allocates nothing either.
kernel: Callable[[Callable[..., Any]], Any] = register_jitable(_nrt=False, **_OPTIONS)
#: The same for one that is called once a row, where a call would cost as much as the work.
inlined: Callable[[Callable[..., Any]], Any] = register_jitable(_nrt=False, forceinline=True, **_OPTIONS)

# Tiles are as wide as AVX2's 16 vector registers allow.
_WIDE, PANEL = 3 * LANES, 2 * LANES
_wide_tile, _narrow_tile, _scalar_tile = float_tile(3), float_tile(2), float_tile(1, 1)
_byte_tile = byte_tile(2)


def _as_strided(_: Any, array: Any) -> Any:
    """Forget an array's layout, so that `_product` is compiled once and not for each mix of layouts."""
    return array.copy(layout="A")(array), lambda context, builder, signature, values: values[0]


_strided: Any = intrinsic(_as_strided)


@compiled_kernel
def _product(out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool) -> None:
    height, width = out.shape
    left = 0
    while left < width:
        vectors = -((left - width) // LANES)
        # Four vectors go as two and two: a pulled-back last one must share a tile with the one it overlaps.
        step = 1 if width < LANES else 2 * LANES if vectors in (1, 2, 4) else _WIDE
        for top in range(0, height, FLOAT_ROWS):
            if step == _WIDE:
                _wide_tile(out, a, b, top, left, accumulate)
            elif step > 1:
                _narrow_tile(out, a, b, top, left, accumulate)
            else:
                _scalar_tile(out, a, b, top, left, accumulate)
        left += step


@kernel
def product(out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool) -> None:
    """`out = a @ b`, or `out += a @ b`, in float32. The rows of `out` and `b` must be contiguous."""
    _product(_strided(out), _strided(a), _strided(b), np.bool_(accumulate))


@kernel
def byte_product(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """`out = a @ b` in integers, PANEL columns wide. Each int32 of `a` and `b` is four bytes."""
    for top in range(0, len(out), BYTE_ROWS):
        _byte_tile(out, a, b, top, 0, False)


@inlined
def blend(target: np.ndarray, source: np.ndarray, scale: np.float32, accumulate: bool) -> None:
    """`target = scale * source`, or `+=`, over the shorter of the two. Both must be contiguous."""
    size = min(len(target), len(source))
    if size >= WIDTH:
        blend_registers(target, source, size, scale, accumulate)
    else:
        for i in range(size):
            target[i] = target[i] + scale * source[i] if accumulate else scale * source[i]


@kernel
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
