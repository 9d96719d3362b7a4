"""Graphs from trees of any kind: nested lists, networkx trees, or the parser's."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

from data_pipeline.errors import InputError
from data_pipeline.tree import Tree
from herogeo.graphs.layout import Names, tree_graph
from herogeo.graphs.ordering import post_order


class Graphs(list[Data]):
    """A list of graphs. Their `label_id` are places in `labels`, and their `word_id` in `vocabulary`."""

    labels: list[str]
    vocabulary: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """`torch.load(weights_only=True)` can pass the items to the constructor, but not append them."""
        return Graphs, (list(self),), vars(self)


torch.serialization.add_safe_globals([Graphs])


class _Listed(NamedTuple):
    """A tree in post-order."""

    parent: np.ndarray
    labels: list[str | None]  #: None at a leaf
    words: list[str]
    attributes: dict[str, Any]  #: any others that the graph is to have


def to_graphs(trees: Iterable[Any]) -> Graphs:
    """A graph for each tree, with its nodes in post-order. A tree is one of these:

    - a nested list or tuple, `[label, child, child, ...]`; any other child, and `[label]`, is a leaf;
    - an `nltk.Tree`;
    - a networkx `DiGraph` with edges from parent to child (see `herogeo.from_networkx` for their order).
      A node's name is its `word` or `label`, or else its key. The graph's `origin` holds the keys;
    - a `Tree` from the parser.

    The result is a list, whose `labels` and `vocabulary` name the graphs' `label_id` and `word_id`.
    """
    listed = [_listed(tree, number) for number, tree in enumerate(trees)]
    graphs = Graphs()
    graphs.labels = sorted({label for tree in listed for label in tree.labels if label is not None})
    graphs.vocabulary = sorted({word for tree in listed for word in tree.words})
    label_ids: dict[str | None, int] = {label: number for number, label in enumerate(graphs.labels)}
    word_ids = {word: number for number, word in enumerate(graphs.vocabulary)}
    label_names = set(graphs.labels)
    for parent, labels, words, attributes in listed:
        label_id = np.array([label_ids.get(label, -1) for label in labels])
        word_id = np.array([word_ids[word] for word in words])
        names = {"words": Names(words), "label_names": label_names}
        graphs.append(tree_graph(parent, label_id=label_id, word_id=word_id, **names, **attributes))
    return graphs


def _listed(tree: Any, number: int) -> _Listed:
    if isinstance(tree, Tree):
        labels = [label or None for label in tree.check(f"tree {number}").node_label]
        return _Listed(tree.parent, labels, list(tree.words), {"node_type": tree.node_type})
    if isinstance(tree, nx.Graph):
        keys, parent = post_order(tree)
        names = [tree.nodes[key].get("word", tree.nodes[key].get("label", key)) for key in keys]
        return _named(parent, names, origin=Names(keys))
    if not isinstance(tree, list | tuple):
        raise InputError(f"tree {number} is {tree!r:.60}. Give a list of trees: nested lists, or DiGraphs.")
    return _nested(tree, number)


def _nested(tree: Any, number: int) -> _Listed:
    """List a nested tree without recursion, as it may be thousands of levels deep.

    The walk meets each node before its children, and the last child first. Reversed, that is post-order.
    """
    names: list[Any] = []
    above: list[int] = []
    waiting = [(tree, -1, 0)]
    path: dict[int, None] = {}  # the lists from the root down to the current one
    while waiting:
        node, parent, depth = waiting.pop()
        if isinstance(node, list | tuple):
            while len(path) > depth:
                path.popitem()
            if id(node) in path:
                raise InputError(f"tree {number} contains itself")
            path[id(node)] = None
            parts = [node.label(), *node] if hasattr(node, "label") else node
            if not parts or isinstance(parts[0], list | tuple):
                raise InputError(f"tree {number}: each list must start with a label: [label, child, ...]")
            node, *children = parts
            waiting += [(child, len(names), depth + 1) for child in children]
        names.append(node)
        above.append(parent)
    parents = len(names) - 1 - np.array(above[::-1])
    parents[-1] = -1
    return _named(parents, names[::-1])


def _named(parent: np.ndarray, names: list[Any], **attributes: Any) -> _Listed:
    """A name is a label at a node with children, and a word at a leaf."""
    inner = (np.bincount(parent[:-1], minlength=len(parent)) > 0).tolist()
    labels = [str(name) if is_inner else None for name, is_inner in zip(names, inner, strict=True)]
    words = [str(name) for name, is_inner in zip(names, inner, strict=True) if not is_inner]
    return _Listed(parent, labels, words, attributes)
