"""Adam with clipping, which leaves alone every weight, and every row of a table, that a step did not use."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam

_MOMENTS = ("mean", "square")


class Adam:
    """Its whole state is tensors with names, made at the start, so a checkpoint needs no pickle."""

    def __init__(self, weights: Mapping[str, Tensor], clip: float, lr_scale: Callable[[str], float]) -> None:
        """`lr_scale` gives a weight's learning rate, by its name, as a multiple of the step's."""
        self._weights = weights
        self._clip = clip
        self._lr_scales = {name: lr_scale(name) for name in weights}
        self.state = {f"{name}.steps": weight.new_zeros(()) for name, weight in weights.items()}
        for name, weight in weights.items():
            self.state |= {f"{name}.{moment}": torch.zeros_like(weight) for moment in _MOMENTS}

    @torch.no_grad()
    def step(self, lr: float) -> None:
        """Take a step, and clear the gradients. Sparse ones, as of word vectors, are not clipped."""
        dense: dict[float, list[tuple[Tensor, ...]]] = {}
        for name, weight in self._weights.items():
            if (gradient := weight.grad) is None:
                continue
            weight.grad = None
            whole = weight, *(self.state[f"{name}.{moment}"] for moment in _MOMENTS)
            steps = self.state[f"{name}.steps"]
            if not gradient.is_sparse:
                dense.setdefault(self._lr_scales[name], []).append((*whole, gradient, steps))
                continue
            gradient = gradient.coalesce()
            (rows,) = gradient.indices()
            parts = [tensor.index_select(0, rows) for tensor in whole]
            _update([(*parts, gradient.values(), steps)], lr * self._lr_scales[name], None)
            for tensor, part in zip(whole, parts, strict=True):
                tensor.index_copy_(0, rows, part)
        norm = torch.nn.utils.get_total_norm([entry[3] for entries in dense.values() for entry in entries])
        for scale, entries in dense.items():
            _update(entries, lr * scale, (norm / self._clip).clamp(min=1))


def _update(entries: list[tuple[Tensor, ...]], lr: float, divisor: Tensor | None) -> None:
    weights, means, squares, gradients, steps = map(list, zip(*entries, strict=True))
    tensors = weights, gradients, means, squares, list[Tensor](), steps
    usual = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False}
    adam(*tensors, fused=True, grad_scale=divisor, lr=lr, maximize=False, **usual)  # type: ignore[arg-type]
