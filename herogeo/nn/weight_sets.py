"""One parameter across an encoder's weight sets, such as the Bi-GRUs of the attribute variant's labels."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import compiled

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
        return chosen if self.shared is None else [weight + self.shared for weight in chosen]

    @torch.no_grad()
    def copy_from(self, other: "WeightSets") -> None:
        """Give each set the value of the other's set with the same name, or else the mean of the other's."""
        values = dict(zip(other.own, other.values(range(len(other.own))), strict=True))
        mean = _mean(list(values.values()))
        for name, weight in self.own.items():
            weight.copy_(values.get(name, mean) - (0 if self.shared is None else mean))
        if self.shared is not None:
            self.shared.copy_(mean)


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


@compiled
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
