"""A user's graph as the flat arrays that engines take. Everything is checked here, in linear time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from data_pipeline.errors import InputError
from data_pipeline.simd import compiled
from data_pipeline.tree import NodeType
from herogeo.recipes import Variant

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class Labelling(Protocol):
    """How an encoder numbers node labels."""

    variant: Variant
    labels: list[str]

    def label_ids(self, labels: Sequence[str] | np.ndarray) -> np.ndarray: ...


class Flat(NamedTuple):
    """A graph's nodes with children before their parents, and elder siblings first."""

    leaf: np.ndarray  #: (leaves,) each leaf's row in the table
    parent: np.ndarray
    node_type: np.ndarray
    label_id: np.ndarray  #: in the encoder's numbers
    place: np.ndarray | slice  #: where each of the graph's own nodes stands here


def flatten(graph: Data, leaf: np.ndarray, encoder: Labelling) -> Flat:
    """Check a graph of trees and put its nodes in the engines' order.

    `leaf` (leaves,) has the table row of each childless node, in the order of their numbers.
    """
    if not isinstance(graph, Data):
        raise InputError(f"expected a PyG Data or Batch; got {type(graph).__name__}")
    parent = _parents(graph, len(leaf))
    size = len(parent)
    is_leaf = np.ones(size + 1, np.bool_)
    is_leaf[parent] = False
    is_leaf = is_leaf[:-1]
    position = (
        integers(graph.position, "position", size) if "position" in graph.stores[0] else np.arange(size)
    )
    order = None if _is_ordered(parent, position) else _post_order(parent, position)
    if len(leaf) != (count := np.count_nonzero(is_leaf)):
        raise InputError(f"the graph has {count} leaves, but {len(leaf)} leaf vectors or ids are given")
    node_type = _node_types(graph, is_leaf, parent)
    label_id = _label_ids(graph, is_leaf, encoder)
    if order is None:
        return Flat(leaf, parent, node_type, label_id, slice(None))
    place = np.full(size + 1, -1)
    place[order] = np.arange(size)
    leaf = leaf[np.cumsum(is_leaf)[order[is_leaf[order]]] - 1]
    return Flat(leaf, place[parent[order]], node_type[order], label_id[order], place[:-1])


def integers(value: Any, name: str, *shape: int | None) -> np.ndarray:
    """A tensor as an array of int64. None in the shape stands for any length."""
    if not isinstance(value, Tensor) or value.dtype not in _INTEGERS or value.layout != torch.strided:
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"`{name}` must be a dense tensor of integers; got {found}")
    if value.ndim != len(shape) or any(
        n not in (None, own) for n, own in zip(shape, value.shape, strict=True)
    ):
        raise InputError(
            f"`{name}` must have the shape {shape}; got {tuple(value.shape)}".replace("None", "n")
        )
    return np.ascontiguousarray(value.numpy(force=True), np.int64)


def check_range(values: np.ndarray, name: str, lowest: int, count: int, what: str) -> None:
    """Raise InputError unless every value is at least `lowest` and less than `count`."""
    if values.size and not lowest <= values.min() <= values.max() < count:
        wrong = values[(values < lowest) | (values >= count)][0]
        raise InputError(f"`{name}` holds {wrong}, which is not one of the {count} {what}")


def _parents(graph: Data, leaves: int) -> np.ndarray:
    edges = integers(graph.edge_index, "edge_index", 2, None)
    child, above = edges
    size = _size(graph, edges)
    check_range(edges, "edge_index", 0, size, "nodes")
    # Every tree has a leaf. Checking that by counting keeps one wild node number from taking all the memory.
    if size > len(child) + leaves:
        raise InputError(
            f"{size} nodes with {len(child)} edges have at least {size - len(child)} leaves, "
            f"but {leaves} leaf vectors or ids are given. Check `edge_index` and `num_nodes`."
        )
    parent = np.full(size, -1)
    parent[child] = above
    if np.count_nonzero(parent >= 0) < len(child):
        raise InputError(
            f"node {np.bincount(child).argmax()} has more than one parent. `edge_index` must hold each edge "
            "once, from child to parent; if yours go from parent to child, use edge_index.flip(0)."
        )
    return parent


