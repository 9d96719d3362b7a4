"""The documents that a model learns from and is validated on."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.splits import make_hold_out, report_leaks
from data_pipeline.splits.copies import with_signatures
from data_pipeline.splits.giveaways import grouped_by_giveaway, report_giveaways

log = logging.getLogger(__name__)
_REMEDY = "Add documents (copies of a text, and a group, count as one), or give a split column."


class Parts(NamedTuple):
    """Labelled documents with trees. Every class is in `train`."""

    train: Documents
    validation: Documents
    #: Whether the validation part was taken from the training part, and so may be learned from in the end.
    validation_is_spare: bool


def labelled(documents: Documents) -> Documents:
    """The documents that have a tree and a label and are not `unused`, with their signatures."""
    if "label" not in documents.rows or (documents.rows["label"] == "").all():
        raise InputError(f"{documents.name} has no labels. Name their column: preprocess --label-column.")
    usable = documents.labelled()
    if len(classes := set(usable.rows["label"])) < 2:
        raise InputError(
            f"{documents.name} has only one class ({some(classes)}), and training needs two or more."
        )
    usable = usable.where(usable.rows["split"] != "unused")
    return replace(usable, rows=with_signatures(usable.rows))


def checked_parts(documents: Documents, seed: int) -> Parts:
    """The parts of a corpus, after warnings of any leak across its split and of give-away columns."""
    documents = labelled(documents)
    splits = documents.rows["split"]
    if documents.has_given_split():
        report_leaks(documents.rows)
    if (splits == "train").any() and not (splits == "validation").any():
        log.info("the corpus has no validation part, so an eighth of its training part is held out")
        opt_out = "To choose the validation documents yourself, give a validation part."
        documents = replace(documents, rows=grouped_by_giveaway(documents.rows, opt_out))
    parts = training_parts(documents, seed)
    validation = parts.validation.rows.assign(split="validation")
    report_giveaways(pd.concat([parts.train.rows, validation, documents.rows[splits == "test"]]))
    return parts


def training_parts(documents: Documents, seed: int) -> Parts:
    """The parts that the `split` column names. Without a validation part, an eighth of training is one."""
    name = documents.name
    train, validation = (documents.where(documents.rows["split"] == part) for part in ("train", "validation"))
    if is_spare := bool(len(train) and not len(validation)):
        held_out = _validation_mask(train.rows, seed)
        train, validation = train.where(~held_out), train.where(held_out)
    learned = set(train.rows["label"])
    if missing := sorted(set(documents.rows["label"]) - learned):
        raise InputError(f"{name}: no training document has the class {some(missing)}. {_REMEDY}")
    if len(learned) < 2 or not len(validation):
        raise InputError(f"{name}: there are too few documents to train and validate on. {_REMEDY}")
    if missing := sorted(learned - set(validation.rows["label"])):
        log.warning(
            "no validation document has the class %s, so the epoch is chosen without it", some(missing)
        )
    return Parts(train, validation, is_spare)


def _validation_mask(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """An eighth of the rows. They are whole groups, unless that would leave a class on one side only."""
    held_out = make_hold_out(rows, seed)
    if "group" not in rows or set(rows["label"][held_out]) == set(rows["label"][~held_out]):
        return held_out
    log.warning("there are too few groups to hold any out, so the validation scores will be too high")
    return make_hold_out(rows.drop(columns="group"), seed)
