"""One parameter across an encoder's weight sets, such as the Bi-GRUs of the attribute variant's labels."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import compiled_kernel
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.passes import MOST_THREADS, map_over_memory

#: The number of a label that has no weight set. It gets the mean of all the sets.
UNSEEN = -1


class WeightSets(NamedTuple):
    """A set's value is `own[name]`, plus `shared` if there is one."""

    own: dict[str, Tensor]
    shared: Tensor | None

    def values(self, numbers: Sequence[int]) -> Sequence[Tensor]:
        """The values of the sets with these numbers. The other sets get no gradient, unless one is UNSEEN."""
        own = list(self.own.values())
        chosen = [_mean(own) if number == UNSEEN else own[number] for number in numbers]
        if self.shared is None:
            return chosen
        if self.shared.is_cpu and self.shared.dtype == torch.float32:
            return _AddShared.apply(self.shared, *chosen)
        return (torch.stack(chosen) + self.shared).unbind()

    @torch.no_grad()
    def copy_from(self, other: "WeightSets") -> None:
        """Give each set the value of the other's set with the same name, or else the mean of the other's."""
        values = dict(zip(other.own, other.values(range(len(other.own))), strict=True))
        mean = _mean(list(values.values()))
        for name, weight in self.own.items():
            weight.copy_(values.get(name, mean) - (0 if self.shared is None else mean))
        if self.shared is not None:
            self.shared.copy_(mean)


class _AddShared(torch.autograd.Function):
    """`shared` plus each difference. With plain sums, autograd would copy every difference's gradient."""

    @staticmethod
    def forward(context: Any, shared: Tensor, *differences: Tensor) -> tuple[Tensor, ...]:
        sums = recycled(len(differences), *shared.shape)
        common = shared.numpy()
        terms = [difference.numpy() for difference in differences]
        map_over_memory(lambda place: np.add(terms[place], common, sums[place, ...]), range(len(terms)))
        return torch.from_numpy(sums).unbind()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        if torch.is_grad_enabled():  # A second derivative is wanted.
            return reduce(torch.add, gradients), *gradients
        terms = [gradient.numpy() for gradient in gradients]
        # The groups do not depend on the number of threads, so neither does the rounding.
        groups = [terms[first::MOST_THREADS] for first in range(min(MOST_THREADS, len(terms)))]
        return torch.from_numpy(_total(map_over_memory(_total, groups))), *gradients


def _total(arrays: list[np.ndarray]) -> np.ndarray:
    total = arrays[0].copy()
    for array in arrays[1:]:
        total += array
    return total


def engine_keys(
    leaf: np.ndarray, weight_set: np.ndarray, is_word: np.ndarray, sets: int
) -> tuple[np.ndarray, list[int]]:
    """Each node's `Forest.key`, and the sets in use, which the parents' keys number in order of appearance.

    `leaf` has each word's row among the leaves, and `weight_set` each node's set, or UNSEEN.
    """
    if len(leaf) != np.count_nonzero(is_word) or len(weight_set) != len(is_word):
        raise ValueError("each word needs a leaf, and each node a label")
    key = np.empty(len(is_word), np.int64)
    used = np.empty(sets + 1, np.int64)
    given = (np.ascontiguousarray(array, np.int64) for array in (leaf, weight_set))
    count = _fill_keys(*given, is_word, key, used, np.full(sets + 1, -1))
    return key, used[:count].tolist()


@compiled_kernel
def _fill_keys(
    leaf: np.ndarray,
    weight_set: np.ndarray,
    is_word: np.ndarray,
    key: np.ndarray,
    used: np.ndarray,
    place: np.ndarray,
) -> int:
    words = count = 0
    for node in range(len(key)):
        if is_word[node]:
            key[node] = leaf[words]
            words += 1
            continue
        number = weight_set[node]
        if not UNSEEN <= number < len(place) - 1:
            raise ValueError("a node's label is not one of the encoder's")
        if place[number] < 0:
            place[number] = count
            used[count] = number
            count += 1
        key[node] = place[number]
    return count


def _mean(weights: Sequence[Tensor]) -> Tensor:
    return reduce(torch.add, weights) / len(weights)
