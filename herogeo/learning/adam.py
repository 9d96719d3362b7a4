"""Adam with clipping, which leaves alone every weight, and every row of a table, that a step did not use.

On short texts this step reads more memory than the rest of training. In float32 on a CPU it is therefore one
compiled pass. Elsewhere it is PyTorch's fused Adam, called so that the host never waits for the device.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from data_pipeline.simd import compiled_kernel
from herogeo.engines.passes import map_over_memory

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_ONLY_ROW = np.zeros(1, np.int64)


@dataclass
class _Slot:
    """One weight with all that Adam keeps for it."""

    weight: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor
    lr_scale: float

    @cached_property
    def as_one_row(self) -> list[np.ndarray]:
        """The weight, mean and square on a CPU, as views of the shape (1, size)."""
        return [tensor.detach().numpy().reshape(1, -1) for tensor in (self.weight, self.mean, self.square)]

    def count_step(self, lr: float) -> tuple[float, float]:
        """Count a step on a CPU. The results are its size and its correction for the square's bias."""
        counter = self.steps.numpy()
        steps = counter[()] = float(counter) + 1
        return lr * self.lr_scale / (1 - _BETA_1**steps), (1 - _BETA_2**steps) ** -0.5


_Updates = list[tuple[_Slot, Tensor]]


class Adam:
    """Adam (Kingma and Ba 2015) with PyTorch's constants, for dense and sparse gradients.

    Args:
        weights: the parameters by name, all on one device. They must stay where they are in memory.
        clip: the largest norm of all dense gradients together; 0 means no clipping. Sparse gradients, such
            as those of word vectors, are never clipped.
        lr_scale: gives a weight's learning rate, by its name, as a multiple of the step's.

    `state` holds the whole state as named tensors, made at the start, so a checkpoint needs no pickle.
    """

    def __init__(self, weights: Mapping[str, Tensor], clip: float, lr_scale: Callable[[str], float]) -> None:
        self._clip = clip
        self._slots = []
        self.state: dict[str, Tensor] = {}
        for name, weight in weights.items():
            steps = weight.new_zeros((), dtype=torch.float32)
            slot = _Slot(weight, _zeros_like(weight), _zeros_like(weight), steps, lr_scale(name))
            self._slots.append(slot)
            self.state |= {f"{name}.steps": steps, f"{name}.mean": slot.mean, f"{name}.square": slot.square}
        self._is_compiled = all(map(_can_compile, weights.values()))

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Update every weight that has a gradient, at this learning rate, and clear the gradients."""
        dense: _Updates = []
        sparse: _Updates = []
        for slot in self._slots:
            if (gradient := slot.weight.grad) is not None:
                (sparse if gradient.is_sparse else dense).append((slot, gradient))
                slot.weight.grad = None
        (_compiled_step if self._is_compiled else _torch_step)(dense, sparse, lr, self._clip)


def _can_compile(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous()


def _zeros_like(weight: Tensor) -> Tensor:
    """NumPy's zeros cost nothing until they are written, which the first steps do on all threads."""
    if _can_compile(weight):
        return torch.from_numpy(np.zeros(weight.shape, np.float32))
    return torch.zeros_like(weight)


def _compiled_step(dense: _Updates, sparse: _Updates, lr: float, clip: float) -> None:
    gradients = [gradient.numpy().reshape(1, -1) for _, gradient in dense]
    norm = sum(map_over_memory(lambda row: float(np.vdot(row, row)), gradients)) ** 0.5 if clip else 0.0
    factor = clip / norm if norm > clip else 1.0
    calls = []
    for slot, gradient in sparse:
        summed = gradient.coalesce()
        tables = [array.reshape(len(slot.weight), -1) for array in slot.as_one_row]
        values = summed.values().contiguous().numpy().reshape(-1, tables[0].shape[1])
        calls.append((*tables, summed.indices()[0].numpy(), values, 1.0, *slot.count_step(lr)))
    for (slot, _), values in zip(dense, gradients, strict=True):
        calls.append((*slot.as_one_row, _ONLY_ROW, values, factor, *slot.count_step(lr)))
    map_over_memory(lambda arguments: _update_rows(*arguments), calls)
    torch.autograd.graph.increment_version([slot.weight for slot, _ in dense + sparse])


@compiled_kernel
def _update_rows(
    weight: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    factor: float,
    step_size: float,
    correction: float,
) -> None:
    """Adam on these rows. Row `rows[i]` has the gradient `factor * gradient[i]`."""
    f = np.float32
    for place in range(len(rows)):
        w, m, v, given = weight[rows[place]], mean[rows[place]], square[rows[place]], gradient[place]
        for i in range(len(given)):
            g = f(factor) * given[i]
            new_mean = f(_BETA_1) * m[i] + f(1 - _BETA_1) * g
            new_square = f(_BETA_2) * v[i] + f(1 - _BETA_2) * g * g
            w[i] -= f(step_size) * new_mean / (f(correction) * np.sqrt(new_square) + f(_EPSILON))
            m[i] = new_mean
            v[i] = new_square


def _torch_step(dense: _Updates, sparse: _Updates, lr: float, clip: float) -> None:
    if clip and dense:
        # Fused Adam's own `grad_scale` would save this pass, but MPS has ignored it.
        gradients = [gradient for _, gradient in dense]
        torch._foreach_div_(gradients, (torch.nn.utils.get_total_norm(gradients) / clip).clamp(min=1))
    for scale in {slot.lr_scale for slot, _ in dense}:
        _fused_adam([update for update in dense if update[0].lr_scale == scale], lr * scale)
    for slot, gradient in sparse:
        rows, values = _summed_by_row(gradient)
        tables = slot.weight, slot.mean, slot.square
        weight, mean, square = (table.index_select(0, rows) for table in tables)
        _fused_adam([(replace(slot, weight=weight, mean=mean, square=square), values)], lr * slot.lr_scale)
        for table, part in zip(tables, (weight, mean, square), strict=True):
            table.index_copy_(0, rows, part)


def _summed_by_row(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """A sparse gradient's rows, each with its whole gradient. A repeated row gets the same update each time.

    `coalesce` would drop the repeats, and the host would have to wait to learn how many rows are left.
    """
    rows, values = gradient._indices()[0], gradient._values()
    first = torch.searchsorted(rows.sort().values, rows)
    return rows, torch.zeros_like(values).index_add_(0, first, values).index_select(0, first)


def _fused_adam(updates: _Updates, lr: float) -> None:
    rows = [(slot.weight, gradient, slot.mean, slot.square, slot.steps) for slot, gradient in updates]
    weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
    tensors = weights, gradients, means, squares, list[Tensor](), steps
    usual = {"beta1": _BETA_1, "beta2": _BETA_2, "eps": _EPSILON, "weight_decay": 0, "amsgrad": False}
    adam(*tensors, fused=True, lr=lr, maximize=False, **usual)  # type: ignore[arg-type]
