"""A model's calibrated probabilities for parsed documents, and each word's part in them."""

import logging
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.language import excerpt, is_foreign, is_wordless
from data_pipeline.tree import Tree
from herogeo.engines.threads import own_threads
from herogeo.hero.classifier import Hero
from herogeo.learning.metrics import softmax
from herogeo.model.inputs import parsed
from herogeo.model.state import ModelState, whole_network
from herogeo.nn.context import in_passing

log = logging.getLogger(__name__)
_WORDLESS, _FOREIGN = "no words", "not English"


@in_passing()
def judge(model: ModelState, part: Documents) -> tuple[np.ndarray, np.ndarray]:
    """Of parsed documents, the probabilities and each row's status. Only an `ok` row has a verdict."""
    statuses = part.rows["status"].to_numpy(object, copy=True)
    if model.english:
        for place, tree in enumerate(part.trees or []):
            if tree and statuses[place] == "ok":
                statuses[place] = (
                    _WORDLESS if is_wordless(tree.words) else _FOREIGN if is_foreign(excerpt(tree)) else "ok"
                )
    for status in _WORDLESS, _FOREIGN:
        if (refused := statuses == status).any():
            log.warning("%s, so not judged: %s", status, some(part.rows["id"][refused]))
    return _probabilities(model, part, statuses == "ok"), statuses


def probabilities_of(model: ModelState, documents: Documents, show_progress: bool = False) -> np.ndarray:
    """(documents, classes), for scoring, where no text is excused for its language."""
    parts = parsed(model, documents, show_progress)
    found = (_probabilities(model, part, part.rows["status"] == "ok") for part in parts)
    return np.concatenate([np.zeros((0, len(model.classes))), *found])


def likeliest_classes(model: ModelState, probabilities: np.ndarray) -> np.ndarray:
    """The name of each row's likeliest class, or "" where it has no scores."""
    names = np.array(model.classes)[probabilities.argmax(axis=1)]
    return np.where(np.isnan(probabilities[:, 0]), "", names)


@in_passing()
@own_threads()
def word_effects(model: ModelState, tree: Tree, target: int) -> np.ndarray:
    """(words,): how far each word moved the log-odds of the class with this number."""
    whole_network(model)
    return cast(Hero, model.method).word_effects(tree, target) * _logit_scales(model, [tree])[0]


def _probabilities(model: ModelState, part: Documents, wanted: Any) -> np.ndarray:
    if not model.classes:
        raise InputError("this model only embeds. To judge with it, go on with: herogeo train --init MODEL")
    probabilities = np.full((len(part), len(model.classes)), np.nan)
    if wanted.any():
        part = part.where(wanted)
        probabilities[wanted] = softmax(model.method.scores(part) * _logit_scales(model, part.parsed_trees()))
    return probabilities


def _logit_scales(model: ModelState, trees: Iterable[Tree]) -> np.ndarray:
    """(trees, 1), or (1, 1) if all are alike: what calibration multiplies the logits by."""
    words = np.array([[len(tree.words)] for tree in trees] if model.half_trust_words else [[1]])
    return words / (words + model.half_trust_words) / model.temperature
