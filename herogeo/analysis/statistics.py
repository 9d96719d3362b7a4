"""Whether classes differ in a measure, by how much, and how sure that is."""

import numpy as np
import pandas as pd
from scipy import stats

REST = "all others"
#: The false discovery rate up to which a difference counts as found.
LEVEL = 0.05
#: A label that a class lacks by chance has no variance there, and a t-test would be sure of a difference.
#: So each side must be expected to have it in this many documents.
_FEWEST = 10


def class_differences(
    measures: pd.DataFrame, labels: np.ndarray, groups: np.ndarray | None = None
) -> pd.DataFrame:
    """Test each measure: the first of two classes against the second, or each of several against the rest.

    Args:
        measures: (documents, measures).
        labels: (documents,), each document's class.
        groups: (documents,), the number of each document's group, if documents share any.

    Returns:
        A row for each measure and comparison, with the columns that docs/analyze.md lists. A test that cannot
        be made, such as one of a rare label, has NaN.
    """
    classes, numbers = np.unique(labels, return_inverse=True)
    values = measures.to_numpy(float)
    pairs = [(classes[0], classes[1])] if len(classes) == 2 else [(name, REST) for name in classes]
    present = (values != 0).mean(axis=0)
    tables = []
    for number, (name, other) in enumerate(pairs):
        inside = numbers == number
        columns = _welch(values[inside], values[~inside])
        if groups is not None:
            columns["group_p"] = _jackknife(values, inside, groups)
        table = pd.DataFrame({"measure": measures.columns, "class": name, "other": other, **columns})
        rare = (present < 1) & (present * min(inside.sum(), (~inside).sum()) < _FEWEST)
        table.loc[rare, table.columns.intersection(["d", "t", "p", "group_p"])] = np.nan
        tables.append(table)
    tests = pd.concat(tables, ignore_index=True)
    for prefix in ("", "group_") if groups is not None else ("",):
        p = tests[f"{prefix}p"].dropna()
        q = pd.Series(stats.false_discovery_control(p), p.index, float)
        tests.insert(tests.columns.get_loc(f"{prefix}p") + 1, f"{prefix}q", q)
    return tests


def is_found(tests: pd.DataFrame) -> pd.Series:
    """Which tests show a difference: between documents and, where there are groups, between those too."""
    return (tests.filter(["q", "group_q"]) <= LEVEL).all(axis=1)


def by_size(tests: pd.DataFrame) -> pd.DataFrame:
    """The tests that could be made, with a column `found`: those found first, and then by falling |d|."""
    made = tests.assign(found=is_found(tests)).dropna(subset="d")
    return made.sort_values(["found", "d"], key=abs, ascending=False)


def _welch(own: np.ndarray, other: np.ndarray) -> dict[str, np.ndarray]:
    """Welch's t-test and Cohen's d for each column of two (documents, measures) arrays."""
    means = own.mean(axis=0), other.mean(axis=0)
    deviations = own.std(axis=0, ddof=1), other.std(axis=0, ddof=1)
    # Rounding gives a constant a tiny deviation, and a test on that would mean nothing.
    varies = (np.ptp(own, axis=0) > 0) | (np.ptp(other, axis=0) > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        t, p = stats.ttest_ind_from_stats(
            means[0], deviations[0], len(own), means[1], deviations[1], len(other), equal_var=False
        )
        d = (means[0] - means[1]) / np.sqrt((deviations[0] ** 2 + deviations[1] ** 2) / 2)
    return {
        **{"n": np.array(len(own)), "mean": means[0], "sd": deviations[0]},
        **{"other_n": np.array(len(other)), "other_mean": means[1], "other_sd": deviations[1]},
        **{name: np.where(varies, column, np.nan) for name, column in {"d": d, "t": t, "p": p}.items()},
    }


def _jackknife(values: np.ndarray, inside: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The p-value of each difference of means, with its error found by leaving out one group at a time.

    Unlike a t-test on the groups' means, it holds when a group has documents of both sides.
    """
    count = groups.max() + 1
    degrees_of_freedom = min(len(np.unique(groups[side])) for side in (inside, ~inside)) - 1
    if not degrees_of_freedom:
        return np.full(values.shape[1], np.nan)

    def means_without_each_group(side: np.ndarray) -> np.ndarray:
        sums = pd.DataFrame(values[side]).groupby(groups[side]).sum().reindex(range(count), fill_value=0)
        remaining = side.sum() - np.bincount(groups[side], minlength=count)
        return (values[side].sum(axis=0) - sums.to_numpy()) / remaining[:, None]

    difference = values[inside].mean(axis=0) - values[~inside].mean(axis=0)
    shifts = means_without_each_group(inside) - means_without_each_group(~inside) - difference
    error = np.sqrt((shifts**2).sum(axis=0) * (count - 1) / count)
    error[error <= 1e-12 * np.abs(values).max(axis=0)] = np.nan
    return 2 * stats.t.sf(np.abs(difference) / error, degrees_of_freedom)
