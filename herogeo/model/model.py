"""A trained model: texts or trees in, embeddings and class probabilities out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.language import foreign, wordless
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.simd.compiling import compile_ahead
from data_pipeline.tree import NodeType, Tree
from herogeo.engines.cpu.fused import expect_inference
from herogeo.engines.threads import map_in_threads, own_threads, thread_count
from herogeo.hero.batches import TreeBatch
from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Method
from herogeo.learning.metrics import softmax
from herogeo.model import storage
from herogeo.nn.context import in_passing
from herogeo.nn.pooling import compile_pooling
from herogeo.recipes import ParserName, Recipe, check_choice

log = logging.getLogger(__name__)
BUNDLED = Path(__file__).parents[1] / "bundled"


@dataclass
class Model:
    """Made by `herogeo.train` or `herogeo.load`. A text without a tree, such as a blank one, gives NaNs."""

    method: Method
    recipe: Recipe
    classes: list[str]  #: in the order of `predict_proba`'s columns
    parser: ParserInfo  #: the one that made the training trees
    temperature: float = 1.0  #: divides the logits; fitted on the validation part
    #: A text of this many words keeps half of its logits, so that a short one stays near even. 0 is off.
    half_trust_words: int = 0
    english: bool = True  #: whether it learned from English, and so judges nothing else
    #: The corpus, the validation scores and, of a network, the chosen epoch and each epoch's scores.
    training: dict[str, Any] = field(default_factory=dict)
    #: Digests of the texts that it was trained and validated on, so that they are not scored as new.
    seen: list[str] = field(default_factory=list, repr=False)
    digest: str = ""  #: of the files that it was loaded from
    #: How raw text is parsed, if not as the training trees were. Trees from elsewhere are then parsed anew.
    other_parser: str | None = None
    stanza_models: Path | None = None

    @property
    def dim(self) -> int:
        """The width of a document's embedding, and of an EDU's. A node's vector is `recipe.dim` wide."""
        return self.network.dim

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, dim) float32: each text's embedding."""
        return self.embed_documents(as_documents(texts))

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """(texts, classes). A model of English gives NaNs for a text in another language."""
        return self._stacked(self.judge(part)[0] for part in self.parsed(as_documents(texts)))

    def predict(self, texts: Iterable[str]) -> np.ndarray:
        """Each text's likeliest class."""
        return self.name_classes(self.predict_proba(texts))

    @property
    def network(self) -> HeroNetwork:
        return self._hero().network

    def probabilities(self, documents: Documents, show_progress: bool = False) -> np.ndarray:
        """For scoring, where no text may be excused for its language, and the same ones come again."""
        parts = self.parsed(documents, show_progress)
        return self._stacked(self._probabilities(part, part.rows["status"] == "ok") for part in parts)

    @in_passing()
    def judge(self, part: Documents) -> tuple[np.ndarray, np.ndarray]:
        """Of parsed documents, the probabilities and each row's status. Only an `ok` row has a verdict."""
        statuses, texts = part.rows["status"].to_numpy(object, copy=True), part.rows["text"].tolist()
        for status, test in (("no words", wordless), ("not English", foreign)) if self.english else ():
            if (refused := (statuses == "ok") & test(texts)).any():
                statuses[refused] = status
                log.warning("%s, so not judged: %s", status, some(part.rows["id"][refused]))
        return self._probabilities(part, statuses == "ok"), statuses

    def name_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest class of each row, or "" where it has no scores."""
        names = np.array(self.classes)[probabilities.argmax(axis=1)]
        return np.where(np.isnan(probabilities[:, 0]), "", names)

    def embed_documents(self, documents: Documents, show_progress: bool = False) -> np.ndarray:
        parts = (self.embed_trees(part.trees or []) for part in self.parsed(documents, show_progress))
        return np.concatenate([self.embed_trees([]), *parts])

    def embed_trees(self, trees: Iterable[Tree | None]) -> np.ndarray:
        """(trees, dim) float32: the embedding of each parsed tree, and NaNs for None."""
        trees = list(trees)
        embeddings = np.full((len(trees), self.dim), np.nan, np.float32)
        if parts := self._in_batches(self.network.embed, trees):
            embeddings[[tree is not None for tree in trees]] = np.concatenate(parts)
        return embeddings

    def embed_edus(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each parsed tree, (EDUs, dim) float32: the embeddings of its elementary discourse units."""
        parts = self._in_batches(self._whole_network().embed_edus, trees)
        counts = [np.count_nonzero(tree.node_type == NodeType.EDU) if tree else 0 for tree in trees]
        return _split(parts, counts, self.dim)

    def embed_nodes(self, trees: Sequence[Tree | None]) -> list[np.ndarray]:
        """For each parsed tree, (nodes, recipe.dim) float32: the Bi-GRU's vectors, in the tree's order."""
        network = self._whole_network()
        parts = self._in_batches(lambda batch: network.nodes(batch).of(), trees)
        return _split(parts, [len(tree or ()) for tree in trees], self.recipe.dim)

    @in_passing()
    @own_threads()
    def word_effects(self, tree: Tree, target: int) -> np.ndarray:
        """(words,): how far each word moved the log-odds of the class with this number."""
        self._whole_network()
        return self._hero().word_effects(tree, target) * self._logit_scales([tree])[0]

    def encoder_only(self, network: HeroNetwork | None = None) -> "Model":
        """A model that embeds and has no classes, from this one's network or from a fine-tuned copy of it."""
        network = copy(network or self.network)
        network._modules = {name: part for name, part in network._modules.items() if name != "classifier"}
        network.classifier = None
        network.shape = network.shape | {"classes": 0}
        recipe = replace(self.recipe, ngrams=False, tree=True)
        return Model(Hero(network), recipe, [], self.parser, english=self.english, seen=self.seen)

    def parsing(self, documents: Documents) -> Parsing:
        """How these documents get trees of the kind that the model was trained on."""
        if isinstance(self.method, Hero) and thread_count() > 1:
            # On a first run, a spare core compiles the network's kernels while the parser's compile.
            expect_inference()
            compile_ahead(compile_pooling)
        trained, parsers = self.parser, get_args(ParserName)
        name = self.other_parser or trained.name
        parsing = Parsing(name if name in parsers else None, trained.units or None, self.stanza_models)
        given_info = documents.parser
        fits = given_info.name == name and parsing.accepts(given_info) if given_info else name in parsers
        if not (fits or self.other_parser):
            given = f"has trees from {documents.parser}" if documents.parser else "is raw text"
            remedy = f"--parser {trained.name if trained.name in parsers else 'builtin'}"
            raise InputError(
                f"the model was trained on trees from {trained}, but {documents.name} {given}. "
                f"Give it trees like its own, or have the text parsed with {remedy}."
            )
        return parsing

    def check_parser(self, parser: ParserInfo | None) -> None:
        if parser != self.parser:
            log.warning(f"the model learned from trees from {self.parser}; it may do worse on {parser}")

    def parsed(self, documents: Documents, show_progress: bool = False) -> Iterator[Documents]:
        """The documents in parts, with their trees."""
        parts = parse_in_parts(documents, self.parsing(documents), thread_count(), show_progress)
        for number, part in enumerate(parts):
            if not number:
                self.check_parser(part.parser)
            yield part

    def save(self, folder: str | Path) -> None:
        """Write a new folder with all that the model needs. It appears whole or not at all."""
        storage.write(vars(self), Path(folder))

    def _probabilities(self, part: Documents, wanted: Any) -> np.ndarray:
        if not self.classes:
            raise InputError(
                "this model only embeds. To judge with it, go on with: herogeo train --init MODEL"
            )
        probabilities = np.full((len(part), len(self.classes)), np.nan)
        if wanted.any():
            part = part.where(wanted)
            probabilities[wanted] = softmax(
                self.method.scores(part) * self._logit_scales(part.parsed_trees())
            )
        return probabilities

    def _logit_scales(self, trees: Iterable[Tree]) -> np.ndarray:
        """(trees, 1), or (1, 1) if all are alike: what calibration multiplies the logits by."""
        words = np.array([[len(tree.words)] for tree in trees] if self.half_trust_words else [[1]])
        return words / (words + self.half_trust_words) / self.temperature

    @in_passing()
    @torch.no_grad()
    def _in_batches(
        self, embed: Callable[[TreeBatch], torch.Tensor], trees: Sequence[Tree | None]
    ) -> list[np.ndarray]:
        batches = self.network.eval().batches([tree for tree in trees if tree])
        return [vectors.numpy(force=True) for vectors in map_in_threads(embed, batches)]

    def _stacked(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.zeros((0, len(self.classes))), *parts])

    def _hero(self) -> Hero:
        if not isinstance(self.method, Hero):
            raise InputError(f"this needs a HERO model, and this one's method is {self.recipe.method}.")
        return self.method

    def _whole_network(self) -> HeroNetwork:
        if self.recipe.ablate != "none":
            raise InputError("this model leaves out a layer of the tree, so it knows only whole documents.")
        return self.network.eval()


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


def checked_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {str(error).splitlines()[0][:200]}") from error


def as_documents(texts: Iterable[str]) -> Documents:
    """A user's texts as documents. Anything that would be read wrongly as a list of texts is refused."""
    if isinstance(texts, str | bytes | pd.DataFrame | Mapping | Set):
        raise InputError(f"expected a list of texts, not one {type(texts).__name__}")
    texts = ["" if pd.isna(text) is True else text for text in texts]
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"text {place} is {text!r:.60}, not a string")
    ids = [f"text {place}" for place in range(len(texts))]
    return Documents("the input", pd.DataFrame({"id": ids, "text": texts}, dtype=object))


def _split(parts: list[np.ndarray], counts: Sequence[int], width: int) -> list[np.ndarray]:
    """The rows of `parts`, as one array for each count."""
    rows = np.concatenate([np.zeros((0, width), np.float32), *parts])
    return np.split(rows, np.cumsum(counts, dtype=int))[:-1]
