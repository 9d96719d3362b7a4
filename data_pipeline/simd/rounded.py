"""Matrix products on operands that are rounded to bytes.

Each row of inputs and of weights has a scale of its own, so no row affects another, and a document gets the
same bits in any batch. The kernels work in arrays that Python allocates, which makes them quick to compile.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import aligned
from data_pipeline.simd import PANEL, byte_product, compiled_kernel, inlined, kernel
from data_pipeline.simd.floats import from_integers, load
from data_pipeline.simd.tiles import BYTE_STEPS

# Each row of inputs and of weights is rounded to these ranges, and inputs are shifted above zero.
# Then 2 * BYTE_STEPS products fit 16 bits: 8 * 127 * 31 < 32,768.
_INPUT_RANGE, _WEIGHT_RANGE, _SHIFT = 63, 31, 64
#: The rows of `Packed.terms`: an output's scale, what the inputs' shift adds to its sum, and its bias.
SCALE, EXCESS, BIAS = range(3)


class Rounded(NamedTuple):
    """Rows of inputs as bytes. The padding may hold anything, as it meets weights of zero."""

    whole: np.ndarray  #: (rows, padded width) int8
    fours: np.ndarray  #: the same memory as int32
    scales: np.ndarray  #: (rows,) what one unit of each row stands for

    @classmethod
    def empty(cls, rows: int, width: int) -> "Rounded":
        """Room for so many rows, with scales of zero."""
        fours = np.empty((rows, (width + -width % (4 * BYTE_STEPS)) // 4), np.int32)
        return cls(fours.view(np.int8), fours, np.zeros(rows, np.float32))

    @classmethod
    def of(cls, *parts: np.ndarray) -> "Rounded":
        """Some (rows, width) float32 arrays, side by side and rounded."""
        *lefts, width = accumulate((part.shape[1] for part in parts), initial=0)
        rounded, parts = cls.empty(len(parts[0]), width), tuple(map(np.ascontiguousarray, parts))
        for part in parts:
            _raise_scales(rounded.scales, part)
        for part, left in zip(parts, lefts, strict=True):
            _round_rows(rounded.whole, left, rounded.scales, part)
        return rounded


class Packed(NamedTuple):
    """A weight matrix and its bias, in the order in which `byte_product` reads them."""

    panels: np.ndarray  #: (outputs / PANEL, inputs / 4, PANEL) int32, each of four bytes
    terms: np.ndarray  #: (3, padded outputs) float32; see SCALE

    @classmethod
    def of(cls, weight: np.ndarray, bias: np.ndarray | None) -> "Packed":
        """Round and pack an (outputs, inputs) matrix."""
        outputs, inputs = weight.shape
        room = Rounded.empty(1, inputs)
        panels = aligned((-(-outputs // PANEL), room.fours.shape[1], PANEL), np.int32)
        terms = aligned((3, len(panels) * PANEL), np.float32)
        room.whole[:] = panels[-1:] = terms[:] = 0
        _pack(panels, terms, np.ascontiguousarray(weight, np.float32), room.whole[0], room.fours[0])
        terms[BIAS, :outputs] = 0 if bias is None else bias
        return cls(panels, terms)

    def room_for_sums(self, rows: int) -> np.ndarray:
        """An int32 matrix for products. Its rows are a little longer, so that they share no cache set."""
        return aligned((rows, self.terms.shape[1] + 16), np.int32)


@kernel
def multiply(sums: np.ndarray, fours: np.ndarray, panels: np.ndarray) -> None:
    """Fill the first rows of `sums` with the integer products of rounded rows and packed weights."""
    for panel in range(len(panels)):
        byte_product(sums[: len(fours), panel * PANEL : (panel + 1) * PANEL], fours, panels[panel])


@inlined
def add_scaled(total: Any, sums: Any, scale: np.float32, terms: np.ndarray, i: int) -> Any:
    """`total` plus what a register of integer sums stands for. They are small enough to convert exactly."""
    return total + (from_integers(sums) - load(terms, EXCESS, i)) * scale * load(terms, SCALE, i)


@kernel
def round_row(whole: np.ndarray, values: np.ndarray) -> np.float32:
    """Scale, round and shift `values` into `whole`. Returns the scale that undoes it."""
    scale = _scale(values, _INPUT_RANGE)
    _in_steps(whole, values, scale)
    return scale


@inlined
def _in_steps(whole: np.ndarray, values: np.ndarray, scale: np.float32) -> None:
    inverse = np.float32(1) / scale
    for i in range(len(values)):
        whole[i] = np.int32(values[i] * inverse + np.float32(_SHIFT + 0.5))


@inlined
def _scale(values: np.ndarray, steps: int) -> np.float32:
    """What one step stands for, if so many reach the largest magnitude."""
    largest = np.int32(0)
    for i in range(len(values)):  # floats order as their bits do, and a maximum of integers vectorises
        largest = max(largest, np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32) / np.float32(steps) + np.float32(1e-30)


@compiled_kernel
def _raise_scales(scales: np.ndarray, x: np.ndarray) -> None:
    for row in range(len(x)):
        scales[row] = max(scales[row], _scale(x[row], _INPUT_RANGE))


@compiled_kernel
def _round_rows(whole: np.ndarray, left: int, scales: np.ndarray, x: np.ndarray) -> None:
    for row in range(len(x)):
        _in_steps(whole[row, left:], x[row], scales[row])


@compiled_kernel
def _pack(
    panels: np.ndarray, terms: np.ndarray, weight: np.ndarray, whole: np.ndarray, fours: np.ndarray
) -> None:
    """`whole` and `fours` are the same room for one row, with zeros in its padding."""
    for output in range(len(weight)):
        values, total = weight[output], np.int32(0)
        scale = terms[SCALE, output] = _scale(values, _WEIGHT_RANGE)
        for i in range(len(values)):
            whole[i] = steps = np.int32(np.rint(values[i] / scale))
            total = np.int32(total + steps)
        terms[EXCESS, output] = _SHIFT * total
        for i in range(len(fours)):
            panels[output // PANEL, i, output % PANEL] = fours[i]
