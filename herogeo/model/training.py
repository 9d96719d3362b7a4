"""Training a model on a corpus."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents
from data_pipeline.language import excerpt, foreign
from data_pipeline.readers.labels import Labels, relabel
from data_pipeline.splits.copies import has_near_copy, signatures_of
from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import check_unused, location, remove_folder
from data_pipeline.storage.staging import staging, work_folder
from herogeo.engines.threads import own_threads, thread_count, torch_threads
from herogeo.learning.method import Task
from herogeo.learning.metrics import leak_scores, score, softmax, temperature, too_few
from herogeo.model.methods import method_of
from herogeo.model.model import Model
from herogeo.model.parts import Parts, checked_parts
from herogeo.model.starting import starting_point
from herogeo.model.state import checked_device
from herogeo.recipes import HERO, RECIPES, EngineName, Recipe

log = logging.getLogger(__name__)
_TEXTS_FOR_LANGUAGE = 50
#: With fewer validation documents than this in a class, the validation scores get a warning.
_FEWEST_OF_A_CLASS = 5


def train(
    corpus: str | Path | Documents,
    recipe: Recipe = RECIPES["default"],
    *,
    init: Model | None = None,
    labels: Labels = None,
    device: str = "cpu",
    engine: EngineName = "auto",
    checkpoint: Path | None = None,
    show_progress: bool = False,
) -> Model:
    """Fit on the corpus's training part. Its validation part picks the epoch and calibrates the scores.

    Leaks across the split, and columns that give the label away, are logged as warnings.
    The same seed, corpus and number of threads give the same model on a CPU.

    Args:
        corpus: a folder that `preprocess` wrote, or its documents.
        recipe: the method and its settings.
        init: a model to go on from. Its width, aggregator and kind of leaves replace the recipe's.
        labels: new names for the classes, as `--labels` takes them or as a mapping.
        device, engine: the PyTorch device, and the implementation of the tree encoder.
        checkpoint: a file in which progress is kept, and from which a stopped run goes on.
    """
    documents = corpus if isinstance(corpus, Documents) else read_for_training(corpus, recipe)
    parts = checked_parts(relabel(documents, labels), recipe.seed)
    model = fit(
        parts, recipe, init, device=device, engine=engine, checkpoint=checkpoint, show_progress=show_progress
    )
    for warning in model.training["warnings"]:
        log.warning("%s", warning)
    return model


def fit(
    parts: Parts, recipe: Recipe, init: Model | None = None, device: str = "cpu", **options: Any
) -> Model:
    """`train`, on parts that have been checked already. `options` are further fields of the `Task`."""
    recipe, start = starting_point(recipe, init)
    fitting, validation, is_spare = parts
    assert fitting.parser is not None
    classes = sorted(set(fitting.rows["label"]))
    target = checked_device(device)
    task = Task(fitting, validation, classes, recipe, is_spare, start, str(target), **options)
    with _seeded(recipe.seed, target), own_threads() if recipe.method == HERO else torch_threads():
        method, report = method_of(recipe).fit(task)
        logits = report.pop("logits") if "logits" in report else method.scores(validation)
        divisor = temperature(task.gold(validation), logits)
    model = Model(method, recipe, classes, fitting.parser, divisor, english=_is_english(fitting))
    model.training = _record(task, softmax(logits / divisor)) | report
    seen = {*signatures_of(fitting.rows), *signatures_of(validation.rows), *(init.seen if init else [])}
    model.seen = sorted(seen)
    return model


def train_into(out: Path, documents: Documents, recipe: Recipe, init: Model | None, **options: Any) -> Model:
    """Train with `train`'s `options`, and save. If the run is stopped, the same call goes on where it was."""
    check_unused(out)
    key = digest(documents.digest(), recipe, init and init.digest, thread_count(), options)
    with staging(work_folder(out), out) as kept:
        model = train(documents, recipe, init=init, checkpoint=kept.folder / f"{key}.checkpoint", **options)
        if (whole := kept.folder / "model").exists():
            remove_folder(whole)
        model.save(whole)
        check_unused(out)
        whole.replace(out)
    return model


def read_for_training(corpus: str | Path, recipe: Recipe) -> Documents:
    """Open a corpus, without its texts if the method reads only trees. The trees stay on disk."""
    return read_corpus(location(corpus), texts=recipe.method != HERO)


def _record(task: Task, probabilities: np.ndarray) -> dict[str, Any]:
    """What a model keeps of its training: the corpus, the validation scores, and reasons to doubt them."""
    gold, predicted = task.gold(task.validation), probabilities.argmax(axis=1)
    leaked = has_near_copy(signatures_of(task.validation.rows), signatures_of(task.train.rows))
    warnings = too_few(gold, task.classes, "the validation part", _FEWEST_OF_A_CLASS)
    if len(predicted) > 1 and len(set(predicted)) == 1:
        warnings.append(
            f"the model predicts {task.classes[predicted[0]]} for all {len(predicted)} validation documents, "
            f"so it may have learned nothing. Add documents of the other classes, or train for longer"
        )
    return {
        "corpus": task.train.name,
        "documents": len(task.train),
        "validation": score(gold, probabilities) | leak_scores(gold, predicted, leaked),
        "warnings": warnings,
    }


def _is_english(documents: Documents) -> bool:
    places = np.unique(np.linspace(0, len(documents) - 1, _TEXTS_FOR_LANGUAGE).astype(int))
    return bool(foreign(map(excerpt, documents.take(places).parsed_trees())).mean() < 0.2)


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and of this device, and give the caller's states back afterwards.

    `torch.manual_seed` would reseed every accelerator, even in a run on the CPU.
    """
    is_accelerator = device.type not in ("cpu", "meta")
    with torch.random.fork_rng([device] if is_accelerator else [], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if is_accelerator:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
