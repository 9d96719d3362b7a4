"""Columns that give the label away."""

import logging

import numpy as np
import pandas as pd

from data_pipeline.splits import shares_groups

log = logging.getLogger(__name__)
#: Of the mistakes that always guessing the commonest class makes, the share that a column may still make.
_MISTAKES_LEFT = 0.2


def report_giveaways(rows: pd.DataFrame) -> None:
    """Name each column from which the training labels can be looked up, each in the other rows."""
    if not shares_groups(rows, "test"):  # then the groups are taken care of
        rows = rows.drop(columns="group", errors="ignore")
    rows = rows[rows["split"] == "train"]
    label, classes = pd.factorize(rows["label"])
    if len(classes) < 2:
        return
    commonness = np.bincount(label) / len(label)
    for name in rows.columns.difference(["id", "text", "fingerprint", "label", "split", "status"]):
        value = pd.factorize(rows[name], use_na_sentinel=False)[0]
        counts = np.zeros((value.max() + 1, len(classes)))
        np.add.at(counts, (value, label), 1)
        others = counts[value] - np.eye(len(classes))[label] + commonness
        right = (others.argmax(axis=1) == label).mean()
        if 1 - right < _MISTAKES_LEFT * (1 - commonness.max()):
            log.warning(
                f"the column {name} alone gives {right:.0%} of the labels. No model reads it, but a text may "
                f"betray it; scores are honest only where its values do not cross the split"
            )
