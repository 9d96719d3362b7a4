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
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from data_pipeline.arrays import runs
from data_pipeline.documents import Documents, ParserInfo
from data_pipeline.errors import InputError
from data_pipeline.files import check_unused, replacing
from data_pipeline.preprocess import Parsing, parse_in_parts
from data_pipeline.tree import Tree
from herogeo.engines import NodeVectors
from herogeo.lexicon import Lexicon
from herogeo.network import Batch, HeroNetwork, NumberedTrees
from herogeo.recipes import ParserName, Recipe

log = logging.getLogger(__name__)
FORMAT = 1
_SETTINGS, _LEXICON, _WEIGHTS = "model.json", "lexicon.json", "weights.safetensors"
_BATCH_NODES = 100_000


@dataclass
class Model:
    """Made by `herogeo.train` or `herogeo.load`. A text without a tree, such as a blank one, gives NaNs."""

    network: HeroNetwork
    lexicon: Lexicon
    classes: list[str]  #: in the order of `predict_proba`'s columns
    parser: ParserInfo  #: the one that made the training trees
    training: dict[str, Any] = field(
        default_factory=dict
    )  #: the corpus, the chosen epoch and each epoch's scores
    #: How raw text is parsed, if not as the training trees were. Trees from elsewhere are then parsed anew.
    other_parser: str | None = None
    stanza_models: Path | None = None

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, dim) float32: the vectors that the classifier sees."""
        parts = [self.embed_trees(part.trees or []) for part in self.parsed(_as_documents(texts))]
        return np.concatenate([self.embed_trees([]), *parts])

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, classes)."""
        return self.classify(self.embed(texts))

    def predict(self, texts: Iterable[str]) -> np.ndarray:
        """Each text's likeliest class."""
        return self.name_classes(self.predict_proba(texts))

    def embed_trees(self, trees: Sequence[Tree | None]) -> np.ndarray:
        embeddings = np.full((len(trees), self.network.recipe.dim), np.nan, np.float32)
        for places, batch, nodes in self._encoded(trees):
            embeddings[places] = self.network.readout(batch, nodes).numpy(force=True)
        return embeddings

    def embed_nodes(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each tree, (nodes, dim), in the tree's order of nodes."""
        vectors = [self.embed_trees([])] * len(trees)
        for places, batch, nodes in self._encoded(trees):
            for place, own in zip(
                places, np.split(nodes.of().numpy(force=True), batch.edges[1:-1]), strict=True
            ):
                vectors[place] = own
        return vectors

    def classify(self, embeddings: np.ndarray) -> np.ndarray:
        """Class probabilities from embeddings."""
        weight, bias = (tensor.detach().cpu().double() for tensor in self.network.classifier.parameters())
        logits: Tensor = torch.from_numpy(embeddings).double() @ weight.T + bias
        return logits.softmax(1).numpy()

    def name_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest class of each row, or "" where it has no scores."""
        return np.where(
            np.isnan(probabilities[:, 0]), "", np.array(self.classes)[probabilities.argmax(axis=1)]
        )

    def parsed(self, documents: Documents, show_progress: bool = False) -> Iterator[Documents]:
        """The documents in parts, with trees of the kind that the model was trained on."""
        own, brought = self.parser, documents.parser
        parser = self.other_parser or own.name
        # A file of trees states no units, and gets the model's.
        if brought and brought.name in (own.name, parser) and brought.units in (own.units, ""):
            parser = "builtin"  # which completes drafts, and leaves finished trees alone
        elif parser not in get_args(ParserName) or (brought and not self.other_parser):
            remedy = own.name if own.name in get_args(ParserName) else "builtin"
            given = f"has trees from {brought}" if brought else "is raw text"
            raise InputError(
                f"the model was trained on trees from {own}, but {documents.name} {given}. "
                f"Give it trees like its own, or have the text parsed with --parser {remedy}."
            )
        elif brought:
            documents = Documents(documents.name, documents.rows)
        parsing = Parsing(parser, own.units, self.stanza_models)
        parts = parse_in_parts(documents, parsing, torch.get_num_threads(), show_progress)
        for number, part in enumerate(parts):
            if not number and part.parser != own:
                log.warning("the model was trained on trees from %s; it may do worse on %s", own, part.parser)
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
    try:
        settings = json.loads((folder / _SETTINGS).read_text("utf-8"))
        if settings["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {settings['format']}, from a newer herogeo. Upgrade to load it."
            )
        lexicon, weights = (
            Lexicon(**json.loads((folder / _LEXICON).read_text("utf-8"))),
            load_file(folder / _WEIGHTS),
        )
        if len(weights["words"]) != lexicon.size:
            raise ValueError(f"{_LEXICON} does not match the word vectors")
        with torch.random.fork_rng(devices=[]):
            network = HeroNetwork(
                Recipe(**settings["recipe"]),
                weights["words"],
                settings["node_labels"],
                len(settings["classes"]),
            )
        network.load_state_dict(weights)
        trained_behind = ParserInfo(**settings["parser"])
        model = Model(network, lexicon, settings["classes"], trained_behind, settings["training"], parser)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"the model {folder} is damaged ({error!r:.200}). Copy or train it again."
        ) from error
    model.stanza_models = Path(stanza_models) if stanza_models else None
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
    return Documents(
        "raw text",
        pd.DataFrame({"id": [f"text {place}" for place in range(len(texts))], "text": texts}, dtype=object),
    )
