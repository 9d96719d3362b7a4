"""Contextual leaves: a hub encoder's vectors, cached on disk and projected to the tree's width."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import replacing
from data_pipeline.tree import Tree, chunks
from herogeo.engines.interface import to_device
from herogeo.nn.hub import HubModel, fastest_dtype
from herogeo.nn.hub_vectors import HubVectors
from herogeo.recipes import Recipe

#: The environment variable that names a folder in which hub vectors are kept from one run to the next.
KEPT_VECTORS = "HEROGEO_LEAVES"
_LEAF_SCALE = 0.5
#: A tokenizer cannot serve two threads at once.
_reading = threading.Lock()
_passing_folder = ContextVar[list[TemporaryDirectory[str]] | None]("passing_folder", default=None)


class ContextLayer(nn.Module):
    """Standardises contextual vectors, and projects them to the tree's width.

    Args:
        revision: that of the hub encoder, as `HubModel` gives it.
        upper: read the upper third of the layers and the first token. False reads only the layer below
            those, in float32, as models of herogeo 0.2 do.
    """

    mean: Tensor
    spread: Tensor
    first: Tensor

    def __init__(self, recipe: Recipe, context_width: int, revision: str, upper: bool = True) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"context_width": context_width, "revision": revision, "upper": upper}
        self._recipe, self._revision, self._upper = recipe, revision, upper
        self.register_buffer("mean", torch.zeros(context_width))
        # The standard deviations of words' vectors, and of documents' means.
        self.register_buffer("spread", torch.ones(2, context_width))
        # The mean and standard deviation of the first token's vector.
        self.register_buffer("first", torch.ones(2, context_width), persistent=upper)
        self.projection = nn.Linear(context_width, recipe.dim, bias=False)

    @classmethod
    def fitted(cls, recipe: Recipe, trees: Sequence[Tree], device: str) -> Self:
        """A new layer, which standardises by these trees' vectors."""
        model = HubModel.locate(recipe.leaves)
        layer = cls(recipe, model.config().hidden_size, model.revision).to(device)
        sums = np.zeros(1)
        with progress_bar() as progress:
            for file in progress.track(layer.files(trees), len(trees), description="contextual vectors"):
                vectors, first = np.load(file).astype(float), np.load(_first_token_file(file)).astype(float)
                mean, square = (part.sum(axis=0) / max(len(vectors), 1) for part in (vectors, vectors**2))
                sums = sums + np.stack([mean, first, square, mean**2, first**2]) / len(trees)
        means, squares = torch.from_numpy(sums).split([2, 3])
        spreads = (squares - means[[0, 0, 1]] ** 2).clamp(min=1e-8).sqrt()
        layer.mean[:], layer.first[0] = means
        layer.spread[:], layer.first[1] = spreads[:2], spreads[2]
        return layer

    def files(self, trees: Iterable[Tree]) -> Iterator[Path]:
        """For each tree, a .npy file of (words read, width) float16. Epochs, seeds and folds share them."""
        recipe = self._recipe
        reader = _reader(
            recipe.leaves, self._revision, recipe.leaf_tokens, str(self.mean.device), self._upper
        )
        for some in chunks(map(Tree.respaced, trees) if recipe.canonical else trees):
            names = [f"{digest(reader.identity, tree.text(), tree.offsets.tolist())}.npy" for tree in some]
            files = [_cache_file(name) for name in names]
            if new := {file: tree for file, tree in zip(files, some, strict=True) if not file.exists()}:
                with _reading:
                    found = list(reader.read(list(new.values())))
                for file, vectors in zip(new, found, strict=True):
                    for path, array in zip((_first_token_file(file), file), vectors, strict=True):
                        with replacing(path) as staged:
                            np.save(staged, array)
            yield from files

    def forward(self, vectors: np.ndarray | None) -> Tensor:
        """(words, hub width) gives (words, dim)."""
        if vectors is None:
            raise InputError("a model with contextual leaves needs texts; it cannot take graphs.")
        standard = (to_device(vectors, self.mean.device).float() - self.mean) / self.spread[0]
        return self.projection(standard) * _LEAF_SCALE

    def pooled(self, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
        """Each tree's mean vector and its first token's, side by side: each standardised, at length one."""
        return (self._contributions(file).sum(axis=0) for file in self.files(trees))

    def contributions(self, tree: Tree) -> np.ndarray:
        """(words read, width): each word's part of `pooled`. They have equal parts of the first token's."""
        return self._contributions(*self.files([tree]))

    def _contributions(self, file: Path) -> np.ndarray:
        words = np.load(file)
        parts = [(words, self.mean, self.spread[1])]
        if self._upper:
            first = np.broadcast_to(np.load(_first_token_file(file)), words.shape)
            parts.append((first, self.first[0], self.first[1]))
        standard = [(own - mean.numpy(force=True)) / spread.numpy(force=True) for own, mean, spread in parts]
        return np.hstack([own / (np.linalg.norm(own.sum(axis=0)) or 1) for own in standard])


@contextmanager
def in_passing() -> Iterator[None]:
    """Vectors computed in this block are deleted afterwards, so that answering never fills the disk."""
    folders: list[TemporaryDirectory[str]] = []
    token = _passing_folder.set(folders)
    try:
        yield
    finally:
        _passing_folder.reset(token)
        for folder in folders:
            folder.cleanup()


def _cache_file(name: str) -> Path:
    """Where the vectors with this name are, or are to be written."""
    if kept := os.environ.get(KEPT_VECTORS):
        return Path(kept, name)
    file, passing = Path(_scratch().name, name), _passing_folder.get()
    if passing is None or file.exists():
        return file
    if not passing:
        passing.append(TemporaryDirectory(dir=file.parent))
    return Path(passing[0].name, name)


def _first_token_file(file: Path) -> Path:
    return file.with_suffix(".first.npy")


@cache
def _reader(name: str, revision: str, tokens: int, device: str, upper: bool) -> HubVectors:
    model = HubModel.locate(name, revision)
    if upper:
        return HubVectors(model, tokens, device, fastest_dtype(device))
    return HubVectors(model, tokens, device, torch.float32, model.layer_two_thirds_up())


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="herogeo-leaves-")
