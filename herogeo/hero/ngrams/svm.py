"""Many linear SVMs at once, over rows that need not fit in memory.

This is liblinear's dual coordinate descent (Hsieh et al. 2008) with the squared hinge. The machines differ
only in each row's cost and each column's emphasis, so one read of a row serves every fold and every setting.
"""

from collections.abc import Iterator

import numpy as np

from data_pipeline.arrays import runs
from data_pipeline.simd import blend, compiled
from herogeo.learning.records import Records

#: A row's entries. Column 0 should be a constant, for the intercept.
ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])
_PASSES, _TOLERANCE, _ENTRIES_AT_ONCE = 30, 0.02, 2_000_000


def fit_svms(
    rows: Records, positive: np.ndarray, costs: np.ndarray, emphasis: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (columns, machines), and each row's margins (rows, machines).

    `costs` is (rows, machines). A machine does not learn from a row whose cost is zero. `emphasis` is
    (columns, machines): the machine learns as if the column were scaled by its square root.
    """
    weights, duals = np.zeros_like(emphasis), np.zeros_like(costs)
    margins, signs = np.zeros_like(duals), np.where(positive, 1.0, -1.0)
    generator = np.random.default_rng(seed)

    def sweep(costs: np.ndarray) -> float:
        """The mean size of the gradients."""
        order, total = generator.permutation(len(signs)), 0.0
        for members in portions(rows, order):
            total += _descend(*rows.read(members), members, signs, costs, emphasis, duals, margins, weights)
        return total / duals.size

    for _ in range(_PASSES):
        if sweep(costs) < _TOLERANCE:
            break
    sweep(np.zeros_like(costs))
    return weights, margins


def portions(rows: Records, order: np.ndarray) -> Iterator[np.ndarray]:
    """These rows' numbers, as many at a time as are worth reading at once."""
    return (order[part] for part in runs(rows.sizes[order].tolist(), _ENTRIES_AT_ONCE))


@compiled
def _descend(
    entries: np.ndarray,
    edges: np.ndarray,
    members: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    emphasis: np.ndarray,
    duals: np.ndarray,
    margins: np.ndarray,
    weights: np.ndarray,
) -> float:
    change, length, total = np.empty_like(weights[0]), np.empty_like(weights[0]), 0.0
    for place, row in enumerate(members):
        own, margin = entries[edges[place] : edges[place + 1]], margins[row]
        margin[:] = change[:] = length[:] = 0
        for entry in own:
            blend(margin, weights[entry.column], entry.value, True)
            blend(length, emphasis[entry.column], entry.value * entry.value, True)
        for machine, cost in enumerate(costs[row]):
            if cost:
                gradient = signs[row] * margin[machine] - 1 + duals[row, machine] / (2 * cost)
                curvature = length[machine] + 1 / (2 * cost)
                step = max(-gradient / curvature, -duals[row, machine])
                duals[row, machine] += step
                change[machine], total = step * signs[row], total + abs(step) * curvature
        for entry in own if change.any() else own[:0]:
            column, value = entry.column, entry.value
            for machine in range(len(change)):
                weights[column, machine] += value * change[machine] * emphasis[column, machine]
    return total
