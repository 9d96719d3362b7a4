"""How likely each span is a node of the discourse tree, by the inside-outside algorithm."""

from functools import partial

import numpy as np

from data_pipeline.simd import compiled_kernel, kernel


def span_probabilities(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each span's probability, if a binary tree's odds are exp(the sum of its spans' scores).

    `sizes` has the number of items in each chart. `scores` and the result have a value for each span of two
    or more items: by chart, then by last item, then by first.
    """
    probabilities = np.empty(len(scores), np.float32)
    done = 0
    for size in sizes[sizes > 1].tolist():
        _inside_outside(probabilities[done:], scores[done:], *np.zeros((3, size, size)))
        done += size * (size - 1) // 2
    return probabilities


@partial(kernel, fastmath={"contract", "reassoc"})
def _over_cuts(inside: np.ndarray, i: int, j: int) -> float:
    lefts, rights = inside[i, i:j], inside[j, i + 1 :]
    total = 0.0
    for k in range(len(lefts)):
        total += lefts[k] * rights[k]
    return total


@partial(compiled_kernel, fastmath={"contract", "reassoc"})
def _inside_outside(
    probabilities: np.ndarray, scores: np.ndarray, inside: np.ndarray, halves: np.ndarray, chance: np.ndarray
) -> None:
    """One chart. `inside` is symmetric, and `halves` is its sum over cuts before a span's own score."""
    size = len(inside)
    for j in range(size):
        column = inside[j]
        first = j * (j - 1) // 2
        column[j] = 1
        for i in range(j - 1, -1, -1):
            total = halves[j, i] = _over_cuts(inside, i, j)
            column[i] = total * np.exp(min(max(scores[first + i], -40), 40))
        # Scaling all spans that end at one item alike changes no odds, and keeps the sums in range.
        scale = 1 / column[0]
        for i in range(j + 1):
            halves[j, i] *= scale
            inside[i, j] = column[i] = column[i] * scale
    # A span's chance as a left half is above the diagonal of `chance`, and as a right half below it.
    chance[0, size - 1] = 1
    for j in range(size - 1, 0, -1):
        for i in range(j):
            probabilities[j * (j - 1) // 2 + i] = own = chance[i, j] + chance[j, i]
            if own > 1e-7:
                lefts, rights, factor = inside[i, i:j], inside[j, i + 1 :], own / halves[j, i]
                of_lefts, of_rights = chance[i, i:j], chance[j, i + 1 :]
                for k in range(len(lefts)):
                    share = factor * lefts[k] * rights[k]
                    of_lefts[k] += share
                    of_rights[k] += share
