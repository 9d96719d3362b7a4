"""The trees of recently parsed texts, so that cross-validation parses each text once and not once a fold."""

import threading
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import torch

from data_pipeline.documents import Documents
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import Parsing
from data_pipeline.storage.digests import digest
from data_pipeline.tree import Tree


class TreeCache:
    """When it holds more than `most_nodes`, the trees that were used longest ago are dropped."""

    def __init__(self, most_nodes: int) -> None:
        self.most_nodes, self.nodes = most_nodes, 0
        self._trees: OrderedDict[str, Tree] = OrderedDict()
        self._lock = threading.Lock()

    def parsed(self, documents: Documents, parsing: Parsing) -> Documents:
        """With their trees. A blank text has None, and is passed over in silence."""
        info, texts = parsing.info(), documents.rows["text"]
        keys = [digest(info, text) for text in texts]
        with self._lock:
            found = {key: self._trees[key] for key in keys if key in self._trees}
            wanted = {key: row for row, key in enumerate(keys) if key not in found and texts.iat[row].strip()}
            if wanted:
                fresh = documents.take(np.array(list(wanted.values())))
                parts = parse_in_parts(fresh, parsing, torch.get_num_threads())
                trees = [tree for part in parts for tree in part.trees or []]
                found |= {key: tree for key, tree in zip(wanted, trees, strict=True) if tree}
            for key, tree in found.items():
                self.nodes += len(tree) * (key not in self._trees)
                self._trees[key] = tree
                self._trees.move_to_end(key)
            while self.nodes > self.most_nodes:
                self.nodes -= len(self._trees.popitem(last=False)[1])
        return replace(documents, trees=[found.get(key) for key in keys], parser=info)

    def clear(self) -> None:
        with self._lock:
            self._trees.clear()
            self.nodes = 0


#: One for each process. It has room for about three million words.
CACHE = TreeCache(10_000_000)
