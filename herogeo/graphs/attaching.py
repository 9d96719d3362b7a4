"""Embeddings as the features of a user's own graph."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from herogeo.embedding_files import read_embeddings
from herogeo.recipes import check_choice

Graph = TypeVar("Graph", Data, HeteroData)


def attach_embeddings(
    graph: Graph,
    embeddings: str | Path | tuple[Iterable[Any], Any],
    ids: str | Iterable[Any] = "id",
    *,
    node_type: str | None = None,
    name: str = "x",
    missing: Literal["error", "zeros"] = "error",
) -> Graph:
    """Give each node the embedding that has its id. The graph is changed in place, and returned.

    Args:
        graph: a `Data` or `HeteroData`.
        embeddings: a file from `herogeo embed`, or `(ids, vectors)`.
        ids: each node's id, or the attribute that holds them. Ids are compared as text.
        node_type: which nodes of a `HeteroData`.
        name: the attribute to set, to a float32 tensor of (nodes, dim).
        missing: "error" refuses a node that has no embedding or a blank text; "zeros" gives it zeros.
    """
    check_choice("value of `missing`", missing, ("error", "zeros"))
    if isinstance(graph, HeteroData):
        check_choice("node_type", node_type, tuple(graph.node_types))
    elif node_type is not None:
        raise InputError("node_type is for a HeteroData; leave it out")
    nodes = graph[node_type] if isinstance(graph, HeteroData) else graph.stores[0]
    if isinstance(ids, str) and ids not in nodes:
        raise InputError(f"the nodes have no attribute {ids!r}. Pass their ids, or its name, as `ids`.")
    wanted = _as_text(nodes[ids] if isinstance(ids, str) else ids)
    if nodes.can_infer_num_nodes and nodes.num_nodes != len(wanted):
        raise InputError(f"the graph has {nodes.num_nodes} nodes, but {len(wanted)} ids")
    known, vectors = _table(embeddings)
    rows = known.get_indexer(wanted)
    features = np.full((len(wanted), vectors.shape[1]), np.nan, np.float32)
    features[rows >= 0] = vectors[rows[rows >= 0]]
    lacking = np.isnan(features).any(axis=1)
    if lacking.any() and missing == "error":
        raise InputError(
            f"no embedding for {lacking.sum()} of {len(wanted)} nodes: {some(wanted[lacking].unique())}. "
            'Embed their texts, or pass missing="zeros".'
        )
    features[lacking] = 0
    device = next((value.device for value in nodes.values() if isinstance(value, torch.Tensor)), None)
    nodes[name] = torch.as_tensor(features, device=device)
    return graph


def _table(embeddings: Any) -> tuple[pd.Index, np.ndarray]:
    if isinstance(embeddings, str | Path):
        embeddings = read_embeddings(embeddings)
    if not isinstance(embeddings, tuple | list) or len(embeddings) != 2:
        raise InputError("give the embeddings as a file, or as the pair (ids, vectors)")
    ids, vectors = embeddings
    ids = _as_text(ids)
    vectors = vectors.float().numpy(force=True) if isinstance(vectors, torch.Tensor) else np.asarray(vectors)
    if vectors.ndim != 2 or len(vectors) != len(ids):
        raise InputError(f"{len(ids)} ids need as many vectors, one a row; got the shape {vectors.shape}")
    if ids.has_duplicates:
        repeated = some(ids[ids.duplicated()].unique())
        raise InputError(f"several embeddings have the id {repeated}. Give one for each document.")
    return ids, vectors


def _as_text(ids: Any) -> pd.Index:
    return pd.Index([str(one) for one in (ids.tolist() if hasattr(ids, "tolist") else ids)], dtype=object)
