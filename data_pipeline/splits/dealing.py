"""Dealing documents into parts or folds, with each class shared out alike and each family kept whole."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from data_pipeline.splits.linking import families

SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}


def make_split(rows: pd.DataFrame, seed: int = 0, shares: Mapping[str, float] = SHARES) -> np.ndarray:
    """(rows,): the name of each row's part. Groups, equal texts and near copies stay on one side."""
    return np.array(list(shares))[_deal(rows, list(shares.values()), seed)]


def make_folds(rows: pd.DataFrame, count: int, seed: int = 0) -> np.ndarray:
    """(rows,) int: each row's fold from 0, made as a split is. With few groups there may be fewer folds."""
    return np.unique(_deal(rows, [1 / count] * count, seed), return_inverse=True)[1]


def make_hold_out(rows: pd.DataFrame, seed: int = 0) -> np.ndarray:
    """(rows,) bool: an eighth of the rows, to validate on where no validation part was given."""
    return _deal(rows, [7 / 8, 1 / 8], seed) == 1


def _deal(rows: pd.DataFrame, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each row's part, as a place in `shares`.

    Large families go first, so that small ones can even things out. Each goes to the part that it overfills
    least, except that a class's last families go to the parts that still lack the class.
    """
    family = families(rows)
    label = pd.factorize(rows["label"], sort=True)[0] if "label" in rows else np.zeros(len(rows), int)
    sizes, class_sizes = np.bincount(family), np.bincount(label).tolist()
    # For each family: its classes, each with the share of that class that the family holds.
    holdings: list[list[tuple[int, float]]] = [[] for _ in sizes]
    for (member, kind), count in Counter(zip(family.tolist(), label.tolist(), strict=True)).items():
        holdings[member].append((kind, count / class_sizes[kind]))
    families_left = Counter(kind for held in holdings for kind, _ in held)
    filled = [[0.0] * len(shares) for _ in class_sizes]
    parts, every_part = np.zeros(len(sizes), int), range(len(shares))
    order = np.random.default_rng(seed).permutation(len(sizes))
    for member in order[np.argsort(-sizes[order], kind="stable")].tolist():
        overfill, lacking = [0.0] * len(shares), set[int]()
        for kind, share in holdings[member]:
            for part in every_part:
                overfill[part] += (filled[kind][part] + share / 2) / shares[part] * share
            if families_left[kind] <= filled[kind].count(0):
                lacking.update(part for part in every_part if not filled[kind][part])
        parts[member] = best = min(sorted(lacking) or every_part, key=overfill.__getitem__)
        for kind, share in holdings[member]:
            filled[kind][best] += share
            families_left[kind] -= 1
    return parts[family]
