"""A tree as a record of plain lists: a line of `parse --format json`, or a row of a corpus."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from data_pipeline.errors import InputError
from data_pipeline.formats.checks import check_heads, check_labels
from data_pipeline.tree import FIELDS, Tree


def write_record(tree: Tree | None) -> dict[str, list]:
    """Each of the tree's arrays as a list. Without a tree, the lists are empty."""
    return {name: getattr(tree, name).tolist() if tree else [] for name in FIELDS}


def read_record(record: Mapping[Any, Any], name: str) -> Tree | None:
    """The checked tree in a record, or None if its lists are empty. Errors start with `name`."""
    try:
        tree = Tree(**{field: np.array(list(record[field]), kind) for field, kind in FIELDS.items()})
        if any(getattr(tree, field).ndim != 1 for field in FIELDS if field != "offsets"):
            raise TypeError("only the offsets may be lists of lists")
        if not all(isinstance(word, str) for word in (*tree.words, *tree.node_label, *tree.dependencies)):
            raise TypeError("words and labels must be strings")
        if not all(word.encode() for word in tree.words):  # half a surrogate pair does not encode
            raise ValueError("a word is empty")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: the tree's columns are damaged ({error}).") from error
    if not len(tree):
        return None
    tree.check(name)
    check_labels([*tree.node_label, *tree.dependencies], name)
    check_heads(tree.heads, name)
    if (np.diff(tree.offsets.ravel().astype(np.int64), prepend=0) < 0).any():
        raise InputError(f"{name}: the offsets must rise from word to word.")
    return tree
