"""CP-APR (Chi and Kolda 2012) of a sparse three-way tensor of counts, by multiplicative updates."""

from functools import partial
from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled

#: The floor of every divisor.
_TINY = 1e-100


class SparseTensor(NamedTuple):
    """A three-way tensor in coordinate form."""

    indices: np.ndarray  #: (3, entries)
    counts: np.ndarray  #: (entries,)


def cp_apr(
    tensor: SparseTensor, start: list[np.ndarray], rounds: int, steps: int = 10
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Fit a low-rank model `M` to the counts `X`, by lowering the Poisson loss `Σ (M − X log M)`.

    `start` holds the three initial factors, each (size of its mode, rank). In each round, each factor in turn
    takes `steps` updates. One update costs entries × rank.

    Returns:
        The (rank,) weights `λ`, and the three factors, whose columns sum to one.
    """
    weights = np.prod([factor.sum(axis=0) for factor in start], axis=0)
    factors = [factor / factor.sum(axis=0) for factor in start]
    for _ in range(rounds):
        for mode in range(3):
            factors[mode] = factors[mode] * weights
            scaled = update_factor(tensor, factors, mode, steps)
            weights = scaled.sum(axis=0)
            factors[mode] = scaled / np.maximum(weights, _TINY)
    return weights, factors


def update_factor(tensor: SparseTensor, factors: list[np.ndarray], mode: int, steps: int) -> np.ndarray:
    """`factors[mode]` after `steps` updates `G ← G ⊙ ((X / GΠ) Πᵀ)`, where `Π` combines the other two.

    Each row is updated independently of the others.
    """
    order = [mode, *(other for other in range(3) if other != mode)]
    factor, left, right = (np.ascontiguousarray(factors[i]) for i in order)
    indices = tensor.indices[order]
    for _ in range(steps):
        factor = factor * _ratios(indices, tensor.counts, factor, left, right)
        factor[factor < _TINY] = 0  # Denormal numbers are slow.
    return factor


@partial(compiled, fastmath={"contract", "reassoc"})
def _ratios(
    indices: np.ndarray, counts: np.ndarray, factor: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    ratios = np.zeros_like(factor)
    for entry in range(len(counts)):
        row, first, second = indices[0, entry], indices[1, entry], indices[2, entry]
        model = 0.0
        for r in range(factor.shape[1]):
            model += factor[row, r] * left[first, r] * right[second, r]
        ratio = counts[entry] / max(model, _TINY)
        for r in range(factor.shape[1]):
            ratios[row, r] += ratio * left[first, r] * right[second, r]
    return ratios
