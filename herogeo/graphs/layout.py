"""The attributes of a tree's graph, and how such a graph is saved."""

from collections.abc import Iterable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any, Self

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from data_pipeline.arrays import strings
from data_pipeline.tree import levels_and_positions


class Names:
    """A read-only list of strings, such as a graph's words, that PyG leaves alone.

    PyG takes a real list for an attribute of the nodes or edges whenever its length happens to match, and
    `graph.to(device)` visits each of its items.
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

    def __reduce__(self) -> tuple[Any, ...]:
        """Names are saved as a plain list, so that a file of graphs holds no class of ours."""
        return list, (list(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


# Names stay as they are on their way from a DataLoader's worker.
ForkingPickler.register(Names, lambda names: (Names, (names.values,)))
# PyG lets `torch.load(weights_only=True)` make a `Data`, but not these parts that every `Data` has.
torch.serialization.add_safe_globals([DataEdgeAttr, DataTensorAttr, GlobalStorage])


def tree_graph(parent: np.ndarray, **attributes: Any) -> Data:
    """The graph of a valid tree in post-order, with `edge_index`, `level`, `position` and `num_nodes`.

    Args:
        parent: (nodes,) each node's parent, with -1 at the root. It is empty for a blank text.
        attributes: further attributes of the graph. Arrays become tensors of int64.
    """
    parent = parent.astype(np.int64)
    edge_index = np.array([np.arange(len(parent) - 1), parent[:-1]])
    level, position = levels_and_positions(parent)
    structure = {"edge_index": edge_index, "level": level, "position": position, "num_nodes": len(parent)}
    graph = Data()
    # For a short text, setting attributes through PyG's accessors would take longer than encoding it.
    graph._store._mapping = {
        name: torch.from_numpy(value.astype(np.int64, copy=False)) if isinstance(value, np.ndarray) else value
        for name, value in (structure | attributes).items()
    }
    return graph
