"""The time loops of `torch.nn.GRU` and `torch.nn.LSTM` over packed sequences, compiled for a CPU.

PyTorch's own spend far longer between steps than in them. Rows are in packed order, and `edges` bounds
each step's. `states` and `memory` start with one zero row a sequence, and `before` is each row's last state.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import blend, compiled_kernel, kernel, product, sigmoid, tanh

_ONE = np.float32(1)


class Sweep(torch.autograd.Function):
    """Row `i` reads `inputs[rows[i]]`, which is projected already. The weight's shape tells the cell."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, *layout: np.ndarray) -> Tensor:
        rows, edges, before = layout
        size, first = weight.shape[1], edges[1]
        gates = torch.empty(len(rows), 4 * size)
        states, memory = torch.empty(2, first + len(rows), size)
        states[:first] = memory[:first] = 0
        _forward(*_arrays(inputs, weight.T, bias, gates, states, memory), rows, edges, before)
        ctx.save_for_backward(weight, gates, states, memory)
        ctx.layout, ctx.inputs = layout, inputs.shape
        return states[first:]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, states, memory = ctx.saved_tensors
        rows, edges, before = ctx.layout
        d_states = torch.cat([torch.zeros(edges[1], weight.shape[1]), upstream])
        d_inputs, d_sums = torch.zeros(ctx.inputs), torch.empty(len(rows), len(weight))
        gradients = d_inputs, d_sums, d_states, torch.zeros_like(memory)
        _backward(*_arrays(weight, gates, states, memory, *gradients), rows, edges, before)
        d_weight = d_sums.T @ states.index_select(0, torch.from_numpy(before))
        return d_inputs, d_weight, d_sums.sum(0), None, None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@kernel
def _quarters(row: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    return row[:size], row[size : 2 * size], row[2 * size : 3 * size], row[3 * size :]


@kernel
def _open(gates: np.ndarray, given: np.ndarray) -> None:
    for i in range(len(gates)):
        gates[i] = sigmoid(gates[i] + given[i])


@compiled_kernel
def _forward(
    inputs: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    memory: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    before: np.ndarray,
) -> None:
    size, width = weight.shape
    for step in range(len(edges) - 1):
        start, end = edges[step], edges[step + 1]
        product(gates[start:end, :width], states[before[start] :][: end - start], weight, False)
        for row in range(start, end):
            given, state = inputs[rows[row]], states[edges[1] + row]
            blend(gates[row], bias, _ONE, True)
            _open(gates[row, : 2 * size], given)
            third = given[2 * size :]
            if width == 3 * size:
                reset, keep, recalled, new = _quarters(gates[row], size)
                last = states[before[row]]
                for i in range(size):
                    new[i] = tanh(third[i] + reset[i] * recalled[i])
                    state[i] = new[i] + keep[i] * (last[i] - new[i])
            else:
                write, keep, new, show = _quarters(gates[row], size)
                last, cell = memory[before[row]], memory[edges[1] + row]
                _open(show, given[3 * size :])
                for i in range(size):
                    new[i] = tanh(new[i] + third[i])
                    cell[i] = keep[i] * last[i] + write[i] * new[i]
                for i in range(size):
                    state[i] = show[i] * tanh(cell[i])


@compiled_kernel
def _backward(
    weight: np.ndarray,
    gates: np.ndarray,
    states: np.ndarray,
    memory: np.ndarray,
    d_inputs: np.ndarray,
    d_sums: np.ndarray,
    d_states: np.ndarray,
    d_memory: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    before: np.ndarray,
) -> None:
    width, size = weight.shape
    for step in range(len(edges) - 2, -1, -1):
        start, end = edges[step], edges[step + 1]
        for row in range(start, end):
            d_state = d_states[edges[1] + row]
            if width == 3 * size:
                reset, keep, recalled, new = _quarters(gates[row], size)
                d_reset, d_keep, d_new, _ = _quarters(d_sums[row], size)
                last, d_last = states[before[row]], d_states[before[row]]
                for i in range(size):
                    d_new[i] = d_state[i] * (_ONE - keep[i]) * (_ONE - new[i] * new[i])
                    d_keep[i] = d_state[i] * (last[i] - new[i]) * keep[i] * (_ONE - keep[i])
                for i in range(size):
                    d_reset[i] = d_new[i] * recalled[i] * reset[i] * (_ONE - reset[i])
                    d_last[i] += d_state[i] * keep[i]
                blend(d_inputs[rows[row]], d_sums[row], _ONE, True)
                for i in range(size):  # the state's share of the new value passed the reset gate
                    d_new[i] *= reset[i]
            else:
                write, keep, new, show = _quarters(gates[row], size)
                d_write, d_keep, d_new, d_show = _quarters(d_sums[row], size)
                last, d_last = memory[before[row]], d_memory[before[row]]
                cell, d_cell = memory[edges[1] + row], d_memory[edges[1] + row]
                for i in range(size):
                    shown = tanh(cell[i])
                    d_show[i] = d_state[i] * shown * show[i] * (_ONE - show[i])
                    d_cell[i] += d_state[i] * show[i] * (_ONE - shown * shown)
                for i in range(size):
                    d_write[i] = d_cell[i] * new[i] * write[i] * (_ONE - write[i])
                    d_new[i] = d_cell[i] * write[i] * (_ONE - new[i] * new[i])
                for i in range(size):
                    d_keep[i] = d_cell[i] * last[i] * keep[i] * (_ONE - keep[i])
                    d_last[i] = d_cell[i] * keep[i]
                blend(d_inputs[rows[row]], d_sums[row], _ONE, True)
        product(d_states[before[start] :][: end - start], d_sums[start:end], weight, True)
