"""Sums of a wide ReLU layer's features over groups of vectors, on a CPU, with gradients.

In a trained layer most features of a vector are zero: 97% of those of a phrase. A product in bytes finds the
few that may not be, and only those are computed in float32, or get a gradient. Each vector is treated alone,
so a group's sum has the same bits in any batch.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import blend, compiled_kernel, inlined, kernel, transpose
from data_pipeline.simd.floats import LANES, across, leading, load, lowest_bit, positive_lanes, store
from data_pipeline.simd.rounded import BIAS, EXCESS, SCALE, Packed, Rounded, add_scaled, multiply, round_row
from herogeo.engines.cpu import buffers, kernels
from herogeo.engines.cpu.buffers import clear, padded
from herogeo.engines.cpu.kernels import add_rows, fetch_row
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.threads import side_by_side, thread_count

#: A feature is computed unless its estimate is below zero by this many deviations of each rounding error.
#: If one is missed all the same, it was smaller than those errors.
_MARGIN = 4
#: So many vectors are estimated at a time, which keeps their sums in the cache.
_ROWS_AT_ONCE = 24
#: With fewer vectors than this for each, a further thread costs more than it gives.
_FEWEST_ROWS = 500
#: As in PyTorch's layer norm.
_EPSILON = 1e-5
_BITS = 64
_ONE = np.float32(1)
_compiled = partial(compiled_kernel, helpers=(buffers.__file__, kernels.__file__))


class _Groups(NamedTuple):
    """Group i is the rows `members[edges[i] : edges[i + 1]]` of `vectors`."""

    vectors: np.ndarray
    members: np.ndarray
    edges: np.ndarray
    #: (members, features / 64) uint64, with a bit set for each feature above zero. Empty without gradients.
    active: np.ndarray

    def shares(self) -> list[tuple[int, int]]:
        """For each thread, its first group and the one after its last."""
        count = max(1, min(thread_count(), len(self.members) // _FEWEST_ROWS))
        cuts = self.edges.searchsorted(np.arange(count) * len(self.members) // count)
        return list(pairwise([*cuts.tolist(), len(self.edges) - 1]))


class _Room(NamedTuple):
    """What one thread works in."""

    rows: np.ndarray  #: a few normalised vectors, with zeros in their padding
    rounded: Rounded
    estimates: np.ndarray  #: their products with the layer, in integers
    found: np.ndarray  #: one vector's candidates
    pending: np.ndarray  #: for each of those, a bit for it and for others near it
    values: np.ndarray  #: and its product with the vector

    @classmethod
    def for_layer(cls, columns: np.ndarray, bounds: Packed) -> "_Room":
        """The lists are a little longer than the layer, as they are written ahead of their ends."""
        shape = _ROWS_AT_ONCE, columns.shape[1]
        lists = (np.empty(len(columns) + 4, kind) for kind in (np.int64, np.uint64, np.float32))
        return cls(_zeros(*shape), Rounded.empty(*shape), bounds.room_for_sums(_ROWS_AT_ONCE), *lists)


class SparseSums(torch.autograd.Function):
    """(groups, features): the sums of `relu(layer_norm(vectors) @ weight + bias)` over `_Groups`."""

    @staticmethod
    def forward(
        context: Any,
        vectors: Tensor,
        weight: Tensor,
        bias: Tensor,
        members: np.ndarray,
        edges: np.ndarray,
        recording: bool,
    ) -> Tensor:
        dim, features = weight.shape
        active = np.zeros((len(members) * recording, -(-features // _BITS)), np.uint64)
        groups = _Groups(vectors.contiguous().numpy(), members, edges, active)
        columns = recycled(features, padded(dim))
        columns[:, dim:] = 0
        _transpose(columns, weight.contiguous().numpy())
        layer = columns, bias.numpy(), _upper_bounds(columns, bias.numpy())
        sums, shares = recycled(len(edges) - 1, features), groups.shares()

        def of_share(number: int) -> None:
            _add_features(sums, groups, *shares[number], *layer, _Room.for_layer(columns, layer[2]))

        side_by_side(of_share, len(shares))
        context.save_for_backward(vectors)
        context.groups, context.columns = groups, columns
        return torch.from_numpy(sums)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        (vectors,), groups, columns = context.saved_tensors, context.groups, context.columns
        d_members, shares = recycled(len(groups.members), columns.shape[1]), groups.shares()
        upstream = d_sums.contiguous().numpy()

        def of_share(number: int) -> tuple[np.ndarray, np.ndarray]:
            d_layer = _zeros(*columns.shape), np.zeros(len(columns), np.float32)
            room = _zeros(1, columns.shape[1])
            _propagate(d_members, *d_layer, upstream, groups, *shares[number], columns, room)
            return d_layer

        d_columns, d_bias = map(sum, zip(*side_by_side(of_share, len(shares)), strict=True))
        d_vectors, d_weight = _zeros(*vectors.shape), recycled(vectors.shape[1], len(columns))
        add_rows(d_vectors, groups.members, d_members)
        _transpose(d_weight, d_columns)
        return *map(torch.from_numpy, (d_vectors, d_weight, d_bias)), None, None, None


def _upper_bounds(columns: np.ndarray, bias: np.ndarray) -> Packed:
    """The layer in bytes, with each feature raised by as much as rounding may take from it.

    Rounding to whole steps leaves errors with a deviation of a step over the root of 12. A vector's errors
    are multiplied by the feature's weights, and the weights' errors by the normalised vector.
    """
    bounds, deviations = Packed.of(columns, bias), _MARGIN / 12**0.5
    own = bounds.terms[:, : len(bias)]
    own[EXCESS] -= deviations * np.sqrt(np.vecdot(columns, columns)) / own[SCALE]
    own[BIAS] += deviations * columns.shape[1] ** 0.5 * own[SCALE]
    return bounds


def _zeros(rows: int, width: int) -> np.ndarray:
    array = recycled(rows, width)
    array.fill(0)
    return array


@compiled_kernel
def _transpose(out: np.ndarray, matrix: np.ndarray) -> None:
    transpose(out, matrix)


@_compiled
def _add_features(
    sums: np.ndarray,
    groups: _Groups,
    first: int,
    end: int,
    columns: np.ndarray,
    bias: np.ndarray,
    bounds: Packed,
    room: _Room,
) -> None:
    """Fill the sums of the groups from `first` up to `end`."""
    rows, rounded, estimates, found, _, values = room
    vectors, members, edges, active = groups
    cleared = first
    for top in range(edges[first], edges[end], len(rows)):
        count = min(len(rows), edges[end] - top)
        for row in range(count):
            _normalise(rows, row, vectors[members[top + row]])
            rounded.scales[row] = round_row(rounded.whole[row], rows[row])
        multiply(estimates, rounded.fours[:count], bounds.panels)
        for row in range(count):
            fetch_row(vectors, members, top + row + len(rows))
            while edges[cleared] <= top + row:
                clear(sums[cleared])
                cleared += 1
            candidates = _candidates(room, row, bounds.terms, len(bias))
            _four_dots(values, rows, row, columns, found[:candidates])
            for place in range(candidates):
                feature = found[place]
                value = values[place] + bias[feature]
                sums[cleared - 1, feature] += value * np.float32(value > 0)  # NaN stays NaN
                if len(active):
                    active[top + row, feature // _BITS] |= np.uint64(value > 0) << np.uint64(feature % _BITS)
    for group in range(cleared, end):
        clear(sums[group])


@_compiled
def _propagate(
    d_members: np.ndarray,
    d_columns: np.ndarray,
    d_bias: np.ndarray,
    d_sums: np.ndarray,
    groups: _Groups,
    first: int,
    end: int,
    columns: np.ndarray,
    row: np.ndarray,
) -> None:
    """Fill `d_members` for the groups from `first` up to `end`, and add to the layer's gradients."""
    vectors, members, edges, active = groups
    dim, width = vectors.shape[1], columns.shape[1]
    for group in range(first, end):
        for member in range(edges[group], edges[group + 1]):
            factor = _normalise(row, 0, vectors[members[member]])
            clear(d_members[member])
            for word in range(active.shape[1]):
                bits = active[member, word]
                while bits:
                    feature = word * _BITS + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    d = d_sums[group, feature]
                    d_bias[feature] += d
                    for i in range(0, width, LANES):
                        store(
                            d_members, member, i, load(d_members, member, i) + d * load(columns, feature, i)
                        )
                        store(d_columns, feature, i, load(d_columns, feature, i) + d * load(row, 0, i))
            mean, slope = (
                _total(d_members, member) / np.float32(dim),
                _dot(d_members, member, row, 0) / np.float32(dim),
            )
            for i in range(0, width, LANES):
                store(
                    d_members,
                    member,
                    i,
                    factor * (load(d_members, member, i) - mean - slope * load(row, 0, i)),
                )


