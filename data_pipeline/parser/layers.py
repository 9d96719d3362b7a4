"""The few layers that the parser's networks are made of, and their compiled form.

A network is written once, against `Layers`. Training runs it on PyTorch layers; parsing runs it on
these, which need no padding, multiply in bytes, and give each row the same bits in any batch.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.simd import PANEL, blend, byte_product, compiled, compiled_kernel, kernel, sigmoid, tanh
from data_pipeline.simd.tiles import BYTE_STEPS

#: (rows, width) floats: a tensor in training, an array in parsing.
Rows = Any
_CACHED_ROWS = 48
# Each row of inputs and of weights is rounded to these ranges, and inputs are shifted above zero.
# Then 2 * BYTE_STEPS products fit 16 bits: 8 * 127 * 31 < 32,768.
_INPUT_RANGE, _WEIGHT_RANGE, _SHIFT = 63, 31, 64


class Layers(Protocol):
    """A name stands for a layer's weights."""

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        """For each row of `ids`, the sum of those of `count` learned vectors."""

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows: ...

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        """Read sequences that lie end to end in `x`; `width` counts both directions."""

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows: ...

    def join(self, parts: Sequence[Rows]) -> Rows: ...

    def dots(self, left: Rows, right: Rows, i: np.ndarray, j: np.ndarray) -> Rows:
        """`left[i] · right[j]` for each pair."""


