"""HERO as scikit-learn estimators, which take raw texts."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from data_pipeline.arrays import slices_within_budget
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.parsing import Parsing
from data_pipeline.splits import make_hold_out
from data_pipeline.splits.copies import with_signatures
from herogeo import recipes
from herogeo.interop.tree_cache import CACHE
from herogeo.model.inputs import as_documents, parsed, parsing_for
from herogeo.model.model import Model, load
from herogeo.model.training import train
from herogeo.model.verdicts import judge
from herogeo.recipes import Aggregator, ParserName, RecipeName, Variant

log = logging.getLogger(__name__)
#: Answers are worked out for this much text at a time, which bounds the trees in memory.
_CHARACTERS = 5_000_000
_RECIPE_SETTINGS = ("variant", "aggregator", "dim", "vectors", "epochs", "batch_size", "lr")


class _OnTexts(BaseEstimator):
    model_: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _answers(
        self, X: Any, answer: Callable[[Documents], np.ndarray], otherwise: np.ndarray
    ) -> np.ndarray:
        """scikit-learn takes no NaN, so a text that the model has no answer for gets `otherwise`."""
        documents = _documents(X)
        parsing = parsing_for(self.model_, documents)
        answers = np.tile(otherwise, (len(documents), 1))
        for chunk in slices_within_budget(documents.rows["text"].map(len), _CHARACTERS):
            parts = parsed(self.model_, CACHE.parsed(documents.take(chunk), parsing))
            found = np.concatenate([answer(part) for part in parts])
            np.copyto(answers[chunk], found, where=~np.isnan(found))
        return answers


class HeroClassifier(ClassifierMixin, _OnTexts):
    """Trains HERO on texts, as `herogeo train` does. A setting that is None is left to the recipe.

    An eighth of the texts is held out for validation, which calibrates the probabilities.
    A text that the model cannot judge, being blank or not English, gets the classes' shares in training.

    Args:
        settings: any other settings of the recipe, such as `{"word_dropout": 0.2}`.
        parsing: how text is parsed, if not in the default way.
        random_state: the recipe's seed.

    Attributes:
        model_: the trained `herogeo.Model`, which can `embed` and `save`.
        classes_, class_prior_: the labels, and their shares.
    """

    def __init__(
        self,
        recipe: RecipeName = "default",
        *,
        variant: Variant | None = None,
        aggregator: Aggregator | None = None,
        dim: int | None = None,
        vectors: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        settings: dict[str, Any] | None = None,
        parsing: Parsing | None = None,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.recipe = recipe
        self.variant = variant
        self.aggregator = aggregator
        self.dim = dim
        self.vectors = vectors
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.settings = settings
        self.parsing = parsing
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train on the texts `X` with the labels `y`.

        Near copies of a text, and the texts of one of `groups`, are all held out or all trained on.
        """
        recipe = self._recipe()
        parsing = self.parsing or Parsing()
        documents = _documents(X)
        y = column_or_1d(y, warn=True)
        check_consistent_length(documents.rows, y, groups)
        if len(unlabelled := np.flatnonzero([pd.isna(label) or label == "" for label in y])):
            raise InputError(f"no label for text {some(map(str, unlabelled))}. Leave such texts out.")
        # Booleans or integers in an array of objects, as pandas may give them, are labels all the same.
        y = pd.Series(y).infer_objects().to_numpy() if y.dtype == object else y
        check_classification_targets(y)
        classes, gold, counts = np.unique(y, return_inverse=True, return_counts=True)
        names = np.array([str(label) for label in classes], object)
        rows = documents.rows.assign(label=names[gold])
        if groups is not None:
            rows["group"] = ["" if pd.isna(group) else str(group) for group in column_or_1d(groups)]
        documents = _for_training(CACHE.parsed(replace(documents, rows=rows), parsing), recipe.seed)
        if lost := set(names) - set(documents.rows["label"]):
            raise InputError(f"the class {some(sorted(lost))} has no usable text")
        self.model_ = train(documents, recipe, device=self.device)
        self.model_.stanza_models = parsing.stanza_models
        self.classes_, self.class_prior_ = classes, counts / counts.sum()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(texts, classes), in the order of `classes_`."""
        check_is_fitted(self)
        columns = [self.model_.classes.index(str(label)) for label in self.classes_]
        return self._answers(X, lambda part: judge(self.model_, part)[0][:, columns], self.class_prior_)

    def predict(self, X: Any) -> np.ndarray:
        """(texts,): each text's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _recipe(self) -> recipes.Recipe:
        own = {name: getattr(self, name) for name in _RECIPE_SETTINGS} | {"seed": self.random_state}
        if isinstance(self.random_state, np.random.RandomState):
            own["seed"] = self.random_state.randint(2**31)
        given = {name: value for name, value in own.items() if value is not None}
        return recipes.recipe(self.recipe, **(self.settings or {}) | given)


class HeroEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OnTexts):
    """Turns texts into a trained model's embeddings. `fit` learns nothing. A blank text gives zeros.

    Args:
        model: a `herogeo.Model` or its folder; by default the bundled one.
        parser, device: as for `herogeo.load`.
    """

    def __init__(
        self,
        model: Model | str | Path | None = None,
        *,
        parser: ParserName | None = None,
        device: str = "cpu",
    ) -> None:
        self.model = model
        self.parser = parser
        self.device = device

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the model. `X` and `y` are ignored."""
        given = self.model
        self.model_ = (
            given if isinstance(given, Model) else load(given, parser=self.parser, device=self.device)
        )
        self._n_features_out = self.model_.dim
        return self

    def transform(self, X: Any) -> np.ndarray:
        """(texts, dim) float32."""
        check_is_fitted(self)
        zeros = np.zeros(self._n_features_out, np.float32)
        return self._answers(X, lambda part: self.model_.embed_trees(part.trees or []), zeros)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


def _documents(X: Any) -> Documents:
    if len(getattr(X, "shape", ())) == 2:
        if X.shape[1] != 1:
            raise InputError(f"expected one column of texts; got {X.shape[1]}. Pass that column alone.")
        X = np.asarray(X, object)[:, 0]
    return as_documents(X)


def _for_training(documents: Documents, seed: int) -> Documents:
    """The documents that have a tree. `train` takes its own validation part from them, if it can."""
    usable = np.array([tree is not None for tree in documents.trees or []], bool)
    if not usable.any():
        raise InputError("there is no usable text to train on")
    if not usable.all():
        log.warning("no usable text, so left out of training: %s", some(documents.rows["id"][~usable]))
    documents = documents.where(usable)
    documents = replace(documents, rows=with_signatures(documents.rows))
    split = np.repeat("train", len(documents))
    if not make_hold_out(documents.rows, seed).any():
        log.warning("too few texts or groups to hold any out, so the probabilities will be overconfident")
        split = np.repeat(["train", "validation"], len(documents))
        documents = documents.take(np.tile(np.arange(len(documents)), 2))
    return replace(documents, rows=documents.rows.assign(split=split, status="ok"), split_seed=seed)
