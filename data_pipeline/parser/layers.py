"""The few layers that the parser's networks are made of, and their compiled form.

A network is written once, against `Layers`. Training runs it on PyTorch layers; parsing runs it on
these, which need no padding, multiply in bytes, and give each row the same bits in any batch.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from data_pipeline.arrays import aligned, bounds
from data_pipeline.parser.quantised import linear, lstm
from data_pipeline.simd import blend, compiled_kernel
from data_pipeline.simd.rounded import Packed, Rounded

#: (rows, width) floats: a tensor in training, an array in parsing.
Rows = Any


class Layers(Protocol):
    """The operations of a network. Each `name` stands for one layer's weights."""

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        """For each row of `ids`, the sum of those of `count` learned vectors."""

    def shared(self, x: Rows) -> Rows:
        """`x`, prepared once for several calls of `linear`. Nothing else can read the result."""

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows:
        """An affine map of each row to `width` values."""

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        """Read sequences that lie end to end in `x`; `width` counts both directions."""

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows:
        """In training, zero this share of the values, or of the rows."""

    def join(self, parts: Sequence[Rows]) -> Rows:
        """The parts side by side, for `linear` or another `join`. Rows may be picked from it."""

    def dots(self, left: Rows, right: Rows, i: np.ndarray, j: np.ndarray) -> Rows:
        """`left[i] · right[j]` for each pair."""


class _Joined:
    """Arrays that stand side by side. Rounding reads each where it lies, which saves a copy."""

    def __init__(self, parts: Sequence[Rows]) -> None:
        self.parts: list[np.ndarray] = [one for part in parts for one in getattr(part, "parts", [part])]

    def __getitem__(self, rows: np.ndarray) -> "_Joined":
        return _Joined([part.take(rows, axis=0) for part in self.parts])


class CompiledLayers:
    """`Layers` for parsing, from the weights that `TrainableLayers.export` gives."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._tables = {
            name.removesuffix(".table"): array.astype(np.float32)
            for name, array in weights.items()
            if name.endswith(".table")
        }
        layers = [name.removesuffix(".weight") for name in weights if name.endswith(".weight")]
        # An LSTM has one bias, which goes with its input weights.
        self._packed = {
            name: Packed.of(weights[f"{name}.weight"], weights.get(f"{name.removesuffix('.input')}.bias"))
            for name in layers
        }

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Rows:
        if ids.shape[1] == 1:
            return self._tables[name].take(ids[:, 0], axis=0)
        out = np.empty((len(ids), width), np.float32)
        _sum_rows(out, self._tables[name], np.ascontiguousarray(ids, np.int64))
        return out

    def shared(self, x: Rows) -> Rows:
        return x if isinstance(x, Rounded) else Rounded.of(*_Joined([x]).parts)

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Rows:
        return linear(self.shared(x), self._packed[name], width, relu)

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Rows:
        out = aligned((len(x), width), np.float32)
        rounded = Rounded.of(x)
        order = np.argsort(-lengths, kind="stable")
        edges = bounds(lengths)
        for side, firsts, step in (("forward", edges[:-1], 1), ("backward", edges[1:] - 1, -1)):
            weights = self._packed[f"{name}.{side}.input"], self._packed[f"{name}.{side}.state"]
            lstm(out, rounded, firsts[order], lengths[order], step, *weights)
        return out

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Rows:
        return x

    def join(self, parts: Sequence[Rows]) -> Rows:
        return _Joined(parts)

    def dots(self, left: Rows, right: Rows, i: np.ndarray, j: np.ndarray) -> Rows:
        out = np.empty(len(i), np.float32)
        _dots(out, left, right, i, j)
        return out


@compiled_kernel
def _sum_rows(out: np.ndarray, table: np.ndarray, ids: np.ndarray) -> None:
    for row in range(len(ids)):
        for column in range(ids.shape[1]):
            blend(out[row], table[ids[row, column]], np.float32(1), column > 0)


@partial(compiled_kernel, fastmath={"contract", "reassoc"})
def _dots(out: np.ndarray, left: np.ndarray, right: np.ndarray, i: np.ndarray, j: np.ndarray) -> None:
    for pair in range(len(i)):
        one, other = i[pair], j[pair]
        total = np.float32(0)
        for k in range(left.shape[1]):
            total += left[one, k] * right[other, k]
        out[pair] = total
