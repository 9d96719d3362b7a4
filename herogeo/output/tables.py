"""Predictions and embeddings as tables."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from data_pipeline.arrays import bounds
from data_pipeline.documents import Documents
from data_pipeline.tree import NodeType, Tree
from herogeo.model.model import Model
from herogeo.model.verdicts import judge, likeliest_classes
from herogeo.recipes import Level

_TYPE_NAMES = np.array([kind.name.lower() for kind in NodeType], object)
_NODES = pa.schema(
    {"node": pa.int32(), "parent": pa.int32(), "type": pa.string(), "label": pa.string()}
    | {"start": pa.int32(), "end": pa.int32()}
)


def predictions(model: Model, part: Documents) -> pa.Table:
    """A row for each parsed document: its id, predicted label, class probabilities and status."""
    probabilities, statuses = judge(model, part)
    labels = likeliest_classes(model, probabilities)
    columns = {"label": pa.array(labels, pa.string(), mask=labels == "")}
    for name, column in zip(model.classes, probabilities.T, strict=True):
        columns[f"p_{name}"] = pa.array(column, from_pandas=True)
    return _table(part, np.arange(len(part)), columns, statuses)


def embeddings(model: Model, part: Documents, level: Level) -> pa.Table:
    """A row for each document, EDU or node. A document without a tree gets one row, with only a status."""
    given = list(part.trees or [])
    trees = [tree for tree in given if tree]
    counts = np.array([tree is not None for tree in given], int)
    if level == "document":
        vectors = model.embed_trees(trees)
        details = pa.table({})
    else:
        kept = [np.flatnonzero((tree.node_type == NodeType.EDU) | (level == "node")) for tree in trees]
        counts[counts > 0] = [len(nodes) for nodes in kept]
        parts = model.embed_nodes(trees) if level == "node" else model.embed_edus(trees)
        vectors = np.concatenate(parts) if parts else np.zeros((0, 0), np.float32)
        details = pa.Table.from_batches(map(_describe, trees, kept), _NODES)
    document = np.repeat(np.arange(len(part)), np.maximum(counts, 1))
    present = counts[document] > 0
    places = pa.array(np.cumsum(present) - 1, mask=~present)
    columns = {name: details[name].take(places) for name in details.column_names}
    edges = bounds(present * vectors.shape[1])
    columns["embedding"] = pa.ListArray.from_arrays(edges, vectors.ravel(), mask=pa.array(~present))
    return _table(part, document, columns, part.rows["status"])


def node_columns(tree: Tree) -> dict[str, np.ndarray]:
    """Each node's parent, type, label and span of characters. A word's label is the word."""
    labels = tree.node_label.copy()
    labels[tree.node_type == NodeType.WORD] = tree.words
    types = _TYPE_NAMES[tree.node_type]
    start, end = tree.character_spans().T
    return {"parent": tree.parent, "type": types, "label": labels, "start": start, "end": end}


def _describe(tree: Tree, nodes: np.ndarray) -> pa.RecordBatch:
    return pa.record_batch([nodes, *(column[nodes] for column in node_columns(tree).values())], schema=_NODES)


def _table(
    part: Documents, document: np.ndarray, columns: dict[str, pa.Array], statuses: Iterable[str]
) -> pa.Table:
    ids, status = (pa.array(list(cells), pa.string()).take(document) for cells in (part.rows["id"], statuses))
    return pa.table({"id": ids, **columns, "status": status})
