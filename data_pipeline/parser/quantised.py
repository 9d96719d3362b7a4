"""A linear layer and an LSTM that multiply in bytes.

Each row of inputs and of weights has a scale of its own, so no row affects another, and a document gets the
same bits in any batch. The kernels work in arrays that Python allocates, which makes them quick to compile.
"""

from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import aligned
from data_pipeline.simd import PANEL, byte_product, compiled_kernel, inlined, kernel, sigmoid, tanh
from data_pipeline.simd.floats import LANES, fetch, from_integers, larger, load, store
from data_pipeline.simd.tiles import BYTE_STEPS

#: So many rows are multiplied at a time, which keeps them in the cache.
_CACHED_ROWS = 48
# Each row of inputs and of weights is rounded to these ranges, and inputs are shifted above zero.
# Then 2 * BYTE_STEPS products fit 16 bits: 8 * 127 * 31 < 32,768.
_INPUT_RANGE, _WEIGHT_RANGE, _SHIFT = 63, 31, 64
#: The rows of `Packed.terms`: an output's scale, what the inputs' shift adds to its sum, and its bias.
_SCALE, _EXCESS, _BIAS = range(3)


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
    def of(cls, x: np.ndarray) -> "Rounded":
        """A (rows, width) float32 array, rounded."""
        rounded = cls.empty(*x.shape)
        _round_rows(rounded.whole, rounded.scales, np.ascontiguousarray(x))
        return rounded


