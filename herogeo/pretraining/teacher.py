"""What a hub encoder makes of each EDU, computed once and kept on disk."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import replacing
from data_pipeline.tree import NodeType, Tree, chunks
from herogeo.nn.context import KEPT_VECTORS
from herogeo.nn.hub import HubModel, fastest_dtype
from herogeo.nn.hub_vectors import HubVectors


class Teacher:
    """Its vectors are kept in `folder`, or in the one that HEROGEO_LEAVES names."""

    def __init__(self, name: str, layer: int, device: str, folder: Path) -> None:
        model = HubModel.locate(name)
        layer = layer or model.layer_two_thirds_up()
        self.width: int = model.config().hidden_size
        self.record = {"name": name, "revision": model.revision, "layer": layer}
        self._reader = HubVectors(model, 0, device, fastest_dtype(device), layer)
        self._folder = Path(os.environ.get(KEPT_VECTORS) or folder)

    def edu_vectors(self, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
        """For each tree, (EDUs, width) float16: the mean of the teacher's vectors of each EDU's words."""
        for some in chunks(map(Tree.respaced, trees)):
            starts = [tree.spans(NodeType.EDU).start for tree in some]
            file = self.file_for(some, starts)
            if not file.exists():
                read = zip(some, self._reader.read(some), starts, strict=True)
                means = [_means(found.words, own, len(tree.words)) for tree, found, own in read]
                with replacing(file) as staged:
                    np.save(staged, np.concatenate(means))
            yield from np.split(np.load(file), np.cumsum([len(own) for own in starts[:-1]], dtype=int))

    def file_for(self, trees: list[Tree], starts: list[np.ndarray]) -> Path:
        """The file of the vectors of these trees' EDUs, which begin at these words."""
        key = digest(self._reader.identity, [tree.text() for tree in trees], np.concatenate(starts))
        return self._folder / f"{key}.edus.npy"


def _means(vectors: np.ndarray, starts: np.ndarray, words: int) -> np.ndarray:
    """A tokenizer may drop a text's last symbols, which then count as zeros."""
    padded = np.pad(vectors.astype(np.float32), ((0, words - len(vectors)), (0, 0)))
    return (np.add.reduceat(padded, starts) / np.diff(starts, append=words)[:, None]).astype(np.float16)