@inlined
def _candidates(room: _Room, row: int, terms: np.ndarray, features: int) -> int:
    """List the features whose upper bound for this row is above zero, and return their number.

    Branches on bits are not foreseeable, so each entry gives up its lowest bit, and the rest queue again.
    """
    _, rounded, sums, found, pending, _ = room
    scale, words, count = rounded.scales[row], -(-features // _BITS), 0
    for word in range(words):
        bits = np.uint64(0)
        for i in range(word * _BITS, min((word + 1) * _BITS, terms.shape[1]), LANES):
            bound = add_scaled(load(terms, BIAS, i), load(sums, row, i), scale, terms, i)
            bits |= positive_lanes(bound) << np.uint64(i % _BITS)
        pending[word] = bits
    pending[words - 1] &= ~np.uint64(0) >> np.uint64(-features % _BITS)
    for word in range(words):
        bits = pending[word]
        found[count], pending[count] = word * _BITS, bits
        count += bits != 0
    place = 0
    while place < count:
        left, bits = found[place], pending[place]
        found[place] = left + lowest_bit(bits)
        rest = bits & (bits - np.uint64(1))
        found[count], pending[count] = left, rest
        count += rest != 0
        place += 1
    return count


@inlined
def _four_dots(
    values: np.ndarray, rows: np.ndarray, row: int, columns: np.ndarray, found: np.ndarray
) -> None:
    """A row times each of these columns. Four at a time share its loads, and keep the multipliers busy."""
    last = len(found) - 1
    for place in range(0, len(found), 4):
        a, b, c, d = (
            found[place],
            found[min(place + 1, last)],
            found[min(place + 2, last)],
            found[min(place + 3, last)],
        )
        x = load(rows, row, 0)
        s, t, u, v = (
            x * load(columns, a, 0),
            x * load(columns, b, 0),
            x * load(columns, c, 0),
            x * load(columns, d, 0),
        )
        for i in range(LANES, rows.shape[1], LANES):
            x = load(rows, row, i)
            s, t = s + x * load(columns, a, i), t + x * load(columns, b, i)
            u, v = u + x * load(columns, c, i), v + x * load(columns, d, i)
        values[place], values[place + 1], values[place + 2], values[place + 3] = (
            across(s),
            across(t),
            across(u),
            across(v),
        )


@kernel
def _normalise(rows: np.ndarray, row: int, vector: np.ndarray) -> np.float32:
    """Write the vector's layer norm to a row whose padding is zero. Returns the factor that scaled it."""
    blend(rows[row], vector, _ONE, False)
    mean = _total(rows, row) / np.float32(len(vector))
    for i in range(0, rows.shape[1], LANES):
        store(rows, row, i, leading(load(rows, row, i) - mean, len(vector) - i))
    factor = _ONE / np.sqrt(_dot(rows, row, rows, row) / np.float32(len(vector)) + np.float32(_EPSILON))
    for i in range(0, rows.shape[1], LANES):
        store(rows, row, i, load(rows, row, i) * factor)
    return factor


@inlined
def _total(matrix: np.ndarray, row: int) -> np.float32:
    total = load(matrix, row, 0)
    for i in range(LANES, matrix.shape[1], LANES):
        total = total + load(matrix, row, i)
    return across(total)


@inlined
def _dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> np.float32:
    total = load(left, i, 0) * load(right, j, 0)
    for k in range(LANES, left.shape[1], LANES):
        total = total + load(left, i, k) * load(right, j, k)
    return across(total)
