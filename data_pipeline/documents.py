"""Documents as they come from a file, a data set or a corpus."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from data_pipeline.parser.draft import Source
from data_pipeline.parsing import ParserInfo
from data_pipeline.storage.digests import digest
from data_pipeline.storage.stored_trees import StoredTrees
from data_pipeline.tree import Tree

#: The "parser" of trees that a user brought, in whole or in part.
IMPORTED = "imported"
#: The column in which a corpus keeps each text's MinHash signature, for finding near copies.
SIGNATURE = "_minhash"
#: A digest is taken in pieces, so that a large corpus is never one JSON text.
_ROWS_A_DIGEST = 1000
SPLITS = ("train", "validation", "test", "unused")
SPLIT_NAMES = {
    **{split: split for split in SPLITS},
    **{"training": "train", "val": "validation", "valid": "validation", "dev": "validation"},
    **{"testing": "test", "": "unused"},
}


@dataclass(frozen=True)
class Documents:
    """A table of texts, with their trees once they are parsed.

    `rows` has `id` and `text`; `label`, `group` and `split` if known; and the source's other columns.
    Those five hold strings, and "" where a value is missing.
    """

    name: str
    rows: pd.DataFrame
    #: Once parsed; None for a row that has no tree. Those of a corpus are read from disk as they are used.
    trees: Sequence[Tree | None] | None = None
    parser: ParserInfo | None = None
    sources: list[Source] | None = None  #: before parsing, for documents that bring more than their text
    split_seed: int | None = None  #: if the split is of our making

    def __len__(self) -> int:
        return len(self.rows)

    def has_given_split(self) -> bool:
        """Whether the split came with the input, and was not made by `preprocess`."""
        return "split" in self.rows and self.split_seed is None

    def parsed_trees(self) -> Sequence[Tree]:
        """The trees of the rows that have one."""
        if isinstance(self.trees, StoredTrees):
            return cast(Sequence[Tree], self.trees.take(self.trees.present))
        return [tree for tree in self.trees or [] if tree]

    def present(self) -> np.ndarray | None:
        """Which rows have a tree, or bring something to make one of. None for plain texts."""
        if isinstance(self.trees, StoredTrees):
            return self.trees.present
        given = self.sources if self.trees is None else self.trees
        return None if given is None else np.array([bool(item) for item in given], bool)

    def labelled(self) -> Self:
        """The rows that have both a tree and a label."""
        return self.where((self.rows["status"] == "ok") & (self.rows["label"] != ""))

    def where(self, kept: pd.Series | np.ndarray) -> Self:
        """The rows at which a mask is true."""
        return self.take(np.flatnonzero(kept))

    def take(self, places: np.ndarray | slice) -> Self:
        """The rows at these places, in this order."""

        def pick(values: Any) -> Any:
            if isinstance(values, StoredTrees):
                return values.take(places)
            return values and (values[places] if isinstance(places, slice) else [values[at] for at in places])

        rows = self.rows.iloc[places].reset_index(drop=True)
        return replace(self, rows=rows, trees=pick(self.trees), sources=pick(self.sources))

    def digest(self) -> str:
        """A digest of the rows, trees and parser, but not of the name. A corpus's trees are not read."""
        rows = self.rows
        trees = self.trees or []
        stored = None
        if isinstance(trees, StoredTrees):
            stored = trees.digest()
            trees = []
            rows = rows.drop(columns=["text", SIGNATURE], errors="ignore")  # `stored` covers the texts
        pieces = []
        for start in range(0, len(self), _ROWS_A_DIGEST):
            chunk = slice(start, start + _ROWS_A_DIGEST)
            cells = {name: column.tolist() for name, column in rows.iloc[chunk].items()}
            pieces.append(digest(cells, trees[chunk], (self.sources or [])[chunk]))
        return digest(pieces, stored, self.parser, self.split_seed, [str(kind) for kind in rows.dtypes])


def class_key(name: str) -> str:
    """A key that is the same for two spellings of one class, such as `Fake` and `fake`, or `1.0` and `1`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", name).casefold())


def some(names: Iterable[str], most: int = 50) -> str:
    """Names for a message: `a, b, c and 12 more`."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
