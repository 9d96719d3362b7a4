"""The shape and the labels of a tree, as numbers (Zhou et al. 2023)."""

from collections import Counter

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.simd import compiled
from data_pipeline.tree import NodeType, Tree
from herogeo.pages.glossary import Term, term

#: A measure is named `family: name`. These are each family's title and meaning, in the order of the report.
FAMILIES = {
    "children": ("Children of a node", "Over the nodes that have any, tags included."),
    "whole": ("The whole tree", "From its root to the words. Width counts the nodes at one depth."),
    "syntax": ("Syntax trees", "Each passage with its phrases and words, averaged over a document."),
    "discourse": ("The discourse tree", "The relations, with the passages as leaves."),
    "kind": ("Kinds of node", "As shares of all nodes."),
    "relation": ("Discourse relations", "How passages are joined, as shares of all nodes."),
    "phrase": ("Phrases", "As shares of all nodes."),
    "tag": ("Parts of speech", "As shares of all nodes of a document's tree."),
}
#: The families with a measure for each label, and the kind of node that carries the label.
LABELLED = {"tag": NodeType.TAG, "phrase": NodeType.PHRASE, "relation": NodeType.RELATION}
SHARES = ("kind", *LABELLED)
_TREES = {"whole": "the whole tree", "syntax": "a passage's syntax tree", "discourse": "the discourse tree"}
_NAMES = {
    "children: mean": "mean children of a node",
    "children: maximum": "most children of a node",
    "whole: leaves": "words per document",
    "syntax: leaves": "words per passage",
    "discourse: leaves": "passages per document",
    "kind: word": "words among all nodes",
    "kind: tag": "tags among all nodes",
    "kind: phrase": "phrases among all nodes",
    "kind: edu": "passages among all nodes",
    "kind: relation": "relations among all nodes",
}


def measure(tree: Tree) -> dict[str, float]:
    """Every measure of one tree, by name. A label that the tree lacks has no entry."""
    kinds = tree.node_type
    depth = _depths(tree.parent)
    is_word, is_unit = kinds == NodeType.WORD, kinds == NodeType.EDU
    children = np.bincount(tree.parent[:-1], minlength=len(tree))[~is_word]
    syntax, discourse = kinds <= NodeType.EDU, kinds >= NodeType.EDU
    # In post-order, an EDU ends the run of the nodes below it.
    unit_sizes = np.diff(np.flatnonzero(is_unit[syntax]), prepend=-1)
    below_unit = depth[syntax] - np.repeat(depth[is_unit], unit_sizes)
    families = {
        "children": {"mean": children.mean(), "maximum": children.max()},
        "whole": _shape(np.array([len(tree)]), depth, is_word),
        "syntax": _shape(unit_sizes, below_unit, is_word[syntax]),
        "discourse": _shape(np.array([discourse.sum()]), depth[discourse], is_unit[discourse]),
        "kind": {kind.name.lower(): np.count_nonzero(kinds == kind.value) / len(tree) for kind in NodeType},
    }
    for family, kind in LABELLED.items():
        counts = Counter(tree.node_label[kinds == kind.value].tolist())
        families[family] = {label: count / len(tree) for label, count in counts.items()}
    return {
        f"{family}: {name}": float(value)
        for family, values in families.items()
        for name, value in values.items()
    }


def family_of(name: str) -> str:
    """The family of a measure: `tag` for `tag: JJ`."""
    return name.partition(": ")[0]


def in_english(name: str) -> Term:
    """A measure's plain name. That of a label comes with the label as its code, and an example."""
    family, _, own = name.partition(": ")
    if family in LABELLED:
        return term(LABELLED[family], own)
    return Term(_NAMES.get(name) or f"{own} of {_TREES[family]}")


def amount(value: float, name: str) -> str:
    """A value of the named measure as people read it. A share is in percent."""
    if family_of(name) in SHARES:
        return np.format_float_positional(value * 100, 3, fractional=False, trim="-") + "%"
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def _shape(sizes: np.ndarray, depth: np.ndarray, is_leaf: np.ndarray) -> dict[str, float]:
    """The mean shape of several trees, whose nodes follow each other in `depth` and `is_leaf`.

    `sizes` has each tree's number of nodes. Width counts the nodes at one depth.
    """
    starts = bounds(sizes)[:-1]
    levels = np.maximum.reduceat(depth, starts) + 1
    first_level = bounds(levels)[:-1]
    widths = np.bincount(np.repeat(first_level, sizes) + depth)
    leaves = np.add.reduceat(is_leaf, starts, dtype=np.int64)
    each = {
        "size": sizes,
        "maximum width": np.maximum.reduceat(widths, first_level),
        "mean width": sizes / levels,
        "depth": levels - 1,
        "mean leaf depth": np.add.reduceat(depth * is_leaf, starts) / leaves,
        "leaves": leaves,
    }
    return {name: values.sum() / len(sizes) for name, values in each.items()}


@compiled
def _depths(parent: np.ndarray) -> np.ndarray:
    depth = np.zeros(len(parent), np.int64)
    for node in range(len(parent) - 2, -1, -1):
        depth[node] = depth[parent[node]] + 1
    return depth
