"""CP-APR (Chi and Kolda 2012) of a sparse three-way tensor of counts, by multiplicative updates."""

from functools import partial
from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled

#: Keeps a divisor from zero.
_TINY = 1e-100


class SparseTensor(NamedTuple):
    places: np.ndarray  #: (3, entries)
    counts: np.ndarray  #: (entries,)


def cp_apr(
    tensor: SparseTensor, start: list[np.ndarray], rounds: int, steps: int = 10
) -> tuple[np.ndarray, list[np.ndarray]]:
    """`λ` and the factors, whose columns sum to one, of an `M` that lowers `Σ (M − X log M)`.

    In each round, each factor in turn takes `steps` updates. One update costs entries × rank.
    """
    weights = np.prod([factor.sum(axis=0) for factor in start], axis=0)
    factors = [factor / factor.sum(axis=0) for factor in start]
    for _ in range(rounds):
        for mode in range(3):
            factors[mode] = factors[mode] * weights
            scaled = improve(tensor, factors, mode, steps)
            weights = scaled.sum(axis=0)
            factors[mode] = scaled / np.maximum(weights, _TINY)
    return weights, factors


def improve(tensor: SparseTensor, factors: list[np.ndarray], mode: int, steps: int) -> np.ndarray:
    """One factor after `G ← G ⊙ ((X / GΠ) Πᵀ)`, with the others held still. Its rows do not interact."""
    order = [mode, *(other for other in range(3) if other != mode)]
    (own, left, right), places = (np.ascontiguousarray(factors[i]) for i in order), tensor.places[order]
    for _ in range(steps):
        own = own * _ratios(places, tensor.counts, own, left, right)
        own[own < _TINY] = 0  # denormal numbers are slow
    return own


@partial(compiled, fastmath={"contract", "reassoc"})
def _ratios(
    places: np.ndarray, counts: np.ndarray, own: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    ratios = np.zeros_like(own)
    for entry in range(len(counts)):
        row, first, second, model = places[0, entry], places[1, entry], places[2, entry], 0.0
        for r in range(own.shape[1]):
            model += own[row, r] * left[first, r] * right[second, r]
        ratio = counts[entry] / max(model, _TINY)
        for r in range(own.shape[1]):
            ratios[row, r] += ratio * left[first, r] * right[second, r]
    return ratios
