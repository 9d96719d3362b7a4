"""A linear layer and an LSTM that multiply in bytes. See `data_pipeline.simd.rounded`."""

from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import aligned
from data_pipeline.simd import compiled_kernel, inlined, sigmoid, tanh
from data_pipeline.simd.floats import LANES, fetch, larger, load, store
from data_pipeline.simd.rounded import BIAS, Packed, Rounded, add_scaled, multiply, round_row

#: So many rows are multiplied at a time, which keeps them in the cache.
_CACHED_ROWS = 48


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
        multiply(sums, block, panels)
        for row in range(len(block)):
            for i in range(0, out.shape[1], LANES):
                value = add_scaled(load(terms, BIAS, i), load(sums, row, i), scales[top + row], terms, i)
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
            multiply(input_sums, inputs.fours[: steps * alive], input_weight.panels)
            for first in range(0, steps * alive, alive):
                if time:  # before that, the states' scales of zero cancel whatever the sums hold
                    multiply(state_sums, states.fours[top : top + alive], state_weight.panels)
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
                # In a loop of their own, the rows need not wait for one another.
                for sequence in range(top, top + alive):
                    word = firsts[sequence] + time * step
                    states.scales[sequence] = round_row(
                        states.whole[sequence], out[word][left : left + width]
                    )
                time += 1


@inlined
def _gate(of_input: Any, of_state: Any, i: int) -> Any:
    """A register of a gate's values. Each source is its sums, their row, that row's scale, and its terms."""
    sums, row, scale, terms = of_input
    value = add_scaled(load(terms, BIAS, i), load(sums, row, i), scale, terms, i)
    sums, row, scale, terms = of_state
    return add_scaled(value, load(sums, row, i), scale, terms, i)


@inlined
def _copy(target: np.ndarray, target_row: int, source: np.ndarray, source_row: int) -> None:
    for i in range(source.shape[1]):
        target[target_row, i] = source[source_row, i]
