"""What crosses a split."""

import logging
from collections.abc import Iterable

import numpy as np
import pandas as pd

from data_pipeline.splits.copies import has_near_copy, signatures_of

log = logging.getLogger(__name__)


def shares_groups(rows: pd.DataFrame, split: str) -> bool:
    """Whether any group of this part, or of `all`, is in the training part too."""
    return bool(_has_training_group(rows)[(rows["split"] == split) | (split == "all")].any())


def _has_training_text(rows: pd.DataFrame) -> np.ndarray:
    """(rows,) bool: the rows outside the training part whose text, or a near copy of it, is inside."""
    signatures, is_training = np.array(signatures_of(rows), object), (rows["split"] == "train").to_numpy(bool)
    found = np.zeros(len(rows), bool)
    found[~is_training] = has_near_copy(signatures[~is_training], signatures[is_training])
    return found


def report_leaks(rows: pd.DataFrame, splits: Iterable[str] = ("validation", "test")) -> None:
    """Log how many documents of each of these parts share a text or a group with the training part."""
    crossings = {
        "are copies or near copies of a training one": _has_training_text(rows),
        "share their group with a training one": _has_training_group(rows),
    }
    for what, crosses in crossings.items():
        for split in splits:
            if (own := crosses[rows["split"] == split]).any():
                log.warning("%d of %d %s documents %s", own.sum(), len(own), split, what)


def _has_training_group(rows: pd.DataFrame) -> np.ndarray:
    if "group" not in rows:
        return np.zeros(len(rows), bool)
    groups = rows["group"]
    return (groups.isin(groups[rows["split"] == "train"].unique()) & (groups != "")).to_numpy(bool)