class Packed(NamedTuple):
    """A weight matrix and its bias, in the order in which `byte_product` reads them."""

    panels: np.ndarray  #: (outputs / PANEL, inputs / 4, PANEL) int32, each of four bytes
    terms: np.ndarray  #: (3, padded outputs) float32; see _SCALE

    @classmethod
    def of(cls, weight: np.ndarray, bias: np.ndarray | None) -> "Packed":
        """Round and pack an (outputs, inputs) matrix."""
        weight = weight.astype(np.float32)
        scales = np.abs(weight).max(axis=1) / _WEIGHT_RANGE + np.float32(1e-30)
        whole = np.rint(weight / scales[:, None]).astype(np.int8)
        padded = np.pad(whole, ((0, -len(whole) % PANEL), (0, -whole.shape[1] % (4 * BYTE_STEPS))))
        fours = padded.view(np.int32).reshape(-1, PANEL, padded.shape[1] // 4).transpose(0, 2, 1)
        panels = aligned(fours.shape, np.int32)
        panels[:] = fours
        terms = aligned((3, len(padded)), np.float32)
        terms[:] = 0
        terms[_SCALE, : len(whole)] = scales
        terms[_EXCESS, : len(whole)] = _SHIFT * whole.sum(axis=1, dtype=np.int32)
        terms[_BIAS, : len(whole)] = 0 if bias is None else bias
        return cls(panels, terms)

    def room_for_sums(self, rows: int) -> np.ndarray:
        """An int32 matrix for products. Its rows are a little longer, so that they share no cache set."""
        return aligned((rows, self.terms.shape[1] + 16), np.int32)


def linear(x: Rounded, weight: Packed, width: int, relu: bool) -> np.ndarray:
    """(rows, width): `x @ weight.T + bias`, with or without a ReLU."""
    rows = len(x.scales)
    out = aligned((rows * width + LANES,), np.float32)[: rows * width].reshape(rows, width)
    floor = np.float32(0 if relu else -np.inf)
    _linear(out, x.fours, x.scales, *weight, floor, weight.room_for_sums(_CACHED_ROWS))
    return out


def lstm(
    out: np.ndarray,
    x: Rounded,
    firsts: np.ndarray,
    lengths: np.ndarray,
    step: int,
    input_weight: Packed,
    state_weight: Packed,
) -> None:
    """Run one direction of an LSTM into its half of `out`: the left if `step` is 1, and the right if -1.

    The sequences start at the rows `firsts` of `x`, and must be sorted by falling length.
    """
    width = out.shape[1] // 2
    if width % LANES:
        raise ValueError(f"an LSTM's state must be a multiple of {LANES} wide, not {width}")
    memory = aligned((len(lengths), width), np.float32)
    memory[:] = 0
    room = _Room(
        Rounded.empty(_CACHED_ROWS, x.whole.shape[1]),
        Rounded.empty(len(lengths), width),
        input_weight.room_for_sums(_CACHED_ROWS),
        state_weight.room_for_sums(_CACHED_ROWS),
        memory,
    )
    _lstm(out, x, firsts, lengths, step, input_weight, state_weight, room)


class _Room(NamedTuple):
    """What `_lstm` works in."""

    inputs: Rounded
    states: Rounded  #: a row for each sequence
    input_sums: np.ndarray
    state_sums: np.ndarray
    memory: np.ndarray  #: a row for each sequence


@compiled_kernel
def _round_rows(whole: np.ndarray, scales: np.ndarray, x: np.ndarray) -> None:
    for row in range(len(x)):
        scales[row] = _round(whole[row], x[row])


@compiled_kernel
def _linear(
    out: np.ndarray,
    fours: np.ndarray,
    scales: np.ndarray,
    panels: np.ndarray,
    terms: np.ndarray,
    floor: np.float32,
    sums: np.ndarray,
) -> None:
    """A row's last register may spill into the next row, which is written later, or just past `out`."""
    for top in range(0, len(out), _CACHED_ROWS):
        block = fours[top : top + _CACHED_ROWS]
        _multiply(sums, block, panels)
        for row in range(len(block)):
            for i in range(0, out.shape[1], LANES):
                value = _add_scaled(load(terms, _BIAS, i), load(sums, row, i), scales[top + row], terms, i)
                store(out, top + row, i, larger(value, floor))


@compiled_kernel
def _lstm(
    out: np.ndarray,
    x: Rounded,
    firsts: np.ndarray,
    lengths: np.ndarray,
    step: int,
    input_weight: Packed,
    state_weight: Packed,
    room: _Room,
) -> None:
    inputs, states, input_sums, state_sums, memory = room
    input_terms, state_terms = input_weight.terms, state_weight.terms
    width = memory.shape[1]
    left = 0 if step > 0 else width
    for top in range(0, len(lengths), _CACHED_ROWS):
        alive = min(_CACHED_ROWS, len(lengths) - top)
        time = 0
        while time < lengths[top]:
            while lengths[top + alive - 1] <= time:
                alive -= 1
            # Inputs are projected for as many steps as fit, so that few sequences still make a tall product.
            steps = min(_CACHED_ROWS // alive, lengths[top + alive - 1] - time)
            for row in range(steps * alive):
                word = firsts[top + row % alive] + (time + row // alive) * step
                _copy(inputs.fours, row, x.fours, word)
            _multiply(input_sums, inputs.fours[: steps * alive], input_weight.panels)
            for first in range(0, steps * alive, alive):
                if time:  # before that, the states' scales of zero cancel whatever the sums hold
                    _multiply(state_sums, states.fours[top : top + alive], state_weight.panels)
                for row in range(alive):
                    sequence = top + row
                    word = firsts[sequence] + time * step
                    of_input = input_sums, first + row, x.scales[word], input_terms
                    of_state = state_sums, row, states.scales[sequence], state_terms
                    for i in range(0, width, LANES):
                        fetch(out, word, left + i)
                        admit = sigmoid(_gate(of_input, of_state, i))
                        keep = sigmoid(_gate(of_input, of_state, width + i))
                        fresh = tanh(_gate(of_input, of_state, 2 * width + i))
                        store(memory, sequence, i, keep * load(memory, sequence, i) + admit * fresh)
                    for i in range(0, width, LANES):
                        show = sigmoid(_gate(of_input, of_state, 3 * width + i))
                        store(out, word, left + i, show * tanh(load(memory, sequence, i)))
                    states.scales[sequence] = _round(states.whole[sequence], out[word][left : left + width])
                time += 1


@inlined
def _gate(of_input: Any, of_state: Any, i: int) -> Any:
    """A register of a gate's values. Each source is its sums, their row, that row's scale, and its terms."""
    sums, row, scale, terms = of_input
    value = _add_scaled(load(terms, _BIAS, i), load(sums, row, i), scale, terms, i)
    sums, row, scale, terms = of_state
    return _add_scaled(value, load(sums, row, i), scale, terms, i)


@inlined
def _add_scaled(total: Any, sums: Any, scale: np.float32, terms: np.ndarray, i: int) -> Any:
    """`total` plus what a register of integer sums stands for. They are small enough to convert exactly."""
    return total + (from_integers(sums) - load(terms, _EXCESS, i)) * scale * load(terms, _SCALE, i)


@inlined
def _copy(target: np.ndarray, target_row: int, source: np.ndarray, source_row: int) -> None:
    for i in range(source.shape[1]):
        target[target_row, i] = source[source_row, i]


@kernel
def _multiply(sums: np.ndarray, fours: np.ndarray, panels: np.ndarray) -> None:
    for panel in range(len(panels)):
        byte_product(sums[: len(fours), panel * PANEL : (panel + 1) * PANEL], fours, panels[panel])


@kernel
def _round(whole: np.ndarray, values: np.ndarray) -> np.float32:
    """Scale, round and shift `values` into `whole`. Returns the scale that undoes it."""
    largest = np.int32(0)
    for i in range(len(values)):  # floats order as their bits do, and a maximum of integers vectorises
        largest = max(largest, np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF))
    scale = np.int32(largest).view(np.float32) / np.float32(_INPUT_RANGE) + np.float32(1e-30)
    inverse = np.float32(1) / scale
    for i in range(len(values)):
        whole[i] = np.int32(values[i] * inverse + np.float32(_SHIFT + 0.5))
    return scale
