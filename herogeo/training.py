"""Training a model on a corpus."""

import logging
from pathlib import Path

import torch

from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.splits import fingerprints_of, make_split
from herogeo.method import Task, method_of
from herogeo.metrics import score, softmax, temperature
from herogeo.model import Model, checked_device
from herogeo.recipes import RECIPES, EngineName, Recipe

log = logging.getLogger(__name__)


def train(
    corpus: str | Path | Documents,
    recipe: Recipe = RECIPES["default"],
    *,
    device: str = "cpu",
    engine: EngineName = "auto",
    checkpoint: Path | None = None,
    show_progress: bool = False,
) -> Model:
    """Fit on the corpus's training part. Its validation part picks the epoch and calibrates the scores.

    The same seed, corpus and number of threads give the same model on a CPU.
    """
    documents = corpus if isinstance(corpus, Documents) else read_corpus(Path(corpus))
    fitting, validation = _parts(documents, recipe.seed)
    assert fitting.parser is not None
    classes = sorted(set(fitting.rows["label"]))
    running = str(checked_device(device)), engine, None, checkpoint, show_progress
    task = Task(fitting, validation, classes, recipe, *running)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        method, report = method_of(recipe).fit(task)
    gold, logits = task.gold(validation), method.scores(validation)
    model = Model(method, recipe, classes, fitting.parser, temperature(gold, logits))
    scores = score(gold, softmax(logits / model.temperature))
    model.training = {"corpus": fitting.name, "documents": len(fitting), "validation": scores} | report
    model.seen = sorted({*fingerprints_of(fitting.rows), *fingerprints_of(validation.rows)})
    return model


def _parts(documents: Documents, seed: int) -> tuple[Documents, Documents]:
    name = documents.name
    if not any(documents.rows.get("label", ())):
        raise InputError(f"{name} has no labels to train on. Name their column: preprocess --label-column.")
    usable = documents.labelled()
    if len(classes := set(usable.rows["label"])) < 2:
        raise InputError(f"{name} has only one class ({some(classes)}), and training needs two or more.")
    fitting, validation = (usable.where(usable.rows["split"] == part) for part in ("train", "validation"))
    if len(fitting) and not len(validation):
        log.warning("the corpus has no validation part, so an eighth of its training part is held out")
        held_out = make_split(fitting.rows, seed, {"train": 7 / 8, "validation": 1 / 8}) == "validation"
        fitting, validation = fitting.where(~held_out), fitting.where(held_out)
    remedy = "Add documents (equal texts, and a group, count as one), or give a split column."
    learned = set(fitting.rows["label"])
    if missing := sorted(set(usable.rows["label"][usable.rows["split"] != "unused"]) - learned):
        raise InputError(f"{name}: no training document has the class {some(missing)}. {remedy}")
    if len(learned) < 2 or not len(validation):
        raise InputError(f"{name}: there are too few documents to train and validate on. {remedy}")
    if missing := sorted(learned - set(validation.rows["label"])):
        log.warning(
            "no validation document has the class %s, so the epoch is chosen without it", some(missing)
        )
    return fitting, validation