class CompiledLayers:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights: dict[str, Any] = {
            name: _Packed.of(array) if name.endswith(".weight") else array.astype(np.float32)
            for name, array in weights.items()
        }

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        table = self._weights[f"{name}.table"]
        total = table[ids[:, 0]]
        for column in ids.T[1:]:
            total += table[column]
        return total

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows:
        out = np.empty((len(x), width), np.float32)
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        floor = np.float32(0 if relu else -np.inf)
        _multiply(out, np.ascontiguousarray(x), weight, bias, floor, _Room.fitting(weight))
        return out

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        out = np.empty((len(x), width), np.float32)
        order = np.argsort(-lengths, kind="stable")
        edges, capacity = bounds(lengths), max(len(lengths), _CACHED_ROWS)
        for side, firsts, step in (("forward", edges[:-1], 1), ("backward", edges[1:] - 1, -1)):
            weights = [
                self._weights[f"{name}.{side}.{part}"] for part in ("input.weight", "state.weight", "bias")
            ]
            inputs, gates = (np.empty((capacity, size), np.float32) for size in (x.shape[1], 2 * width))
            cells = _Cells(inputs, gates, *np.zeros((2, len(lengths), width // 2), np.float32))
            room = _Room.fitting(*weights[:2])
            _lstm(out, x, firsts[order], lengths[order], step, *weights, cells, room)
        return out

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows:
        return x

    def join(self, parts: Sequence[Rows]) -> Rows:
        return np.concatenate(parts, axis=1)

    def dots(self, left: Rows, right: Rows, i: np.ndarray, j: np.ndarray) -> Rows:
        return _dots(left, right, i, j)


@partial(compiled, fastmath={"contract", "reassoc"})
def _dots(left: np.ndarray, right: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    out = np.empty(len(i), np.float32)
    for pair in range(len(i)):
        one, other, total = i[pair], j[pair], np.float32(0)
        for k in range(left.shape[1]):
            total += left[one, k] * right[other, k]
        out[pair] = total
    return out


class _Packed(NamedTuple):
    """A weight matrix as `byte_product` reads it, straight through."""

    panels: np.ndarray  #: (outputs / PANEL, inputs / 4, PANEL) int32, each of four bytes
    scales: np.ndarray  #: (outputs,)
    excess: np.ndarray  #: (outputs,) what the inputs' shift adds to a sum

    @classmethod
    def of(cls, weight: np.ndarray) -> "_Packed":
        weight = weight.astype(np.float32)
        scales = np.abs(weight).max(axis=1) / _WEIGHT_RANGE + np.float32(1e-30)
        whole = np.rint(weight / scales[:, None]).astype(np.int8)
        padded = np.pad(whole, ((0, -len(whole) % PANEL), (0, -whole.shape[1] % (4 * BYTE_STEPS))))
        fours = padded.view(np.int32).reshape(-1, PANEL, padded.shape[1] // 4).transpose(0, 2, 1)
        memory = np.empty(fours.size + 16, np.int32)
        panels = memory[-memory.ctypes.data % 64 // 4 :][: fours.size].reshape(fours.shape)  # on a cache line
        panels[:] = fours
        return cls(panels, scales, _SHIFT * whole.sum(axis=1, dtype=np.int32))


class _Room(NamedTuple):
    """What `_multiply` works in. Kernels that allocate would count references at every slice."""

    whole: np.ndarray  #: rounded inputs; past their end, any bytes meet weights of zero
    fours: np.ndarray  #: the same memory as int32
    scales: np.ndarray
    sums: np.ndarray  #: skewed, for the cache's sake

    @classmethod
    def fitting(cls, *weights: _Packed) -> "_Room":
        panels, depth, _ = map(max, zip(*(weight.panels.shape for weight in weights), strict=True))
        fours, sums = (np.empty((_CACHED_ROWS, size), np.int32) for size in (depth, panels * PANEL + 16))
        return cls(fours.view(np.int8), fours, np.empty(_CACHED_ROWS, np.float32), sums)


class _Cells(NamedTuple):
    """What `_lstm` works in."""

    inputs: np.ndarray
    gates: np.ndarray
    state: np.ndarray
    memory: np.ndarray


@compiled_kernel
def _multiply(
    out: np.ndarray, x: np.ndarray, weight: _Packed, bias: np.ndarray, floor: np.float32, room: _Room
) -> None:
    """`out = max(x @ weight.T + bias, floor)`. An empty bias stands for what `out` holds.

    Each row has a scale of its own, so no row affects another.
    """
    panels, weight_scales, excess = weight
    (whole, fours, scales, sums), depth = room, panels.shape[1]
    for top in range(0, len(x), _CACHED_ROWS):
        count = min(_CACHED_ROWS, len(x) - top)
        for row in range(count):
            scales[row] = _round(whole[row], x[top + row])
        for panel in range(len(panels)):
            byte_product(
                sums[:count, panel * PANEL : (panel + 1) * PANEL], fours[:count, :depth], panels[panel]
            )
        for row in range(count):
            target, source, scale = out[top + row], sums[row], scales[row]
            if len(bias):
                blend(target, bias, np.float32(1), False)
            for i in range(len(target)):
                value = target[i] + np.float32(np.int32(source[i] - excess[i])) * scale * weight_scales[i]
                target[i] = value if value > floor else floor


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


@compiled_kernel
def _lstm(
    out: np.ndarray,
    x: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
    step: int,
    input_weight: _Packed,
    state_weight: _Packed,
    bias: np.ndarray,
    cells: _Cells,
    room: _Room,
) -> None:
    """One direction over sequences sorted by falling length, into that direction's half of `out`."""
    inputs, gates, state, memory = cells
    left = 0 if step > 0 else state.shape[1]
    time, alive, no_floor = 0, len(lengths), np.float32(-np.inf)
    while time < lengths[0]:
        while lengths[alive - 1] <= time:
            alive -= 1
        # Inputs are projected for as many steps as fit, so that a few sequences still make a tall product.
        steps = min(len(inputs) // alive, lengths[alive - 1] - time)
        for row in range(steps * alive):
            blend(inputs[row], x[firsts[row % alive] + (time + row // alive) * step], np.float32(1), False)
        _multiply(gates[: steps * alive], inputs[: steps * alive], input_weight, bias, no_floor, room)
        for top in range(0, steps * alive, alive):
            if time:
                _multiply(gates[top : top + alive], state[:alive], state_weight, bias[:0], no_floor, room)
            for row in range(alive):
                _lstm_cell(gates[top + row], memory[row], state[row], out[firsts[row] + time * step][left:])
            time += 1


@kernel
def _lstm_cell(gates: np.ndarray, memory: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    width = len(state)
    admit, keep, fresh, show = gates, gates[width:], gates[2 * width :], gates[3 * width :]
    for i in range(width):
        memory[i] = sigmoid(keep[i]) * memory[i] + sigmoid(admit[i]) * tanh(fresh[i])
    for i in range(width):
        state[i] = out[i] = sigmoid(show[i]) * tanh(memory[i])
