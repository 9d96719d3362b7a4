"""Training a model on a corpus."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.language import foreign
from data_pipeline.splits import fingerprints_of, make_split, report_leaks
from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import check_unused, location, remove_folder
from data_pipeline.storage.staging import staging
from herogeo.learning.method import Start, Task
from herogeo.learning.metrics import score, softmax, temperature
from herogeo.model.giveaways import report_giveaways
from herogeo.model.methods import method_of
from herogeo.model.model import Model, checked_device
from herogeo.recipes import HERO, INHERITED, RECIPES, EngineName, Recipe

log = logging.getLogger(__name__)
_TEXTS_FOR_LANGUAGE = 50


def train(
    corpus: str | Path | Documents,
    recipe: Recipe = RECIPES["default"],
    *,
    init: Model | None = None,
    device: str = "cpu",
    engine: EngineName = "auto",
    checkpoint: Path | None = None,
    show_progress: bool = False,
) -> Model:
    """Fit on the corpus's training part. Its validation part picks the epoch and calibrates the scores.

    `init` is a model to go on from; its width, aggregator and kind of leaves replace the recipe's.
    The same seed, corpus and number of threads give the same model on a CPU.
    """
    documents = corpus if isinstance(corpus, Documents) else read_for_training(corpus, recipe)
    if init:
        if (recipe.method, init.recipe.method) != (HERO, HERO):
            raise InputError("only HERO can start from another model, and only from one of its own.")
        recipe = replace(recipe, **{name: getattr(init.recipe, name) for name in INHERITED})
    fitting, validation, is_spare = _parts(documents, recipe.seed)
    assert fitting.parser is not None
    classes, device = sorted(set(fitting.rows["label"])), str(checked_device(device))
    start = Start(init.network, init.classes) if init else None
    task = Task(
        fitting, validation, classes, recipe, is_spare, start, device, engine, checkpoint, show_progress
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        method, report = method_of(recipe).fit(task)
    gold, logits = (
        task.gold(validation),
        report.pop("logits") if "logits" in report else method.scores(validation),
    )
    model = Model(method, recipe, classes, fitting.parser, temperature(gold, logits), _is_english(fitting))
    scores = score(gold, softmax(logits / model.temperature))
    model.training = {"corpus": fitting.name, "documents": len(fitting), "validation": scores} | report
    seen = fingerprints_of(fitting.rows), fingerprints_of(validation.rows), init.seen if init else []
    model.seen = sorted(set().union(*seen))
    return model


def train_into(out: Path, documents: Documents, recipe: Recipe, init: Model | None, **options: Any) -> Model:
    """Train and save. If the run is broken, the same call goes on from its last checkpoint."""
    check_unused(out)
    if any(documents.rows.get("label", ())):
        if documents.has_given_split():
            report_leaks(documents.labelled().rows)
        report_giveaways(documents.labelled().rows)
    key = digest(documents.digest(), asdict(recipe), init and init.digest, torch.get_num_threads(), options)
    with staging(work_folder(out), out) as kept:
        model = train(documents, recipe, init=init, checkpoint=kept.folder / f"{key}.checkpoint", **options)
        if (whole := kept.folder / "model").exists():
            remove_folder(whole)
        model.save(whole)
        check_unused(out)
        whole.replace(out)
    return model


def work_folder(out: Path) -> Path:
    return out.resolve().with_name(f".{out.resolve().name}.herogeo")


def read_for_training(corpus: str | Path, recipe: Recipe) -> Documents:
    """HERO needs only the trees, which stay on disk."""
    return read_corpus(location(corpus), texts=recipe.method != HERO)


def _is_english(documents: Documents) -> bool:
    places = np.unique(np.linspace(0, len(documents) - 1, _TEXTS_FOR_LANGUAGE).astype(int))
    return bool(foreign([tree.text() for tree in documents.take(places).parsed_trees()]).mean() < 0.2)


def _parts(documents: Documents, seed: int) -> tuple[Documents, Documents, bool]:
    """The training and validation parts, and whether the second had to be taken from the first."""
    name = documents.name
    if not any(documents.rows.get("label", ())):
        raise InputError(f"{name} has no labels to train on. Name their column: preprocess --label-column.")
    usable = documents.labelled()
    if len(classes := set(usable.rows["label"])) < 2:
        raise InputError(f"{name} has only one class ({some(classes)}), and training needs two or more.")
    fitting, validation = (usable.where(usable.rows["split"] == part) for part in ("train", "validation"))
    if is_spare := bool(len(fitting) and not len(validation)):
        log.info("the corpus has no validation part, so an eighth of its training part is held out")
        held_out = _held_out(fitting.rows, seed)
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
    return fitting, validation, is_spare


def _held_out(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """Whole groups, unless there are too few for each class to be on both sides."""
    held_out = make_split(rows, seed, {"train": 7 / 8, "validation": 1 / 8}) == "validation"
    if "group" not in rows or set(rows["label"][held_out]) == set(rows["label"][~held_out]):
        return held_out
    log.warning("there are too few groups to hold any out, so the validation scores will be too high")
    return _held_out(rows.drop(columns="group"), seed)
