"""The scatter engine's Bi-GRU: about thirty PyTorch operations for each wave (see `waves.py`).

The backward pass is written out, because autograd would make a gradient as large as all the vectors, and
one as large as all the weights, for every wave. `d_x` is the loss's gradient with respect to `x`.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from herogeo.engines import reference
from herogeo.engines.forest import CANDIDATE, RESET, UPDATE
from herogeo.engines.grouped import add_matrix_gradients, grouped_product, new_matrices, transposed_copy
from herogeo.engines.interface import is_autocast_on
from herogeo.engines.levels import CustomLevels, Parents, encode_levels
from herogeo.engines.schedule import Schedule
from herogeo.engines.waves import TABLE_START, Wave, plan_waves

_sigmoid_backward, _tanh_backward = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
#: In this order, the gates that a first step needs are adjacent, and so are those that read h itself.
_GATE_ORDER = RESET, UPDATE, CANDIDATE


def encode_waves(words: Tensor, plan: Schedule, weights: Tensor) -> Tensor:
    """(rows, dim): a schedule's table, from its first rows. It is computed in the weights' type."""
    recording = torch.is_grad_enabled() and (words.requires_grad or weights.requires_grad)
    return _Waves.apply(words.to(weights.dtype), weights, plan, recording).to(words.dtype)


def _by_direction(weights: Tensor) -> Tensor:
    """(2 sets, 3 half, 3 half): a matrix for each set and direction, with its gates in `_GATE_ORDER`."""
    sets, height, _ = weights.shape
    gates = weights.unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
    out = new_matrices(weights, sets, 2, height, height)
    return torch.cat([gates[which] for which in _GATE_ORDER], -1, out=out).flatten(0, 1)


def _by_set(matrices: Tensor) -> Tensor:
    """The inverse of `_by_direction`."""
    gates = matrices.unflatten(0, (-1, 2)).transpose(1, 2).chunk(3, -1)
    sets, height, _, half = gates[0].shape
    out = new_matrices(matrices, sets, height, 3, 2, half)
    return torch.stack([gates[_GATE_ORDER.index(which)] for which in range(3)], 2, out=out).flatten(2)


class _Matrices(NamedTuple):
    """The parts of `_by_direction`'s matrices by which the steps multiply, as views."""

    first: Tensor  #: (2 sets, dim, 2 half): from x to z and c
    gates: Tensor  #: (2 sets, 3 half, 2 half): from [x ; h] to r and z
    candidate: Tensor  #: (2 sets, 3 half, half): from [x ; h ⊙ r] to c

    @classmethod
    def of(cls, whole: Tensor) -> "_Matrices":
        half = whole.shape[2] // 3
        return cls(whole[:, : 2 * half, half:], whole[..., : 2 * half], whole[..., 2 * half :])


def _without_autocast(method: Callable) -> Callable:
    def run(context: Any, tensor: Tensor, *others: Any) -> Any:
        with torch.autocast(tensor.device.type, enabled=False) if is_autocast_on(tensor) else nullcontext():
            return method(context, tensor, *others)

    return run


