"""The few layers that the parser's networks are made of, and their compiled form.

A network is written once, against `Layers`. Training runs it on PyTorch layers; parsing runs it on
these, which need no padding and give each row the same bits in any batch.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.simd import PANEL, compiled, kernel, product, sigmoid, tanh

#: (rows, width) floats: a tensor in training, an array in parsing.
Rows = Any
_CACHED_ROWS = 96


class Layers(Protocol):
    """A name stands for a layer's weights."""

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        """For each row of `ids`, the sum of those of `count` learned vectors."""

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows: ...

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        """Read sequences that lie end to end in `x`; `width` counts both directions."""

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows: ...

    def join(self, parts: Sequence[Rows]) -> Rows: ...


class CompiledLayers:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = {
            name: _panels(array) if name.endswith(".weight") else array.astype(np.float32)
            for name, array in weights.items()
        }

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        table = self._weights[f"{name}.table"]
        total = table[ids[:, 0]]
        for column in ids.T[1:]:
            total += table[column]
        return total

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows:
        panels = self._weights[f"{name}.weight"]
        out = np.empty((len(x), len(panels) * PANEL), np.float32)
        _multiply(out, np.ascontiguousarray(x), panels, False)
        out = out[:, :width] + self._weights[f"{name}.bias"]
        return np.maximum(out, 0, out=out) if relu else out

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        out = np.empty((len(x), width), np.float32)
        order = np.argsort(-lengths, kind="stable")
        edges = bounds(lengths)
        for side, firsts, step in (("forward", edges[:-1], 1), ("backward", edges[1:] - 1, -1)):
            weights = (self._weights[f"{name}.{side}.{part}"] for part in ("input.weight", "state.weight", "bias"))
            _lstm(out, x, firsts[order], lengths[order], step, *weights)
        return out

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows:
        return x

    def join(self, parts: Sequence[Rows]) -> Rows:
        return np.concatenate(parts, axis=1)


def _panels(weight: np.ndarray) -> np.ndarray:
    """(outputs, inputs) to (panels, inputs, PANEL), on a cache line's edge: `product` reads it straight through."""
    padded = np.pad(weight, ((0, -len(weight) % PANEL), (0, 0)))
    memory = np.empty(padded.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    panels = memory[start : start + padded.size].reshape(-1, weight.shape[1], PANEL)
    panels[:] = padded.reshape(-1, PANEL, weight.shape[1]).transpose(0, 2, 1)
    return panels


@compiled
def _multiply(out: np.ndarray, x: np.ndarray, panels: np.ndarray, accumulate: bool) -> None:
    for top in range(0, len(x), _CACHED_ROWS):
        rows = slice(top, top + _CACHED_ROWS)
        for panel in range(len(panels)):
            product(out[rows, panel * PANEL : (panel + 1) * PANEL], x[rows], panels[panel], accumulate)


@compiled
def _lstm(
    out: np.ndarray,
    x: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
    step: int,
    input_weight: np.ndarray,
    state_weight: np.ndarray,
    bias: np.ndarray,
) -> None:
    """One direction over sequences sorted by falling length, into that direction's half of `out`."""
    width = len(bias) // 4
    left = 0 if step > 0 else width
    capacity = max(len(lengths), _CACHED_ROWS)
    inputs = np.empty((capacity, x.shape[1]), np.float32)
    gates = np.empty((capacity, len(input_weight) * PANEL), np.float32)
    state = np.zeros((len(lengths), width), np.float32)
    memory = np.zeros((len(lengths), width), np.float32)
    time, alive = 0, len(lengths)
    while time < lengths[0]:
        while lengths[alive - 1] <= time:
            alive -= 1
        # Inputs are projected for as many steps as fit, so that a few sequences still make a tall product.
        steps = min(capacity // alive, lengths[alive - 1] - time)
        for row in range(steps * alive):
            source, target = x[firsts[row % alive] + (time + row // alive) * step], inputs[row]
            for i in range(len(source)):
                target[i] = source[i]
        _multiply(gates[: steps * alive], inputs[: steps * alive], input_weight, False)
        for top in range(0, steps * alive, alive):
            if time:
                _multiply(gates[top : top + alive], state[:alive], state_weight, True)
            for row in range(alive):
                _lstm_cell(gates[top + row], bias, memory[row], state[row], out[firsts[row] + time * step][left:])
            time += 1


@kernel
def _lstm_cell(gates: np.ndarray, bias: np.ndarray, memory: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    width = len(state)
    for i in range(len(bias)):
        gates[i] += bias[i]
    admit, keep, fresh, show = gates, gates[width:], gates[2 * width :], gates[3 * width :]
    for i in range(width):
        memory[i] = sigmoid(keep[i]) * memory[i] + sigmoid(admit[i]) * tanh(fresh[i])
    for i in range(width):
        state[i] = out[i] = sigmoid(show[i]) * tanh(memory[i])
