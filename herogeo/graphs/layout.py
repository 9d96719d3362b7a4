"""What a tree's graph holds."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from data_pipeline.arrays import strings
from data_pipeline.tree import levels_and_positions


class Names:
    """Strings that ride along with a graph.

    PyG takes a list or an array for an attribute of the nodes or edges whenever their number happens to
    match, and its transforms then cut it up. It leaves this alone.
    """

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = values if isinstance(values, np.ndarray) else strings(values)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, place: Any) -> Any:
        return self.values[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Iterable) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"[{len(self)}]"


def tree_graph(parent: np.ndarray, **attributes: Any) -> Data:
    """Of a sound tree in post-order. Arrays among the attributes become tensors of int64."""
    parent, graph = parent.astype(np.int64), Data()
    edges = np.empty((2, len(parent) - 1), np.int64)
    edges[0], edges[1] = np.arange(len(parent) - 1), parent[:-1]
    level, position = levels_and_positions(parent)
    own = {"edge_index": edges, "level": level, "position": position, "num_nodes": len(parent)}
    # Straight into the store: for a short text, setting attributes would take longer than encoding it.
    (store,) = graph.stores
    for name, value in (own | attributes).items():
        is_array = isinstance(value, np.ndarray)
        store[name] = torch.from_numpy(value.astype(np.int64, copy=False)) if is_array else value
    return graph
