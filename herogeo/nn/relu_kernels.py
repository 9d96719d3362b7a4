"""The compiled loops of `relu_sums`, which also normalise each vector."""

from functools import partial
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, run_lengths
from data_pipeline.simd import blend, compiled_kernel, inlined, kernel, product, transpose
from data_pipeline.simd.floats import LANES, across, leading, load, lowest_bit, positive_lanes, store
from data_pipeline.simd.rounded import BIAS, Packed, Rounded, add_scaled, multiply, round_row
from herogeo.engines.cpu import buffers, kernels
from herogeo.engines.cpu.buffers import clear
from herogeo.engines.cpu.kernels import fetch_row
from herogeo.engines.cpu.memory import recycled

#: So many vectors are estimated at a time, which keeps their sums in the cache.
ROWS_AT_ONCE = 24
#: As in PyTorch's layer norm.
_EPSILON = 1e-5
#: A feature is a whole number of steps, so many to the unit. Then float64 adds any 2**25 units exactly.
_STEPS = np.float32(2**28)
_BITS = 64
_ONE = np.float32(1)
_compiled = partial(compiled_kernel, helpers=(buffers.__file__, kernels.__file__))


class Uses(NamedTuple):
    """The groups of each vector: `vectors[rows[i]]` has the uses from `edges[i]` up to `edges[i + 1]`."""

    vectors: np.ndarray
    rows: np.ndarray
    edges: np.ndarray
    group: np.ndarray  #: (uses,)
    times: np.ndarray  #: (uses,) how often that group has the vector
    #: (rows, features / 64) uint64, with a bit set for each feature above zero. Empty without gradients.
    active: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, members: np.ndarray, sizes: np.ndarray, bits: int) -> "Uses":
        """For groups of these sizes, with room for so many bits of each row."""
        pairs, times = run_lengths(np.sort(members << 32 | np.arange(len(sizes)).repeat(sizes)))
        rows, uses = run_lengths(pairs >> 32)
        active = np.zeros((len(rows), -(-bits // _BITS)), np.uint64)
        return cls(vectors, rows, bounds(uses), pairs & 0xFFFFFFFF, times, active)


class Room(NamedTuple):
    """What one thread works in."""

    normalised: np.ndarray  #: a few vectors, with zeros in their padding
    rounded: Rounded
    estimates: np.ndarray  #: their products with the layer, in integers
    found: np.ndarray  #: one vector's candidates
    pending: np.ndarray  #: for each of those, a bit for it and for others near it
    values: np.ndarray  #: and its product with the vector

    @classmethod
    def for_layer(cls, columns: np.ndarray, limits: Packed) -> "Room":
        """The lists are a little longer than the layer, as they are written ahead of their ends."""
        shape = ROWS_AT_ONCE, columns.shape[1]
        lists = (np.empty(len(columns) + 4, kind) for kind in (np.int64, np.uint64, np.float32))
        return cls(zeros(*shape), Rounded.empty(*shape), limits.room_for_sums(ROWS_AT_ONCE), *lists)


def zeros(rows: int, width: int) -> np.ndarray:
    """Like `np.zeros`, for float32, in memory that is used again."""
    array = recycled(rows, width)
    array.fill(0)
    return array


@compiled_kernel
def transpose_into(out: np.ndarray, matrix: np.ndarray) -> None:
    """`transpose`, for Python."""
    transpose(out, matrix)


@_compiled
def add_features(
    sums: np.ndarray,
    uses: Uses,
    first: int,
    step: int,
    columns: np.ndarray,
    bias: np.ndarray,
    limits: Packed,
    room: Room,
) -> None:
    """Add the features of every `step`th block of rows, from `first` on, that `limits` do not rule out."""
    normalised, rounded, estimates, found, _, values = room
    for top in range(first * ROWS_AT_ONCE, len(uses.rows), step * ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, len(uses.rows) - top)
        for row in range(count):
            _normalise(normalised, row, uses.vectors[uses.rows[top + row]])
            rounded.scales[row] = round_row(rounded.whole[row], normalised[row])
        multiply(estimates, rounded.fours[:count], limits.panels)
        for row in range(count):
            fetch_row(uses.vectors, uses.rows, top + row + step * ROWS_AT_ONCE)
            features = found[: _candidates(room, row, limits.terms, len(bias))]
            _four_dots(values, normalised, row, columns, features)
            for place in range(len(features)):
                values[place] = _relu_in_steps(values[place] + bias[np.uint64(features[place])])
            for place in range(len(features) if uses.active.size else 0):
                word, bit = features[place] // _BITS, np.uint64(features[place] % _BITS)
                uses.active[top + row, word] |= np.uint64(values[place] > 0) << bit
            for use in range(uses.edges[top + row], uses.edges[top + row + 1]):
                total, times = sums[uses.group[use]], np.float64(uses.times[use])
                for place in range(len(features)):
                    total[np.uint64(features[place])] += times * values[place]


@_compiled
def add_all_features(
    sums: np.ndarray,
    uses: Uses,
    first: int,
    step: int,
    weight: np.ndarray,
    bias: np.ndarray,
    normalised: np.ndarray,
    values: np.ndarray,
) -> None:
    """`add_features`, with none ruled out. The last two arguments are room for a block of rows."""
    for top in range(first * ROWS_AT_ONCE, len(uses.rows), step * ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, len(uses.rows) - top)
        for row in range(count):
            _normalise(normalised, row, uses.vectors[uses.rows[top + row]])
        product(values[:count], normalised[:count, : len(weight)], weight, False)
        for row in range(count):
            for use in range(uses.edges[top + row], uses.edges[top + row + 1]):
                total, times, own = sums[uses.group[use]], np.float64(uses.times[use]), values[row]
                for feature in range(len(bias)):
                    total[feature] += times * _relu_in_steps(own[feature] + bias[feature])


@_compiled
def propagate(
    d_vectors: np.ndarray,
    d_columns: np.ndarray,
    d_bias: np.ndarray,
    d_sums: np.ndarray,
    uses: Uses,
    first: int,
    step: int,
    columns: np.ndarray,
    room: np.ndarray,
) -> None:
    """Add to the layer's gradients, and fill `d_vectors` up to its last row that is used.

    The two rows of `room` hold a normalised vector and its gradient.
    """
    dim, width = np.float32(d_vectors.shape[1]), columns.shape[1]
    for top in range(first * ROWS_AT_ONCE, len(uses.rows), step * ROWS_AT_ONCE):
        for place in range(top, min(top + ROWS_AT_ONCE, len(uses.rows))):
            fetch_row(uses.vectors, uses.rows, place + 2)
            row = uses.rows[place]
            factor = _normalise(room, 0, uses.vectors[row])
            clear(room[1])
            for word in range(uses.active.shape[1]):
                bits = uses.active[place, word]
                while bits:
                    feature, d = word * _BITS + lowest_bit(bits), np.float32(0)
                    bits &= bits - np.uint64(1)
                    for use in range(uses.edges[place], uses.edges[place + 1]):
                        d += np.float32(uses.times[use]) * d_sums[uses.group[use], feature]
                    d_bias[feature] += d
                    for i in range(0, width, LANES):
                        store(room, 1, i, load(room, 1, i) + d * load(columns, feature, i))
                        store(d_columns, feature, i, load(d_columns, feature, i) + d * load(room, 0, i))
            mean, slope = _total(room, 1) / dim, _dot(room, 0, 1) / dim
            for i in range(0, width, LANES):
                store(room, 1, i, load(room, 1, i) - mean - slope * load(room, 0, i))
            blend(d_vectors[row], room[1], factor, False)
            for unused in range(uses.rows[place - 1] + 1 if place else 0, row):
                clear(d_vectors[unused])


@inlined
def _relu_in_steps(value: np.float32) -> np.float32:
    """NaN stays NaN."""
    return np.rint(value * _STEPS) * (np.float32(value > 0) / _STEPS)


@inlined
def _candidates(room: Room, row: int, terms: np.ndarray, features: int) -> int:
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
        a, b = found[place], found[min(place + 1, last)]
        c, d = found[min(place + 2, last)], found[min(place + 3, last)]
        x = load(rows, row, 0)
        s, t = x * load(columns, a, 0), x * load(columns, b, 0)
        u, v = x * load(columns, c, 0), x * load(columns, d, 0)
        for i in range(LANES, rows.shape[1], LANES):
            x = load(rows, row, i)
            s, t = s + x * load(columns, a, i), t + x * load(columns, b, i)
            u, v = u + x * load(columns, c, i), v + x * load(columns, d, i)
        values[place], values[place + 1] = across(s), across(t)
        values[place + 2], values[place + 3] = across(u), across(v)


@kernel
def _normalise(rows: np.ndarray, row: int, vector: np.ndarray) -> np.float32:
    """Write the vector's layer norm to a row whose padding is zero. Returns the factor that scaled it."""
    blend(rows[row], vector, _ONE, False)
    mean = _total(rows, row) / np.float32(len(vector))
    for i in range(0, rows.shape[1], LANES):
        store(rows, row, i, leading(load(rows, row, i) - mean, len(vector) - i))
    factor = _ONE / np.sqrt(_dot(rows, row, row) / np.float32(len(vector)) + np.float32(_EPSILON))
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
def _dot(matrix: np.ndarray, row: int, other: int) -> np.float32:
    total = load(matrix, row, 0) * load(matrix, other, 0)
    for i in range(LANES, matrix.shape[1], LANES):
        total = total + load(matrix, row, i) * load(matrix, other, i)
    return across(total)
