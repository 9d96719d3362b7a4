"""The time loops of `torch.nn.GRU` and `torch.nn.LSTM` over packed sequences, compiled for a CPU.

PyTorch's own loops spend more time between steps than in them; benchmarks/baselines.py compares the two.
The equations and the order of the gates are PyTorch's.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import blend, compiled_kernel, kernel, product, sigmoid, tanh

_ONE = np.float32(1)


class Packing(NamedTuple):
    """Tokens in the order of PyTorch's `PackedSequence`: step by step, the longest sequence first.

    Sequences [a, b, c] and [d] are packed as [a, d, b, c], with `step_bounds` [0, 2, 3, 4].
    """

    rows: np.ndarray  #: (tokens,) each token's row in the table of inputs.
    step_bounds: np.ndarray  #: (steps + 1,) where each step's tokens start, and where the last ones end.

    def previous(self) -> np.ndarray:
        """(tokens,) the row of each token's previous state, where one initial state a sequence comes first.

        In the example above the states are [0, 0, a, d, b, c], so this gives [0, 1, 2, 4].
        """
        batch_sizes = np.diff(self.step_bounds)
        previous_sizes = np.append(batch_sizes[0], batch_sizes[:-1])
        return np.arange(len(self.rows)) + np.repeat(batch_sizes[0] - previous_sizes, batch_sizes)


class Sweep(torch.autograd.Function):
    """`Sweep.apply(inputs, weight_hh, bias_hh, packing)` gives (tokens, size) states, in packed order.

    `inputs` is a table of `W_ih x + b_ih`, so a word that recurs is projected only once. The cell is a GRU
    if `weight_hh` has 3 * size rows, and an LSTM if it has 4 * size.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, packing: Packing) -> Tensor:
        size = weight.shape[1]
        sequences = packing.step_bounds[1]
        gates = torch.empty(len(packing.rows), 4 * size)
        states, cells = torch.empty(2, sequences + len(packing.rows), size)
        states[:sequences] = cells[:sequences] = 0
        ctx.layout = (*packing, packing.previous())
        ctx.input_shape = inputs.shape
        _forward(*_arrays(inputs, weight.T, bias, gates, states, cells), *ctx.layout)
        ctx.save_for_backward(weight, gates, states, cells)
        return states[sequences:]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, states, cells = ctx.saved_tensors
        _, step_bounds, previous = ctx.layout
        d_inputs = torch.zeros(ctx.input_shape)
        d_hidden = torch.empty(len(gates), len(weight))  # This is the gradient of `W_hh h + b_hh`.
        d_states = torch.cat([torch.zeros(step_bounds[1], weight.shape[1]), upstream])
        gradients = d_inputs, d_hidden, d_states, torch.zeros_like(cells)
        _backward(*_arrays(weight, gates, states, cells, *gradients), *ctx.layout)
        d_weight = d_hidden.T @ states.index_select(0, torch.from_numpy(previous))
        return d_inputs, d_weight, d_hidden.sum(0), None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@kernel
def _quarters(row: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    return row[:size], row[size : 2 * size], row[2 * size : 3 * size], row[3 * size :]


@kernel
def _add_and_sigmoid(gates: np.ndarray, projected: np.ndarray) -> None:
    for i in range(len(gates)):
        gates[i] = sigmoid(gates[i] + projected[i])


@compiled_kernel
def _forward(
    inputs: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    step_bounds: np.ndarray,
    previous: np.ndarray,
) -> None:
    """Fill `states` and an LSTM's `cells`, and keep in `gates` what the backward pass needs."""
    size, width = weight.shape
    sequences = step_bounds[1]
    for step in range(len(step_bounds) - 1):
        start, end = step_bounds[step], step_bounds[step + 1]
        product(gates[start:end, :width], states[previous[start] :][: end - start], weight, False)
        for token in range(start, end):
            projected = inputs[rows[token]]
            new_input = projected[2 * size :]
            state = states[sequences + token]
            blend(gates[token], bias, _ONE, True)
            _add_and_sigmoid(gates[token, : 2 * size], projected)
            if width == 3 * size:
                reset, update, new_hidden, new = _quarters(gates[token], size)
                last = states[previous[token]]
                for i in range(size):
                    new[i] = tanh(new_input[i] + reset[i] * new_hidden[i])
                    state[i] = new[i] + update[i] * (last[i] - new[i])
            else:
                in_gate, forget, new, output = _quarters(gates[token], size)
                last, cell = cells[previous[token]], cells[sequences + token]
                _add_and_sigmoid(output, projected[3 * size :])
                for i in range(size):
                    new[i] = tanh(new[i] + new_input[i])
                    cell[i] = forget[i] * last[i] + in_gate[i] * new[i]
                for i in range(size):
                    state[i] = output[i] * tanh(cell[i])


@compiled_kernel
def _backward(
    weight: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    cells: np.ndarray,
    d_inputs: np.ndarray,
    d_hidden: np.ndarray,
    d_states: np.ndarray,
    d_cells: np.ndarray,
    rows: np.ndarray,
    step_bounds: np.ndarray,
    previous: np.ndarray,
) -> None:
    """Carry `d_states` back through time, and fill `d_inputs` and `d_hidden`."""
    width, size = weight.shape
    sequences = step_bounds[1]
    for step in range(len(step_bounds) - 2, -1, -1):
        start, end = step_bounds[step], step_bounds[step + 1]
        for token in range(start, end):
            d_state = d_states[sequences + token]
            if width == 3 * size:
                reset, update, new_hidden, new = _quarters(gates[token], size)
                d_reset, d_update, d_new, _ = _quarters(d_hidden[token], size)
                last, d_last = states[previous[token]], d_states[previous[token]]
                for i in range(size):
                    d_new[i] = d_state[i] * (_ONE - update[i]) * (_ONE - new[i] * new[i])
                    d_update[i] = d_state[i] * (last[i] - new[i]) * update[i] * (_ONE - update[i])
                for i in range(size):
                    d_reset[i] = d_new[i] * new_hidden[i] * reset[i] * (_ONE - reset[i])
                    d_last[i] += d_state[i] * update[i]
                blend(d_inputs[rows[token]], d_hidden[token], _ONE, True)
                for i in range(size):  # Unlike the input, the state reaches `new` through the reset gate.
                    d_new[i] *= reset[i]
            else:
                in_gate, forget, new, output = _quarters(gates[token], size)
                d_in_gate, d_forget, d_new, d_output = _quarters(d_hidden[token], size)
                last, d_last = cells[previous[token]], d_cells[previous[token]]
                cell, d_cell = cells[sequences + token], d_cells[sequences + token]
                for i in range(size):
                    squashed = tanh(cell[i])
                    d_output[i] = d_state[i] * squashed * output[i] * (_ONE - output[i])
                    d_cell[i] += d_state[i] * output[i] * (_ONE - squashed * squashed)
                for i in range(size):
                    d_in_gate[i] = d_cell[i] * new[i] * in_gate[i] * (_ONE - in_gate[i])
                    d_new[i] = d_cell[i] * in_gate[i] * (_ONE - new[i] * new[i])
                for i in range(size):
                    d_forget[i] = d_cell[i] * last[i] * forget[i] * (_ONE - forget[i])
                    d_last[i] = d_cell[i] * forget[i]
                blend(d_inputs[rows[token]], d_hidden[token], _ONE, True)
        product(d_states[previous[start] :][: end - start], d_hidden[start:end], weight, True)
