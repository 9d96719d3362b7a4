"""A trained model: texts or trees in, embeddings and class probabilities out."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from data_pipeline.arrays import runs
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.files import check_unused, opening, read_versioned, replacing
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.preprocess import parse_in_parts
from data_pipeline.tree import Tree
from herogeo.engines import NodeVectors
from herogeo.lexicon import Lexicon
from herogeo.network import Batch, HeroNetwork, NumberedTrees
from herogeo.recipes import ParserName, Recipe

log = logging.getLogger(__name__)
FORMAT = 1
_SETTINGS, _LEXICON, _SEEN, _WEIGHTS = "model.json", "lexicon.json", "seen.json", "weights.safetensors"
_BATCH_NODES = 100_000


@dataclass
class Model:
    """Made by `herogeo.train` or `herogeo.load`. A text without a tree, such as a blank one, gives NaNs."""

    network: HeroNetwork
    lexicon: Lexicon
    classes: list[str]  #: in the order of `predict_proba`'s columns
    parser: ParserInfo  #: the one that made the training trees
    #: The corpus, the chosen epoch and each epoch's scores.
    training: dict[str, Any] = field(default_factory=dict)
    #: Digests of the texts that it was trained and validated on, so that they are not scored as new.
    seen: list[str] = field(default_factory=list)
    #: How raw text is parsed, if not as the training trees were. Trees from elsewhere are then parsed anew.
    other_parser: str | None = None
    stanza_models: Path | None = None

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, dim) float32: the vectors that the classifier sees."""
        return self.embed_documents(_as_documents(texts))

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, classes)."""
        return self.classify(self.embed(texts))

    def predict(self, texts: Iterable[str]) -> np.ndarray:
        """Each text's likeliest class."""
        return self.name_classes(self.predict_proba(texts))

    def embed_documents(self, documents: Documents, show_progress: bool = False) -> np.ndarray:
        parts = (self.embed_trees(part.trees or []) for part in self.parsed(documents, show_progress))
        return np.concatenate([self.embed_trees([]), *parts])

    def embed_trees(self, trees: Sequence[Tree | None]) -> np.ndarray:
        embeddings = np.full((len(trees), self.network.recipe.dim), np.nan, np.float32)
        for places, batch, nodes in self._encoded(trees):
            embeddings[places] = self.network.readout(batch, nodes).numpy(force=True)
        return embeddings

    def embed_nodes(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each tree, (nodes, dim), in the tree's order of nodes."""
        vectors = [self.embed_trees([])] * len(trees)
        for places, batch, nodes in self._encoded(trees):
            parts = np.split(nodes.of().numpy(force=True), batch.edges[1:-1])
            for place, own in zip(places, parts, strict=True):
                vectors[place] = own
        return vectors

    def classify(self, embeddings: np.ndarray) -> np.ndarray:
        """Class probabilities from embeddings."""
        weight, bias = (tensor.detach().cpu().double() for tensor in self.network.classifier.parameters())
        logits: Tensor = torch.from_numpy(embeddings).double() @ weight.T + bias
        return logits.softmax(1).numpy()

    def name_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest class of each row, or "" where it has no scores."""
        names = np.array(self.classes)[probabilities.argmax(axis=1)]
        return np.where(np.isnan(probabilities[:, 0]), "", names)

    def parsed(self, documents: Documents, show_progress: bool = False) -> Iterator[Documents]:
        """The documents in parts, with trees of the kind that the model was trained on."""
        trained, parsers = self.parser, get_args(ParserName)
        parsing = Parsing(self.other_parser or trained.name, trained.units, self.stanza_models)
        fits = parsing.accepts(documents.parser) if documents.parser else trained.name in parsers
        if not (fits or self.other_parser):
            given = f"has trees from {documents.parser}" if documents.parser else "is raw text"
            remedy = f"--parser {trained.name if trained.name in parsers else 'builtin'}"
            raise InputError(
                f"the model was trained on trees from {trained}, but {documents.name} {given}. "
                f"Give it trees like its own, or have the text parsed with {remedy}."
            )
        parts = parse_in_parts(documents, parsing, torch.get_num_threads(), show_progress)
        for number, part in enumerate(parts):
            if not number and part.parser != trained:
                log.warning(f"the model learned from trees from {trained}; it may do worse on {part.parser}")
            yield part

    def save(self, folder: str | Path) -> None:
        """Write a new folder with all that the model needs. It appears whole or not at all."""
        settings = {
            "format": FORMAT,
            "classes": self.classes,
            "recipe": asdict(self.network.recipe),
            "parser": self.parser._asdict(),
            "node_labels": self.network.encoder.labels,
            "training": self.training,
        }
        check_unused(Path(folder))
        with replacing(Path(folder)) as staged:
            staged.mkdir()
            (staged / _WEIGHTS).write_bytes(save(self.network.state_dict()))
            (staged / _LEXICON).write_text(json.dumps(self.lexicon.settings))
            (staged / _SEEN).write_text(json.dumps(self.seen))
            (staged / _SETTINGS).write_text(json.dumps(settings, indent=1))

    def _encoded(self, trees: Sequence[Tree | None]) -> Iterator[tuple[list[int], Batch, NodeVectors]]:
        places = [place for place, tree in enumerate(trees) if tree]
        numbered = NumberedTrees([tree for tree in trees if tree], self.lexicon, self.network.encoder)
        self.network.eval()
        for members in runs(map(len, numbered.trees), _BATCH_NODES):
            batch = numbered.batch(range(members.start, members.stop))
            with torch.no_grad():
                nodes = self.network.nodes(batch)
            yield places[members], batch, nodes


def load(
    folder: str | Path,
    *,
    parser: ParserName | None = None,
    stanza_models: str | Path | None = None,
    device: str = "cpu",
) -> Model:
    """Open a saved model. It parses raw text as its corpus was parsed, unless `parser` names another way.

    A model that was trained on imported trees takes raw text only if `parser` is given.
    """
    folder = Path(folder)
    if not (folder / _SETTINGS).is_file():
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{_SETTINGS}"))
        remedy = f"Did you mean {inside[0]}?" if inside else "Give the folder that `herogeo train` wrote."
        raise InputError(f"{folder} is not a model: it has no {_SETTINGS}. {remedy}")
    if parser not in (None, *get_args(ParserName)):
        raise InputError(f"the parser is builtin or stanza; got {parser!r}")
    with opening(f"the model {folder}", "Copy or train it again."):
        settings, weights = read_versioned(folder / _SETTINGS, FORMAT), load_file(folder / _WEIGHTS)
        lexicon = Lexicon(**json.loads((folder / _LEXICON).read_text("utf-8")))
        if len(weights["words"]) != lexicon.size:
            raise ValueError(f"{_LEXICON} does not match the word vectors")
        recipe, classes = Recipe(**settings["recipe"]), settings["classes"]
        with torch.random.fork_rng(devices=[]):
            network = HeroNetwork(recipe, weights["words"], settings["node_labels"], len(classes))
        network.load_state_dict(weights)
        model = Model(network, lexicon, classes, ParserInfo(**settings["parser"]), settings["training"])
        model.seen = json.loads((folder / _SEEN).read_text("utf-8"))
    model.other_parser, model.stanza_models = parser, Path(stanza_models) if stanza_models else None
    model.network.to(checked_device(device))
    return model


def checked_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {str(error).splitlines()[0][:200]}") from error


def _as_documents(texts: Iterable[str]) -> Documents:
    if isinstance(texts, str | pd.DataFrame):
        raise InputError(f"expected a list of texts, not one {type(texts).__name__}")
    texts = ["" if pd.isna(text) is True else text for text in texts]
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"text {place} is {text!r:.60}, not a string")
    ids = [f"text {place}" for place in range(len(texts))]
    return Documents("the input", pd.DataFrame({"id": ids, "text": texts}, dtype=object))
