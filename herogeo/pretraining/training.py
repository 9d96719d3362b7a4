"""Pretraining: from corpora to a model that embeds."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch

from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from data_pipeline.splits.copies import SIGNATURE, signatures_of
from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import check_unused, location
from data_pipeline.storage.staging import staging, work_folder
from data_pipeline.tree import Tree
from herogeo.engines.threads import own_threads, thread_count
from herogeo.hero.batches import NumberedTrees
from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.hero.wide_readout import WideReadout
from herogeo.learning.records import Records
from herogeo.model.model import Model, encoder_only
from herogeo.model.state import checked_device
from herogeo.pretraining.loop import Material, fit_encoder
from herogeo.pretraining.projection import fitted_readout
from herogeo.pretraining.settings import Pretraining
from herogeo.pretraining.teacher import Teacher

log = logging.getLogger(__name__)
#: The widths of the readout's ReLU layers, on words and on inner nodes.
FEATURES = (768, 1024)
_PASSAGE_WORDS = 256
_USUAL_GROUPS = ("group", "publisher", "author")
#: A publisher or an author with fewer documents than this is not predicted.
_LEAST_IN_A_GROUP = 10


def pretrain(
    corpora: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    init: Model | None = None,
    device: str = "cpu",
    show_progress: bool = False,
    **settings: Any,
) -> Model:
    """Learn an encoder from parsed corpora, without their labels. The result embeds, and has no classes.

    Args:
        corpora: one or more folders that `preprocess` wrote. Of a labelled one only the training part is
            read, since a publisher's name can give a test document's label away.
        out: a new folder for the model. With one, the same call resumes a run that was stopped.
        init: a model to go on from. If it was pretrained, its embeddings keep their width and axes.
        settings: fields of `Pretraining`, such as `teacher`, `groups` and `epochs`.
    """
    plan = Pretraining.of(**settings)
    parts = [_read(corpus) for corpus in ([corpora] if isinstance(corpora, str | Path) else corpora)]
    parsers = {part.parser for part in parts if part.parser}
    if len(parsers) != 1:
        raise InputError(f"give corpora from one parser; these are from: {some(map(str, parsers))}")
    device = str(checked_device(device))
    with ExitStack() as stack:
        if out:
            check_unused(out := Path(out))
            folder = stack.enter_context(staging(work_folder(out), out)).folder
        else:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="herogeo-")))
        key = digest(
            [part.digest() for part in parts], vars(plan), init and init.digest, thread_count(), device
        )
        with torch.random.fork_rng(devices=[]), own_threads():
            torch.default_generator.manual_seed(plan.seed)
            network, record = _learn(parts, plan, init, device, folder / f"{key}.checkpoint", show_progress)
        seen = [signatures_of(part.rows) for part in parts if _is_labelled(part)]
        model = Model(Hero(network), network.recipe, [], parsers.pop(), training=record)
        model.seen = sorted(set(chain(encoder_only(init).seen if init else [], *seen)))
        if out:
            model.save(out)
    return model


def _read(corpus: str | Path) -> Documents:
    documents = read_corpus(location(corpus), texts=False)
    usable = documents.rows["status"] == "ok"
    if _is_labelled(documents):
        log.info("%s has labels, so its validation and test parts are left out", corpus)
        usable &= ~documents.rows["split"].isin(["validation", "test"])
    if usable.sum() < 2:
        raise InputError(f"{corpus} has fewer than two documents to learn from.")
    return documents.where(usable)


def _is_labelled(documents: Documents) -> bool:
    return any(documents.rows.get("label", ()))


def _learn(
    parts: list[Documents], plan: Pretraining, init: Model | None, device: str, file: Path, shown: bool
) -> tuple[HeroNetwork, dict[str, Any]]:
    """The encoder, and a record of its training. `file` is the checkpoint, in the run's work folder."""
    count = sum(map(len, parts))
    columns, groups = _groups(pd.concat([part.rows for part in parts]), plan.groups)
    teacher = Teacher(plan.teacher, plan.teacher_layer, device, file.parent) if plan.teacher else None
    with progress_bar(shown) as progress:

        def trees(stage: str) -> Iterable[Tree]:
            return progress.track(chain(*(part.parsed_trees() for part in parts)), count, description=stage)

        network = _untrained(plan, trees("vocabulary"), init).to(device)
        passages = NumberedTrees(
            trees("passages"), network.words.lexicon, network.encoder.label_ids, passage_words=_PASSAGE_WORDS
        )
        taught = None
        if teacher:
            vectors = _by_passage(teacher.edu_vectors(trees("teacher")), passages)
            taught = Records(vectors, np.dtype([("vector", "f2", teacher.width)]))
    material = Material(passages, taught, groups[[document for document, _ in passages.origins]])
    losses = fit_encoder(network, material, plan, file, shown)
    if not (init and init.network.readout):
        network.readout = fitted_readout(network, passages, plan.seed).to(device)
    assert network.readout is not None
    network.shape["readout"] = network.readout.settings
    record = {"corpora": [part.name for part in parts], "documents": count, "groups": columns}
    return network.eval(), record | {"teacher": teacher and teacher.record, "losses": losses}


def _untrained(plan: Pretraining, trees: Iterable[Tree], init: Model | None) -> HeroNetwork:
    recipe = plan.recipe()
    if init:
        if init.recipe.leaves:
            raise InputError("pretraining cannot go on from a model with contextual leaves.")
        own = init.recipe
        recipe = replace(recipe, dim=own.dim, vectors=own.vectors, aggregator=own.aggregator)
        if init.network.readout and own.ablate != "none":  # It has learned nothing of that layer.
            recipe = replace(recipe, ablate=own.ablate)
    network = HeroNetwork.for_trees(recipe, trees, 0, init.network if init else None, "cpu")
    network.readout = network.readout or WideReadout(
        recipe.dim, FEATURES, (0, 0), len(network.encoder.labels), [], dense=True
    )
    return network


def _groups(rows: pd.DataFrame, named: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The columns that are predicted, and (documents, columns) numbers, with -1 for a rare value."""
    if missing := [name for name in named if name not in rows or name == "label"]:
        others = some(rows.columns.difference(["id", "label", "split", "status", SIGNATURE]))
        raise InputError(f"--groups cannot use the column {missing[0]}. The corpora have: {others}.")
    found: dict[str, np.ndarray] = {}
    for name in named or [name for name in _USUAL_GROUPS if name in rows]:
        values = rows[name].astype("string").replace("", None)
        numbers, kept = pd.factorize(values.where(values.map(values.value_counts()) >= _LEAST_IN_A_GROUP))
        if len(kept) > 1 and not any(np.array_equal(numbers, other) for other in found.values()):
            found[name] = numbers
    log.info("groups to predict: %s", some(found) or "none")
    return list(found), np.array(list(found.values()), np.int64).reshape(len(found), len(rows)).T


def _by_passage(by_document: Iterable[np.ndarray], passages: NumberedTrees) -> Iterator[np.ndarray]:
    for vectors, (_, own) in zip(by_document, groupby(passages.origins, itemgetter(0)), strict=True):
        yield from np.split(vectors, np.cumsum([edus for _, edus in own]))[:-1]
