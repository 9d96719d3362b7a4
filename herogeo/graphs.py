"""Trees as PyTorch Geometric graphs."""

from collections.abc import Callable
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, Dataset

from data_pipeline.arrays import strings
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType, levels_and_positions
from herogeo.encoder import HeroEncoder


class TreeDataset(Dataset):
    """A corpus as PyG graphs, for PyG's own `DataLoader`. Documents without a tree are left out.

    A graph has, for each node, `node_type`, `label_id` (in `labels`; -1 at a word), `level` (height
    above the words) and `position` (among its siblings); `edge_index` from child to parent; `word_id`
    (in `vocabulary`) for each word; the document's `id`; and, if the corpus has labels, `y` (in
    `classes`; -1 if this document has none). Nodes are in post-order, so a tree's root is its last.

    Args:
        root: the corpus folder.
        split: keep one part only. `labels`, `vocabulary` and `classes` are the whole corpus's all the same.
        transform: applied to each graph as it is fetched.
    """

    def __init__(
        self, root: str | Path, split: str | None = None, transform: Callable[[Data], Data] | None = None
    ) -> None:
        super().__init__(transform=transform)
        documents = read_corpus(Path(root))
        trees = documents.parsed_trees()
        self.labels: list[str] = sorted(set(chain.from_iterable(tree.node_label for tree in trees)) - {""})
        self.vocabulary: list[str] = sorted(set(chain.from_iterable(tree.words for tree in trees)))
        self.classes: list[str] = sorted(set(documents.rows.get("label", ())) - {""})
        self._ids = [
            {name: i for i, name in enumerate(names)}
            for names in (self.labels, self.vocabulary, self.classes)
        ]
        self._label_names = strings(self.labels)
        if split and split not in set(documents.rows["split"]):
            raise InputError(
                f"{root} has no {split} part; it has {', '.join(sorted(set(documents.rows['split'])))}"
            )
        kept = (documents.rows["status"] == "ok") & (documents.rows["split"] == split if split else True)
        documents = documents.where(kept)
        self._rows = documents.rows
        self._trees = documents.parsed_trees()

    def len(self) -> int:
        return len(self._trees)

    def get(self, idx: int) -> Data:
        tree, (label_ids, word_ids, class_ids) = self._trees[idx], self._ids
        level, position = levels_and_positions(tree.parent)
        return Data(
            edge_index=torch.from_numpy(np.stack([np.arange(len(tree) - 1), tree.parent[:-1]])),
            node_type=torch.from_numpy(tree.node_type.astype(np.int64)),
            label_id=torch.from_numpy(np.array([label_ids.get(label, -1) for label in tree.node_label])),
            level=torch.from_numpy(level),
            position=torch.from_numpy(position),
            word_id=torch.from_numpy(np.array([word_ids[word] for word in tree.words])),
            y=torch.tensor([class_ids.get(self._rows["label"].iat[idx], -1)]) if self.classes else None,
            id=self._rows["id"].iat[idx],
            # With the names at hand, an encoder built for another corpus still picks the right Bi-GRUs.
            label_names=self._label_names,
            num_nodes=len(tree),
        )

    @property
    def rows(self) -> pd.DataFrame:
        """Each graph's id, text and other columns, in the data set's order."""
        return self._rows.iloc[list(self.indices())].reset_index(drop=True)

    @property
    def num_classes(self) -> int:
        return len(self.classes)


def flat_arrays(graph: Data, encoder: HeroEncoder) -> tuple[np.ndarray, ...]:
    """A graph's `parent`, `node_type` and `label_id`, checked, with the encoder's label numbers."""
    node_type, label_id, position = (
        graph[name].numpy(force=True) for name in ("node_type", "label_id", "position")
    )
    child, above = graph.edge_index.numpy(force=True)
    size = len(node_type)
    if not ((child >= 0) & (child < above) & (above < size)).all() or np.bincount(child).max(initial=0) > 1:
        raise InputError("each node may have one edge, to its parent, and the parent must come after it")
    parent = np.full(size, -1)
    parent[child] = above
    level, order = levels_and_positions(parent)
    if not np.array_equal(order[child], position[child]):
        raise InputError("siblings must be numbered in the order of their `position`")
    if not np.array_equal(level == 0, node_type == NodeType.WORD):
        raise InputError("the words must be exactly the nodes without children")
    if encoder.variant != "attribute":
        return parent, node_type, label_id
    # A graph that does not name its labels is taken to number them as the encoder does.
    tables = graph.label_names if "label_names" in graph else [encoder.labels]
    tables = tables if isinstance(tables, list) else [tables]
    edges = graph.ptr.tolist() if len(tables) > 1 else [0, size]
    distinct = {id(names): names for names in tables}
    renumbered = {key: np.append(encoder.label_ids(names), -1) for key, names in distinct.items()}
    parts = []
    for names, (start, end) in zip(tables, pairwise(edges), strict=True):
        if not -1 <= label_id[start:end].min() <= label_id[start:end].max() < len(names):
            raise InputError(f"a `label_id` lies outside the {len(names)} labels")
        parts.append(renumbered[id(names)][label_id[start:end]])
    return parent, node_type, np.concatenate(parts)
