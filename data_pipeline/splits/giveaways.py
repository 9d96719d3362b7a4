"""Columns that give the label away, such as a publisher all of whose articles have one label."""

import logging

import numpy as np
import pandas as pd

from data_pipeline.documents import SIGNATURE
from data_pipeline.splits.dealing import SHARES, make_split
from data_pipeline.splits.leaks import shares_groups
from data_pipeline.splits.linking import group_numbers

log = logging.getLogger(__name__)
#: Of the mistakes that always guessing the commonest class makes, the share that a column may still make.
_MISTAKES_LEFT = 0.2
#: In each class. A column with fewer values is a finer label, such as a rating, and cannot fill three parts.
_FEWEST_VALUES = 4
#: The least share of each class that the test part must get when a column's values are kept apart.
_LEAST_TEST_SHARE = 0.05


def giveaways(rows: pd.DataFrame) -> dict[str, float]:
    """The columns from which the labels can be looked up, each with the share that it gets right.

    A row is judged by the other rows that have its value, so a column of distinct values gives nothing away.
    """
    label, classes = pd.factorize(rows["label"])
    if len(classes) < 2:
        return {}
    class_shares, found = np.bincount(label) / len(label), {}
    for name in rows.columns.difference(["id", "text", "label", "split", "status", SIGNATURE]):
        value = pd.factorize(rows[name], use_na_sentinel=False)[0]
        counts = np.zeros((value.max() + 1, len(classes)))
        np.add.at(counts, (value, label), 1)
        # The class shares break ties, and decide for a value that no other row has.
        votes = counts[value] - np.eye(len(classes))[label] + class_shares
        accuracy = float((votes.argmax(axis=1) == label).mean())
        if 1 - accuracy < _MISTAKES_LEFT * (1 - class_shares.max()):
            found[name] = accuracy
    return found


def report_giveaways(rows: pd.DataFrame) -> None:
    """Log each column that gives the training labels away and whose values cross the split."""
    for name, accuracy in giveaways(rows[rows["split"] == "train"]).items():
        grouped = rows.assign(group=_as_groups(rows[name]))
        if shares_groups(grouped, "validation") or shares_groups(grouped, "test"):
            log.warning(
                f"the column {name} alone gives {accuracy:.0%} of the labels. No model reads it, but a text "
                f"may betray it; scores are honest only where its values do not cross the split"
            )


def grouped_by_giveaway(rows: pd.DataFrame, opt_out: str) -> pd.DataFrame:
    """The labelled rows, with a column that gives their labels away as their `group` if they have none.

    Only a column with enough values to split by is taken. `opt_out` ends the notice, and says how to refuse.
    """
    if "label" not in rows or ("group" in rows and (rows["group"] != "").any()):
        return rows
    found = giveaways(rows)
    groups = {name: _as_groups(rows[name]) for name in found}
    # The coarsest column goes first: to keep publishers apart also keeps their authors and titles apart.
    for name in sorted(found, key=lambda name: (group_numbers(groups[name]).max(), -found[name])):
        grouped = rows.assign(group=groups[name])
        if _can_be_split(grouped):
            log.warning(
                f"the column {name} alone gives {found[name]:.0%} of the labels, so it is taken as the "
                f"group, and each of its values stays on one side. {opt_out}"
            )
            return grouped
    return rows


def _as_groups(column: pd.Series) -> pd.Series:
    return column.astype("string").fillna("").str.strip().astype(str)


def _can_be_split(rows: pd.DataFrame) -> bool:
    """Whether every class has several groups, and a split by them gives every part enough of every class."""
    if rows["group"].mask(rows["group"] == "").groupby(rows["label"]).nunique().min() < _FEWEST_VALUES:
        return False
    shares = pd.crosstab(rows["label"].to_numpy(), make_split(rows), normalize="index")
    shares = shares.reindex(columns=list(SHARES), fill_value=0)
    return bool((shares > 0).all(axis=None) and shares["test"].min() >= _LEAST_TEST_SHARE)
