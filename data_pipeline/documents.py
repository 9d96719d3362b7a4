"""Documents as they come from a file, a data set or a corpus."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from data_pipeline.tree import Tree

SPLITS = ("train", "validation", "test", "unused")


class ParserInfo(NamedTuple):
    """Where trees came from. A model's scores hold only for trees like those it was trained on."""

    name: str
    version: str
    units: str

    def __str__(self) -> str:
        return f"{self.name} {self.version} ({self.units} units)"


@dataclass(frozen=True)
class Documents:
    """`rows` has `id` and `text`; `label`, `group` and `split` if known; and the source's other columns.

    Those five hold strings, and "" where a value is missing.
    """

    name: str
    rows: pd.DataFrame
    trees: list[Tree | None] | None = None  #: once parsed; None for a row that has no tree
    parser: ParserInfo | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def labelled(self) -> Self:
        """The rows that have both a tree and a label."""
        return self.where((self.rows["status"] == "ok") & (self.rows["label"] != ""))

    def where(self, kept: pd.Series | np.ndarray) -> Self:
        places = np.flatnonzero(kept)
        trees = None if self.trees is None else [self.trees[place] for place in places]
        return replace(self, rows=self.rows.iloc[places].reset_index(drop=True), trees=trees)


def some(names: Iterable[str], most: int = 50) -> str:
    """Names for a message: `a, b, c and 12 more`."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
