"""How the classes of a corpus differ in the shapes and labels of their trees. See docs/analyze.md."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from herogeo.analysis.measures import FAMILIES, SHARES, family_of, measure
from herogeo.analysis.report import Analysis
from herogeo.analysis.statistics import compare

if TYPE_CHECKING:
    from herogeo.model.model import Model

__all__ = ["Analysis", "analyze"]
log = logging.getLogger(__name__)


def analyze(
    source: Documents | str | Path,
    model: "Model | None" = None,
    *,
    parsing: Parsing | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> Analysis:
    """Measure the trees of any labelled input, and test how its classes differ.

    With a `model`, the documents are parsed as it needs them, and embedded too.
    """
    documents = source if isinstance(source, Documents) else read_input(source)
    _comparable(documents.rows, documents.name)  # fail before the parsing
    if model:
        parts = model.parsed(documents, show_progress)
    else:
        parts = parse_in_parts(documents, parsing, workers, show_progress)
    tables, measured, embedded = [], [], []
    for part in parts:
        part = part.where(np.array([tree is not None for tree in part.trees or []]))
        tables.append(part.rows.filter(["id", "label", "group"]))
        measured.append(pd.DataFrame([measure(tree) for tree in part.parsed_trees()]))
        if model:
            embedded.append(model.embed_trees(part.parsed_trees()))
    rows = pd.concat(tables, ignore_index=True)
    kept = _comparable(rows, documents.name)
    if not kept.all():
        log.warning("no label, or alone in its class, so left out: %s", some(rows["id"][~kept]))
    rows = rows[kept].reset_index(drop=True)
    measures = _in_order(pd.concat(measured, ignore_index=True)[kept].reset_index(drop=True))
    tests = compare(measures, rows["label"].to_numpy(object), _group_numbers(rows))
    embeddings = np.concatenate(embedded)[kept] if model else None
    left_out = len(documents) - len(rows)
    return Analysis(documents.name, part.parser, rows, measures, tests, left_out, embeddings)


def _comparable(rows: pd.DataFrame, name: str) -> np.ndarray:
    """Which rows are in a class of two or more."""
    labels = rows.get("label", pd.Series([], dtype=object))
    kept = (labels != "") & labels.duplicated(keep=False)
    if labels[kept].nunique() < 2:
        sizes = some((f"{label} ({size})" for label, size in labels[labels != ""].value_counts().items()), 5)
        raise InputError(
            f"analyze needs two classes of two or more usable documents, and {name} has "
            f"{sizes or 'no labels'}. Give it a column of labels, and name that with --label-column."
        )
    return kept.to_numpy()


def _in_order(measures: pd.DataFrame) -> pd.DataFrame:
    """By family, and shares by falling size."""
    measures = measures.dropna(axis=1, how="all").fillna(0.0)
    means, families = measures.mean(), list(FAMILIES)

    def place(name: str) -> tuple[int, float]:
        return families.index(family_of(name)), -means[name] if family_of(name) in SHARES else 0

    return measures[sorted(measures.columns, key=place)]


def _group_numbers(rows: pd.DataFrame) -> np.ndarray | None:
    """None unless some documents share a group. A document without one is a group of its own."""
    if "group" not in rows:
        return None
    numbers = pd.factorize(rows["group"].mask(rows["group"] == ""))[0]
    numbers[numbers < 0] = numbers.max() + 1 + np.arange((numbers < 0).sum())
    return numbers if numbers.max() + 1 < len(rows) else None
