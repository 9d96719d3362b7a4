"""Trees and PyG graphs as DGL graphs."""

from typing import TYPE_CHECKING, Any

from data_pipeline.errors import need
from data_pipeline.tree import Tree

if TYPE_CHECKING:
    from torch_geometric.data import Data


def to_dgl(graph: "Data | Tree") -> Any:
    """The DGL graph of a tree, a PyG graph or a batch. It needs the `dgl` extra.

    Edges go from child to parent, as `dgl.prop_nodes_topo` takes them.
    `ndata` has the attributes of the nodes, and `word_id`, which is -1 above the words.
    """
    dgl = need("dgl", "dgl")
    import torch
    from torch_geometric.data import Batch

    from herogeo.graphs.converting import to_graphs

    data: Any = to_graphs([graph])[0] if isinstance(graph, Tree) else graph
    if isinstance(data, Batch):
        return dgl.batch([to_dgl(member) for member in data.to_data_list()])
    result = dgl.graph(tuple(data.edge_index), num_nodes=data.num_nodes)
    for name, value in data:
        if isinstance(value, torch.Tensor) and name not in ("y", "word_id") and data.is_node_attr(name):
            result.ndata[name] = value
    if "word_id" in data:
        blank = data.word_id.new_full([data.num_nodes], -1)
        result.ndata["word_id"] = blank.masked_scatter(result.in_degrees() == 0, data.word_id)
    return result
