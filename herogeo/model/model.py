"""A trained model: texts or trees in, embeddings and class probabilities out."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from data_pipeline.tree import NodeType, Tree
from herogeo.engines.threads import map_in_threads
from herogeo.hero.batches import TreeBatch
from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.model import storage
from herogeo.model.inputs import as_documents, parsed
from herogeo.model.state import ModelState, checked_device, whole_network
from herogeo.model.verdicts import judge, likeliest_classes
from herogeo.nn.context import in_passing
from herogeo.recipes import ParserName, check_choice

BUNDLED = Path(__file__).parents[1] / "bundled"


class Model(ModelState):
    """Made by `load`, `train` or `pretrain`. A text without a tree, such as a blank one, gives NaNs.

    Attributes:
        classes: the names of `predict_proba`'s columns.
        recipe: the settings that it was trained with.
    """

    @property
    def dim(self) -> int:
        """The width of a document's embedding, and of an EDU's. A node's vector is `recipe.dim` wide."""
        return self.network.dim

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, dim) float32: each text's embedding."""
        parts = (self.embed_trees(part.trees or []) for part in parsed(self, as_documents(texts)))
        return np.concatenate([np.zeros((0, self.dim), np.float32), *parts])

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, classes): the probabilities. A model of English gives NaNs for another language."""
        parts = (judge(self, part)[0] for part in parsed(self, as_documents(texts)))
        return np.concatenate([np.zeros((0, len(self.classes))), *parts])

    def predict(self, texts: Iterable[str]) -> np.ndarray:
        """(texts,): each text's likeliest class, or "" where it has no verdict."""
        return likeliest_classes(self, self.predict_proba(texts))

    def embed_trees(self, trees: Iterable[Tree | None]) -> np.ndarray:
        """(trees, dim) float32: the embedding of each parsed tree, and NaNs for None."""
        trees = list(trees)
        embeddings = np.full((len(trees), self.dim), np.nan, np.float32)
        if parts := self._in_batches(self.network.embed, trees):
            embeddings[[tree is not None for tree in trees]] = np.concatenate(parts)
        return embeddings

    def embed_edus(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each parsed tree, (EDUs, dim) float32: the embeddings of its elementary discourse units."""
        parts = self._in_batches(whole_network(self).embed_edus, trees)
        counts = [int((tree.node_type == NodeType.EDU).sum()) if tree else 0 for tree in trees]
        return _split(parts, counts, self.dim)

    def embed_nodes(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each parsed tree, (nodes, recipe.dim) float32: the Bi-GRU's vectors, in the tree's order."""
        network = whole_network(self)
        parts = self._in_batches(lambda batch: network.nodes(batch).of(), trees)
        return _split(parts, [len(tree or ()) for tree in trees], self.recipe.dim)

    def save(self, folder: str | Path) -> None:
        """Write a new folder with all that the model needs. It appears whole or not at all."""
        storage.write(vars(self), Path(folder))

    @in_passing()
    @torch.no_grad()
    def _in_batches(
        self, embed: Callable[[TreeBatch], torch.Tensor], trees: Sequence[Tree | None]
    ) -> list[np.ndarray]:
        batches = self.network.eval().batches([tree for tree in trees if tree])
        return [vectors.numpy(force=True) for vectors in map_in_threads(embed, batches)]


def load(
    folder: str | Path | None = None,
    *,
    parser: ParserName | None = None,
    stanza_models: str | Path | None = None,
    device: str = "cpu",
    aggregator: Callable[[int], Any] | None = None,
) -> Model:
    """Open a saved model, by default the bundled one.

    It parses raw text as its corpus was parsed, unless `parser` names another way. A model that was
    trained on imported trees takes raw text only if `parser` is given. One that was trained with an
    aggregator of your own needs the same factory as `aggregator`, since no code is saved.
    """
    if parser is not None:
        check_choice("parser", parser, get_args(ParserName))
    is_bundled = folder is None or (str(folder) == "bundled" and not Path(folder).exists())
    model = Model(**storage.read(BUNDLED if is_bundled else Path(str(folder)), aggregator))
    model.other_parser, model.stanza_models = parser, Path(stanza_models) if stanza_models else None
    if isinstance(model.method, torch.nn.Module):
        model.method.to(checked_device(device))
    return model


def encoder_only(model: Model, network: HeroNetwork | None = None) -> Model:
    """A model that embeds and has no classes, from this one's network or from a fine-tuned copy of it."""
    network = copy(network or model.network)
    # The copy shares every module but the classifier.
    network._modules = {name: part for name, part in network._modules.items() if name != "classifier"}
    network.classifier = None
    network.shape = network.shape | {"classes": 0}
    recipe = replace(model.recipe, ngrams=False, tree=True)
    # A verdict that was fitted on a frozen encoder, as the bundled one was, taught the encoder nothing.
    seen = [] if "verdict" in model.training else model.seen
    return Model(Hero(network), recipe, [], model.parser, english=model.english, seen=seen)


def _split(parts: list[np.ndarray], counts: Sequence[int], width: int) -> list[np.ndarray]:
    """The rows of `parts`, as one array for each count."""
    rows = np.concatenate([np.zeros((0, width), np.float32), *parts])
    return np.split(rows, np.cumsum(counts, dtype=int))[:-1]
