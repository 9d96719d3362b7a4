"""Train, validation and test parts that do not leak."""

import logging
from collections.abc import Iterable, Mapping
from hashlib import blake2b

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)
SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}


def make_split(rows: pd.DataFrame, seed: int = 0, shares: Mapping[str, float] = SHARES) -> np.ndarray:
    """Each row's part. Every class is shared out alike; equal texts and groups stay on one side."""
    family = families(rows)
    label = pd.factorize(rows["label"], sort=True)[0] if "label" in rows else np.zeros(len(rows), int)
    counts = np.zeros((family.max() + 1, label.max() + 1))
    np.add.at(counts, (family, label), 1)
    sizes, counts = counts.sum(axis=1), counts / counts.sum(axis=0)
    targets = np.array(list(shares.values()))[:, None]
    filled, part = np.zeros((len(shares), counts.shape[1])), np.zeros(len(counts), int)
    left = (counts > 0).sum(axis=0)
    order = np.random.default_rng(seed).permutation(len(counts))
    # Large families first, so that small ones can even things out. Each goes where it overfills least,
    # except that a class's last families go to the parts that still lack it.
    for member in order[np.argsort(-sizes[order], kind="stable")]:
        own = counts[member]
        lacking = (filled == 0) & (own > 0)
        urgent = (lacking & (left <= lacking.sum(axis=0))).any(axis=1)
        part[member] = np.lexsort([(filled + own / 2) / targets @ own, ~urgent])[0]
        filled[part[member]] += own
        left -= own > 0
    return np.array(list(shares))[part[family]]


def make_folds(rows: pd.DataFrame, count: int, seed: int = 0) -> np.ndarray:
    """Each row's fold, numbered from 0, made as a split is. With few groups there may be fewer folds."""
    shares = {str(fold): 1 / count for fold in range(count)}
    return np.unique(make_split(rows, seed, shares), return_inverse=True)[1]


def shares_groups(rows: pd.DataFrame, split: str) -> bool:
    """Whether any group of this part is in the training part too."""
    groups = rows.get("group", pd.Series("", rows.index))
    return bool(
        (set(groups[(rows["split"] == split) | (split == "all")]) & set(groups[rows["split"] == "train"]))
        - {""}
    )


def report_leaks(rows: pd.DataFrame, splits: Iterable[str] = ("validation", "test")) -> None:
    """A split that was given is used as given, but the user should know what crosses it."""
    for what, keys in _links(rows).items():
        known = keys[(rows["split"] == "train") & (keys != "")]
        for split in splits:
            own = keys[rows["split"] == split]
            if shared := int(own.isin(known).sum()):
                log.warning(
                    f"{shared} of {len(own)} {split} documents share their {what} with a training one"
                )


def fingerprints(texts: Iterable[str]) -> list[str]:
    """Short digests, equal for texts that differ only in case and spacing."""
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in texts)
    return [blake2b(text, digest_size=8).hexdigest() for text in plain]


def fingerprints_of(rows: pd.DataFrame) -> list[str]:
    """Rows that were read without their texts have these in a column."""
    return fingerprints(rows["text"]) if "text" in rows else rows["fingerprint"].tolist()


def _links(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """What ties rows together."""
    links = {"text": pd.Series(fingerprints_of(rows), rows.index)}
    return links | {"group": rows["group"]} if "group" in rows else links


def families(rows: pd.DataFrame) -> np.ndarray:
    """A number for each row, the same for rows joined by any chain of links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = []
    for keys in _links(rows).values():
        linked = np.flatnonzero(keys != "")
        code = pd.factorize(keys.iloc[linked])[0]
        first = np.unique(code, return_index=True)[1]
        ends.append(np.stack([linked, linked[first[code]]]))
    edges = np.concatenate(ends, axis=1)
    graph = coo_array((np.ones(edges.shape[1]), edges), shape=(len(rows), len(rows)))
    return connected_components(graph, directed=False)[1]