class _Waves(torch.autograd.Function):
    @staticmethod
    @_without_autocast
    def forward(context: Any, words: Tensor, weights: Tensor, plan: Schedule, recording: bool) -> Tensor:
        waves = plan_waves(plan, words.device)
        whole = _by_direction(weights)
        matrices = _Matrices.of(whole)
        memory = words.new_empty(waves[-1].states.stop, words.shape[1] // 2)
        memory[: waves[0].states.start].zero_()
        table = _table(memory, waves)
        table[: len(words)] = words
        tapes = []
        for wave in waves:
            states = memory[wave.states]
            tiled_states = states.unflatten(0, (len(wave.tile_set), -1))
            inputs = memory.index_select(0, wave.reads).view(*tiled_states.shape[:2], -1)
            step = _first_step if wave.is_first else _later_step
            tape = step(inputs, matrices, wave.tile_set, tiled_states)
            memory.index_add_(0, wave.means, states / wave.arity)
            tapes.append(tape if recording else ())
        context.save_for_backward(words, weights, whole, *(tensor for tape in tapes for tensor in tape))
        context.plan = plan
        context.waves = list(zip(waves, map(len, tapes), strict=True))
        return table.clone()

    @staticmethod
    @_without_autocast
    def backward(context: Any, d_table: Tensor) -> tuple[Tensor | None, ...]:
        words, weights, whole, *saved = context.saved_tensors
        if torch.is_grad_enabled():
            return *_differentiable_gradients(words, weights, context.plan, d_table), None, None
        transposed = _Matrices(*(part.mT for part in _Matrices.of(transposed_copy(whole).mT)))
        d_whole = new_matrices(whole, *whole.shape).zero_()
        d_matrices = _Matrices.of(d_whole)
        waves = [wave for wave, _ in context.waves]
        half = words.shape[1] // 2
        d_memory = words.new_zeros(waves[-1].states.stop, half)
        _table(d_memory, waves).copy_(d_table)
        for wave, tape_length in reversed(context.waves):
            tape = saved[-tape_length:]
            del saved[-tape_length:]
            d_states = d_memory[wave.states].addcdiv_(d_memory.index_select(0, wave.means), wave.arity)
            step = _first_step_backward if wave.is_first else _later_step_backward
            d_inputs = step(
                d_states.view(len(wave.tile_set), -1, half), tape, wave.tile_set, transposed, d_matrices
            )
            d_memory.index_add_(0, wave.reads, d_inputs.view(-1, half))
        return _table(d_memory, waves)[: len(words)], _by_set(d_whole), None, None


def _table(memory: Tensor, waves: list[Wave]) -> Tensor:
    return memory[TABLE_START : waves[0].states.start].view(-1, 2 * memory.shape[1])


def _first_step(x: Tensor, matrices: _Matrices, sets: Tensor, states: Tensor) -> list[Tensor]:
    """Equation 2 from a zero state: h = z ⊙ c. Fills `states`, and returns the backward pass's tape."""
    # On a CPU, activations are several times as fast on contiguous rows.
    z, c = grouped_product(x, matrices.first, sets).unflatten(2, (2, -1)).movedim(2, 0).contiguous()
    torch.mul(z.sigmoid_(), c.tanh_(), out=states)
    return [x, z, c]


def _first_step_backward(
    d_h: Tensor, tape: list[Tensor], sets: Tensor, transposed: _Matrices, d_matrices: _Matrices
) -> Tensor:
    x, z, c = tape
    d_gates = torch.cat([_sigmoid_backward(d_h * c, z), _tanh_backward(d_h * z, c)], -1)
    add_matrix_gradients(d_matrices.first, x, sets, d_gates)
    return grouped_product(d_gates, transposed.first, sets)


def _later_step(x_h: Tensor, matrices: _Matrices, sets: Tensor, states: Tensor) -> list[Tensor]:
    """Equation 2, for rows [x ; h]. Fills `states`, and returns the backward pass's tape."""
    x, h = x_h.tensor_split([2 * states.shape[-1]], -1)
    gates = grouped_product(x_h, matrices.gates, sets).sigmoid_()
    r, z = gates.chunk(2, -1)
    x_hr = torch.cat([x, h * r], -1)
    c = grouped_product(x_hr, matrices.candidate, sets).tanh_()
    torch.lerp(h, c, z, out=states)
    return [x_h, x_hr, gates, c]


def _later_step_backward(
    d_h: Tensor, tape: list[Tensor], sets: Tensor, transposed: _Matrices, d_matrices: _Matrices
) -> Tensor:
    x_h, x_hr, gates, c = tape
    dim = gates.shape[-1]
    h = x_h[..., dim:]
    r, z = gates.chunk(2, -1)
    d_h_z = d_h * z
    d_c = _tanh_backward(d_h_z, c)
    d_inputs = grouped_product(d_c, transposed.candidate, sets)
    d_hr = d_inputs[..., dim:]
    d_gates = torch.empty_like(gates)
    d_r, d_z = d_gates.chunk(2, -1)
    torch.mul(d_h, c - h, out=d_z)
    torch.mul(d_hr, h, out=d_r)
    d_gates = _sigmoid_backward(d_gates, gates)
    # This turns the gradient of [x ; h ⊙ r] into that of [x ; h], in place.
    torch.addcmul(d_h - d_h_z, d_hr, r, out=d_hr)
    add_matrix_gradients(d_matrices.gates, x_h, sets, d_gates)
    add_matrix_gradients(d_matrices.candidate, x_hr, sets, d_c)
    return grouped_product(d_gates, transposed.gates, sets, add_to=d_inputs)


def _differentiable_gradients(
    words: Tensor, weights: Tensor, plan: Schedule, d_table: Tensor
) -> list[Tensor | None]:
    """For a second derivative, autograd goes through the reference engine's equations instead."""

    def aggregate(weight: Tensor, x: Tensor, index: Tensor, dim_size: int) -> Tensor:
        return reference.aggregate(list(x.unflatten(0, (dim_size, -1)).unbind(1)), weight)

    # Through aliases, or the weights would also get what flows through `words`, if those depend on them.
    words, weights = words.view_as(words), weights.view_as(weights)
    levels = CustomLevels(Parents.of(plan), [partial(aggregate, weight) for weight in weights], words.device)
    wanted = [tensor for tensor in (words, weights) if tensor.requires_grad]
    found = iter(torch.autograd.grad(encode_levels(words, plan, levels), wanted, d_table, create_graph=True))
    return [next(found) if tensor.requires_grad else None for tensor in (words, weights)]
