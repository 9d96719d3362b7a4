"""Which documents a comparison trains on and which it scores: a corpus's own split, or folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd

from data_pipeline.documents import SIGNATURE, Documents
from data_pipeline.errors import InputError
from data_pipeline.splits import make_folds, report_leaks
from data_pipeline.splits.copies import has_near_copy
from data_pipeline.splits.giveaways import grouped_by_giveaway, report_giveaways
from data_pipeline.storage.digests import digest
from herogeo.model.parts import labelled
from herogeo.scoring.answers import Answers, ScoredDocuments, class_numbers
from herogeo.scoring.sources import check_column

#: None for the corpus's own split, a number of folds to make, a column of folds, or each row's fold.
Folds: TypeAlias = int | str | Sequence[object] | np.ndarray | pd.Series | None


@dataclass(frozen=True)
class Partition:
    """Labelled documents in folds. A corpus's own split is one fold, its test part."""

    documents: Documents
    fold: np.ndarray  #: (documents,) the fold in which each is scored, from 0; -1 for never
    names: np.ndarray | None = None  #: (folds,) their names; None for a corpus's own split

    def __len__(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def name(self) -> str:
        """The corpus's name."""
        return self.documents.name

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes, sorted."""
        return sorted(self.documents.rows["label"].unique())

    @cached_property
    def digest(self) -> str:
        """A digest of the documents and their folds."""
        return digest(self.documents.digest(), self.fold)

    def training(self, number: int) -> Documents:
        """The documents outside a fold. Their `split` is `train`, or a split's `validation`."""
        rest = self.documents.where(self.fold != number)
        return rest if self.names is None else replace(rest, rows=rest.rows.assign(split="train"))

    def test(self, number: int) -> Documents:
        """The documents of a fold."""
        return self.documents.where(self.fold == number)

    def pooled(self, in_folds: Sequence[Answers]) -> Answers:
        """The answers for each fold's documents, joined in the documents' order."""
        order = np.argsort(np.argsort(self.fold[self.fold >= 0], kind="stable"))
        predicted, scores, are_probabilities = zip(*in_folds, strict=True)
        return Answers(
            np.concatenate(predicted)[order], np.concatenate(scores)[order], all(are_probabilities)
        )

    def table(self) -> pd.DataFrame:
        """Each document's `id`, with its `fold` or else its `split`."""
        rows = self.documents.rows
        return (
            rows[["id", "split"]] if self.names is None else rows[["id"]].assign(fold=self.names[self.fold])
        )

    def scored(self, source: "Partition", classes: list[str]) -> ScoredDocuments:
        """The documents of all folds, in order, as scored by models that were trained on `source`."""
        rows, learned = self.documents.rows, source.documents.rows
        leaked = np.zeros(len(rows), bool)
        groups_are_new = True
        for number in range(len(self)):
            own, trained_on = self.fold == number, source.fold != number
            leaked[own] = has_near_copy(
                rows[SIGNATURE][own].tolist(), learned[SIGNATURE][trained_on].tolist()
            )
            if "group" in rows and "group" in learned:
                fitted = trained_on if self.names is not None else learned["split"] == "train"
                shared = set(rows["group"][own].unique()) & set(learned["group"][fitted].unique())
                groups_are_new &= not shared - {""}
        is_scored = self.fold >= 0
        rows = rows[is_scored].reset_index(drop=True)
        gold = class_numbers(rows["label"].tolist(), classes, self.documents.name)
        folds = None if self.names is None else self.names[self.fold]
        return ScoredDocuments(rows, classes, gold, leaked[is_scored], groups_are_new, folds)


def partition(documents: Documents, folds: Folds, auto_group: bool) -> Partition:
    """The usable documents of a corpus in the folds that `folds` asks for."""
    if folds is None:
        return _own_split(labelled(documents))
    if isinstance(folds, Integral):
        return _made_folds(labelled(documents), int(folds), auto_group)
    if isinstance(folds, str):
        check_column(documents, folds)
        return _given_folds(labelled(documents), folds)
    if np.asarray(folds).shape != (len(documents),):
        raise InputError(f"folds is a number, a column's name, or a fold for each of {len(documents)} rows.")
    rows = documents.rows.assign(fold=np.asarray(folds))
    return _given_folds(labelled(replace(documents, rows=rows)), "fold")


def _own_split(documents: Documents) -> Partition:
    is_test = documents.rows["split"] == "test"
    if not is_test.any():
        raise InputError(f"{documents.name} has no test part. Use --folds 5.")
    if documents.has_given_split():
        report_leaks(documents.rows, ["test"])
    report_giveaways(documents.rows)
    return Partition(documents, np.where(is_test, 0, -1))


def _made_folds(documents: Documents, count: int, auto_group: bool) -> Partition:
    if count < 2:
        raise InputError(f"there must be two folds or more; got {count}.")
    if auto_group:
        rows = grouped_by_giveaway(documents.rows, "To let them cross the folds, pass --no-auto-group.")
        documents = replace(documents, rows=rows)
    fold = make_folds(documents.rows, count)
    if fold.max() + 1 < count:
        raise InputError(f"{documents.name} has too few groups or distinct texts for {count} folds.")
    return Partition(documents, fold, np.arange(count))


def _given_folds(documents: Documents, column: str) -> Partition:
    """A document with no value in the column is neither trained on nor scored."""
    documents = documents.where(documents.rows[column].astype("string").fillna("").str.strip() != "")
    fold, names = pd.factorize(documents.rows[column].to_numpy(), sort=True)
    if not 2 <= len(names) <= max(len(documents) // 2, 2):
        raise InputError(
            f"the column {column!r} has {len(names)} distinct values, and so is not one of folds."
        )
    if column == "fold":  # The predictions have a column of that name already.
        documents = replace(documents, rows=documents.rows.drop(columns=column))
    return Partition(documents, fold, names)