def _size(graph: Data, edges: np.ndarray) -> int:
    """The number of nodes. PyG would count the rows of `x`, which may hold only the leaves' features."""
    if "num_nodes" in graph.stores[0]:
        size = graph.num_nodes
    else:
        own = (
            graph[name] for name in ("batch", "position", "label_id", "node_type") if name in graph.stores[0]
        )
        sizes = (len(value) for value in own if isinstance(value, Tensor) and value.ndim)
        size = next(sizes, int(edges.max(initial=0)) + 1)
    if not isinstance(size, int | np.integer) or size < 1:
        raise InputError(f"a graph needs at least one node; its `num_nodes` is {size!r}")
    return int(size)


def _node_types(graph: Data, is_leaf: np.ndarray, parent: np.ndarray) -> np.ndarray:
    if "node_type" not in graph.stores[0]:
        # Each tree is one unit, so that a readout of units reads its root.
        return np.select([is_leaf, parent < 0], [NodeType.WORD, NodeType.EDU], NodeType.PHRASE)
    node_type = integers(graph.node_type, "node_type", len(is_leaf))
    if node_type.min() < 0 or node_type.max() >= len(NodeType) or ((node_type == 0) != is_leaf).any():
        raise InputError(
            "`node_type` must be 0 at the nodes without children, and from 1 to 4 at the others. "
            "A tree that is not a document's needs none: delete the attribute, or rename it."
        )
    return node_type


def _label_ids(graph: Data, is_leaf: np.ndarray, encoder: Labelling) -> np.ndarray:
    """(nodes,) in the encoder's numbers. Other variants ignore labels, but a readout may count them."""
    has_named_labels = "label_id" in graph.stores[0] and "label_names" in graph.stores[0]
    if encoder.variant != "attribute" and not (has_named_labels and encoder.labels):
        return np.full(len(is_leaf), -1)
    if "label_id" not in graph.stores[0]:
        raise InputError("the attribute variant needs each node's `label_id`. Without labels, use `unified`.")
    label_id = np.where(is_leaf, -1, integers(graph.label_id, "label_id", len(is_leaf)))
    if "label_names" not in graph.stores[0]:  # The graph is taken to number them as the encoder does.
        check_range(label_id, "label_id", -1, len(encoder.labels), "labels")
        return label_id
    tables = graph.label_names if isinstance(graph, Batch) else [graph.label_names]
    if all(names is tables[0] or names == tables[0] for names in tables):
        tables = tables[:1]
    edges = graph.ptr.tolist() if len(tables) > 1 else [0, len(is_leaf)]
    for names, (start, end) in zip(tables, pairwise(edges), strict=True):
        check_range(label_id[start:end], "label_id", -1, len(names), "labels")
        label_id[start:end] = np.append(encoder.label_ids(sorted(names)), -1)[label_id[start:end]]
    return label_id


def _post_order(parent: np.ndarray, position: np.ndarray) -> np.ndarray:
    children = np.flatnonzero(parent >= 0)
    if (position[children] < 0).any():
        raise InputError("`position` must not be negative, except at a root")
    # NumPy sorts 16-bit digits by radix.
    children = children[np.lexsort(position[children].astype("<u8").view("<u2").reshape(-1, 4).T)]
    order, younger = _walk(parent, children)
    if len(order) < len(parent):
        lost = np.bincount(order, minlength=len(parent)).argmin()
        raise InputError(f"`edge_index` has a cycle: no path leads from node {lost} up to a root")
    if len(tied := np.flatnonzero((younger >= 0) & (position[younger] == position))):
        raise InputError(f"the siblings {tied[0]} and {younger[tied[0]]} have the same `position`")
    return order


@compiled
def _is_ordered(parent: np.ndarray, position: np.ndarray) -> bool:
    latest = np.full(len(parent), -1, np.int64)
    for node in range(len(parent)):
        if parent[node] >= 0:
            if parent[node] <= node or position[node] <= latest[parent[node]]:
                return False
            latest[parent[node]] = position[node]
    return True


@compiled
def _walk(parent: np.ndarray, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes below any root in post-order, and each node's next sibling. `children` has elders first."""
    eldest = np.full(len(parent), -1, np.int64)
    younger = np.full(len(parent), -1, np.int64)
    for child in children[::-1]:
        younger[child] = eldest[parent[child]]
        eldest[parent[child]] = child
    order = np.empty(len(parent), np.int64)
    count = 0
    for root in range(len(parent)):
        node = root if parent[root] < 0 else -1
        while node >= 0:
            below = eldest[node]
            if below >= 0:
                eldest[node] = younger[below]
                node = below
            else:
                order[count] = node
                count += 1
                node = parent[node]
    return order[:count], younger
