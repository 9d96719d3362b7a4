"""The shape and the labels of a tree, as numbers (Zhou et al. 2023)."""

from collections import Counter

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.simd import compiled
from data_pipeline.tree import NodeType, Tree

#: A measure is named `family: name`. Each family's title and meaning, in the order of the report.
FAMILIES = {
    "children": ("Children of a node", "Over the nodes that have any, tags included."),
    "whole": ("The whole tree", "From its root to the words. Width counts the nodes at one depth."),
    "syntax": ("Syntax trees", "Each EDU with all below it, averaged over a document. Leaves are words."),
    "discourse": ("The discourse tree", "The relations, with the EDUs as leaves."),
    "kind": ("Kinds of node", "As shares of all nodes."),
    "relation": ("Discourse relations", "As shares of all nodes. N is a nucleus and S a satellite."),
    "phrase": ("Phrases", "As shares of all nodes."),
    "tag": ("Parts of speech", "As shares of all nodes."),
}
SHARES = ("kind", "relation", "phrase", "tag")


def measure(tree: Tree) -> dict[str, float]:
    """A label that the tree lacks has no entry."""
    kinds, depth = tree.node_type, _depths(tree.parent)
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
    for kind in (NodeType.RELATION, NodeType.PHRASE, NodeType.TAG):
        counts = Counter(tree.node_label[kinds == kind.value].tolist())
        families[kind.name.lower()] = {label: count / len(tree) for label, count in counts.items()}
    return {
        f"{family}: {name}": float(value)
        for family, values in families.items()
        for name, value in values.items()
    }


def family_of(name: str) -> str:
    return name.partition(": ")[0]


def _shape(sizes: np.ndarray, depth: np.ndarray, is_leaf: np.ndarray) -> dict[str, float]:
    """The means over some trees, whose nodes stand in one run each. Width counts the nodes at one depth."""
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
