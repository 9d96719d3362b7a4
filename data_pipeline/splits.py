"""Train, validation and test parts that do not leak."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)
SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}


def make_split(rows: pd.DataFrame, seed: int = 0, shares: Mapping[str, float] = SHARES) -> np.ndarray:
    """Each row's part. Every class is shared out alike; equal texts and groups stay on one side."""
    family = _families(rows)
    label = pd.factorize(rows["label"], sort=True)[0] if "label" in rows else np.zeros(len(rows), int)
    counts = np.zeros((family.max() + 1, label.max() + 1))
    np.add.at(counts, (family, label), 1)
    sizes, counts = counts.sum(axis=1), counts / counts.sum(axis=0)
    targets = np.array(list(shares.values()))[:, None]
    filled, part = np.zeros((len(shares), counts.shape[1])), np.zeros(len(counts), int)
    order = np.random.default_rng(seed).permutation(len(counts))
    # Large families first, so that small ones can even things out. Each goes where it overfills least.
    for member in order[np.argsort(-sizes[order], kind="stable")]:
        part[member] = ((filled + counts[member] / 2) / targets @ counts[member]).argmin()
        filled[part[member]] += counts[member]
    return np.array(list(shares))[part[family]]


def report_leaks(rows: pd.DataFrame, splits: Iterable[str] = ("validation", "test")) -> None:
    """A split that was given is used as given, but the user should know what crosses it."""
    for what, keys in _links(rows).items():
        known = keys[(rows["split"] == "train") & (keys != "")]
        for split in (split for split in splits if split != "train"):
            if shared := int(keys[rows["split"] == split].isin(known).sum()):
                total = (rows["split"] == split).sum()
                log.warning(
                    "%d of %d %s documents share their %s with a training document",
                    shared,
                    total,
                    split,
                    what,
                )


def _links(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """What ties rows together. Texts count as equal whatever their case and spacing."""
    texts = pd.Series(
        [hash(" ".join(text.casefold().split())) or "" for text in rows["text"]], rows.index, dtype=str
    )
    return {"text": texts, **({"group": rows["group"]} if "group" in rows else {})}


def _families(rows: pd.DataFrame) -> np.ndarray:
    """A number for each row, the same for rows joined by any chain of links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = []
    for keys in _links(rows).values():
        linked = np.flatnonzero(keys != "")
        _, first, code = np.unique(pd.factorize(keys.iloc[linked])[0], return_index=True, return_inverse=True)
        ends.append(np.stack([linked, linked[first[code]]]))
    edges = np.concatenate(ends, axis=1)
    return connected_components(
        coo_array((np.ones(edges.shape[1]), edges), (len(rows),) * 2), directed=False
    )[1]
