"""The trees of recently parsed texts, so that cross-validation parses each text once and not once a fold."""

import threading
from dataclasses import replace

import numpy as np
from cachetools import LRUCache

from data_pipeline.documents import Documents
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import Parsing
from data_pipeline.storage.digests import digest
from data_pipeline.tree import Tree
from herogeo.engines.threads import thread_count


class TreeCache:
    """A least-recently-used cache of trees, which holds at most `most_nodes` nodes in all."""

    def __init__(self, most_nodes: int) -> None:
        self.trees: LRUCache[str, Tree] = LRUCache(most_nodes, getsizeof=len)
        self._lock = threading.Lock()

    def parsed(self, documents: Documents, parsing: Parsing) -> Documents:
        """The documents with their trees. A blank text gets None, and no warning."""
        info = parsing.info()
        texts = documents.rows["text"]
        keys = [digest(info, text) for text in texts]
        with self._lock:
            found = {key: self.trees[key] for key in keys if key in self.trees}
            wanted = {key: row for row, key in enumerate(keys) if key not in found and texts.iat[row].strip()}
            if wanted:
                parts = parse_in_parts(
                    documents.take(np.array(list(wanted.values()))), parsing, thread_count()
                )
                trees = [tree for part in parts for tree in part.trees or []]
                fresh = {key: tree for key, tree in zip(wanted, trees, strict=True) if tree}
                self.trees.update(
                    (key, tree) for key, tree in fresh.items() if len(tree) <= self.trees.maxsize
                )
                found |= fresh
        return replace(documents, trees=[found.get(key) for key in keys], parser=info)

    def clear(self) -> None:
        """Drop every tree."""
        with self._lock:
            self.trees.clear()


#: One for each process. It has room for about three million words.
CACHE = TreeCache(10_000_000)
