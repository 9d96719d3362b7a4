"""Many linear SVMs at once, over rows that need not fit in memory.

This is liblinear's dual coordinate descent (Hsieh et al. 2008) with the squared hinge. The machines differ
only in each row's cost, so one read of a row serves every fold and every strength of regularisation.
"""

import numpy as np

from data_pipeline.arrays import runs
from data_pipeline.simd import blend, compiled
from herogeo.records import Records

#: A row's entries. Column 0 should be a constant, for the intercept.
ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])
_PASSES, _TOLERANCE, _ENTRIES_AT_ONCE = 30, 0.02, 2_000_000


def fit_svms(
    rows: Records, columns: int, positive: np.ndarray, costs: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (columns, machines), and each row's margins (rows, machines).

    `costs` is (rows, machines). A machine does not learn from a row whose cost is zero.
    """
    weights, duals = np.zeros((columns, costs.shape[1]), np.float32), np.zeros(costs.shape, np.float32)
    margins, signs = np.zeros_like(duals), np.where(positive, 1.0, -1.0)
    generator = np.random.default_rng(seed)

    def sweep(costs: np.ndarray) -> float:
        """The mean size of the gradients."""
        order, total = generator.permutation(len(signs)), 0.0
        for part in runs(rows.sizes[order].tolist(), _ENTRIES_AT_ONCE):
            total += _descend(*rows.read(order[part]), order[part], signs, costs, duals, margins, weights)
        return total / duals.size

    for _ in range(_PASSES):
        if sweep(costs) < _TOLERANCE:
            break
    sweep(np.zeros_like(costs))
    return weights, margins


@compiled
def _descend(
    entries: np.ndarray,
    edges: np.ndarray,
    members: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    duals: np.ndarray,
    margins: np.ndarray,
    weights: np.ndarray,
) -> float:
    change, total = np.empty(weights.shape[1], np.float32), 0.0
    for place, row in enumerate(members):
        own, margin, length = entries[edges[place] : edges[place + 1]], margins[row], 0.0
        margin[:] = change[:] = 0
        for entry in own:
            blend(margin, weights[entry.column], entry.value, True)
            length += entry.value**2
        for machine, cost in enumerate(costs[row]):
            if cost:
                gradient = signs[row] * margin[machine] - 1 + duals[row, machine] / (2 * cost)
                step = max(-gradient / (length + 1 / (2 * cost)), -duals[row, machine])
                duals[row, machine] += step
                change[machine], total = step * signs[row], total + abs(step) * (length + 1 / (2 * cost))
        for entry in own if change.any() else own[:0]:
            blend(weights[entry.column], change, entry.value, True)
    return total
