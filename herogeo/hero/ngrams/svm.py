"""Several linear SVMs at once, over rows that need not fit in memory.

This is liblinear's dual coordinate descent (Hsieh et al. 2008) with the squared hinge loss. The SVMs differ
only in each row's cost and each column's emphasis, so one read of a row serves all, each in a SIMD lane.
"""

from collections.abc import Iterator

import numpy as np

from data_pipeline.arrays import aligned, slices_within_budget
from data_pipeline.simd import compiled_kernel
from data_pipeline.simd.floats import LANES, fetch, load, store
from herogeo.learning.records import Records

#: A row's entries. Column 0 should be a constant, for the intercept.
ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])
_MOST_EPOCHS = 30
#: Training stops after an epoch whose mean projected gradient is smaller than this.
_TOLERANCE = 0.02
_ENTRIES_AT_ONCE = 500_000
#: In entries. The table is larger than the processor's caches, and is read at random.
_PREFETCH_DISTANCE = 32
#: The rows of the kernel's scratch matrix, which has a column for each SVM.
_ZERO, _MARGIN, _SQUARED_NORM, _STEP = range(4)


def fit_svms(
    rows: Records, positive: np.ndarray, costs: np.ndarray, emphasis: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Train SVMs on the same rows and labels.

    Args:
        rows: an array of `ENTRY` for each row.
        positive: (rows,) bool labels.
        costs: (rows, svms) float32, liblinear's C. An SVM does not learn from a row whose cost is zero.
        emphasis: (columns, svms). An SVM learns as if each column were scaled by the square root of this.
        seed: for the order of the rows.

    Returns:
        The (columns, svms) weights, which apply to the unscaled rows, and the (rows, svms) margins.
    """
    columns, svms = emphasis.shape
    width = -(-svms // LANES) * LANES
    # A column's weights and its emphasis are always read together, so they lie side by side.
    table = aligned((columns, 2 * width), np.float32)
    table[:] = 0
    table[:, width : width + svms] = emphasis
    scratch = np.zeros((4, width), np.float32)
    duals = np.zeros_like(costs)
    margins = np.zeros_like(costs)
    signs = np.where(positive, 1.0, -1.0)

    def epoch(order: np.ndarray, costs: np.ndarray) -> float:
        """Visit every row once, and return the mean projected gradient."""
        gradients = (
            _descend(*rows.read(members), members, signs, costs, duals, margins, table, scratch)
            for members in portions(rows, order)
        )
        return sum(gradients) / duals.size

    generator = np.random.default_rng(seed)
    for _ in range(_MOST_EPOCHS):
        if epoch(generator.permutation(len(signs)), costs) < _TOLERANCE:
            break
    # With no costs nothing is learned, so this gives the margins of the final weights.
    epoch(np.arange(len(signs)), np.zeros_like(costs))
    return table[:, :svms], margins


def portions(rows: Records, order: np.ndarray) -> Iterator[np.ndarray]:
    """Cut a sequence of row numbers into pieces that are small enough to read at once."""
    return (order[part] for part in slices_within_budget(rows.sizes[order].tolist(), _ENTRIES_AT_ONCE))


@compiled_kernel
def _descend(
    entries: np.ndarray,
    edges: np.ndarray,
    members: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    duals: np.ndarray,
    margins: np.ndarray,
    table: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Take one step on each member's dual variables, and return the sum of the projected gradients."""
    width = scratch.shape[1]
    total = 0.0
    for place in range(len(members)):
        row = members[place]
        for lane in range(0, width, LANES):
            margin = squared_norm = load(scratch, _ZERO, lane)
            for at in range(edges[place], edges[place + 1]):
                upcoming = entries[min(at + _PREFETCH_DISTANCE, len(entries) - 1)].column
                fetch(table, upcoming, lane)
                fetch(table, upcoming, width + lane)
                entry = entries[at]
                margin = margin + load(table, entry.column, lane) * entry.value
                emphasis = load(table, entry.column, width + lane)
                squared_norm = squared_norm + emphasis * (entry.value * entry.value)
            store(scratch, _MARGIN, lane, margin)
            store(scratch, _SQUARED_NORM, lane, squared_norm)

        moved = False
        for svm in range(costs.shape[1]):
            margins[row, svm] = scratch[_MARGIN, svm]
            step = 0.0
            if costs[row, svm]:
                ridge = 1 / (2 * costs[row, svm])
                gradient = signs[row] * margins[row, svm] - 1 + ridge * duals[row, svm]
                curvature = scratch[_SQUARED_NORM, svm] + ridge
                step = max(-gradient / curvature, -duals[row, svm])
                duals[row, svm] += step
                total += abs(step) * curvature
                moved |= step != 0
            scratch[_STEP, svm] = step * signs[row]
        if not moved:
            continue

        for lane in range(0, width, LANES):
            steps = load(scratch, _STEP, lane)
            for at in range(edges[place], edges[place + 1]):
                entry = entries[at]
                change = steps * entry.value * load(table, entry.column, width + lane)
                store(table, entry.column, lane, load(table, entry.column, lane) + change)
    return total
