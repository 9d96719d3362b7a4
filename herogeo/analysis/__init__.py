"""How the classes of a corpus differ in the shapes and labels of their trees. See docs/analyze.md."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from data_pipeline.splits.linking import group_numbers
from herogeo.analysis.examples import Excerpt, example_documents, excerpt
from herogeo.analysis.measures import FAMILIES, SHARES, family_of, in_english, measure
from herogeo.analysis.report import TOP, StyleReport
from herogeo.analysis.statistics import by_size, class_differences

if TYPE_CHECKING:
    from herogeo.model.model import Model

__all__ = ["StyleReport", "analyze"]
log = logging.getLogger(__name__)


def analyze(
    source: Documents | str | Path,
    model: "Model | None" = None,
    *,
    parsing: Parsing | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> StyleReport:
    """Measure the tree of each labelled document, and test how the classes differ.

    Args:
        source: Documents, or the name of any input with labels.
        model: If given, the documents are parsed as this model needs them, and their embeddings are plotted.
        parsing: How to parse raw text when there is no model.
        workers: How many processes parse. By default there is one a core.
        show_progress: Whether to show a progress bar.

    Returns:
        The report, which shows itself in a notebook.
    """
    documents = source if isinstance(source, Documents) else read_input(source)
    _comparable(documents.rows, documents.name)  # fail before the parsing
    parse: Callable[..., Iterator[Documents]] = partial(parse_in_parts, parsing=parsing, workers=workers)
    if model:
        from herogeo.model.inputs import parsed  # It imports PyTorch, which only a model needs.

        parse = partial(parsed, model)
    has_tree: list[bool] = []
    measured = []
    embedded = []
    for part in parse(documents, show_progress=show_progress):
        trees = list(part.trees or [])
        has_tree += [tree is not None for tree in trees]
        measured.append(pd.DataFrame([measure(tree) for tree in trees if tree]))
        if model:
            embedded.append(model.embed_trees([tree for tree in trees if tree]))
    with_rows = documents.where(np.array(has_tree))
    kept = _comparable(with_rows.rows, documents.name)
    if not kept.all():
        log.warning("no label, or alone in its class, so left out: %s", some(with_rows.rows["id"][~kept]))
    compared = with_rows.where(kept)
    rows = compared.rows.filter(["id", "label", "group"])
    measures = _in_order(pd.concat(measured, ignore_index=True)[kept].reset_index(drop=True))
    tests = class_differences(measures, rows["label"].to_numpy(object), _shared_groups(rows))
    tests.insert(1, "name", [in_english(name).name for name in tests["measure"]])
    return StyleReport(
        name=documents.name,
        parser=part.parser,
        rows=rows,
        measures=measures,
        tests=tests,
        examples=_examples(compared, measures, tests, parse),
        group_name=_group_name(compared.rows),
        left_out=len(documents) - len(rows),
        embeddings=np.concatenate(embedded)[kept] if model else None,
    )


def _comparable(rows: pd.DataFrame, name: str) -> np.ndarray:
    """Which rows are in a class of two or more. Raises an `InputError` unless there are two such classes."""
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
    """The measures sorted by family, and shares by falling size. A label that a tree lacks counts zero."""
    measures = measures.dropna(axis=1, how="all").fillna(0.0)
    means = measures.mean()

    def place(name: str) -> tuple[int, float]:
        return list(FAMILIES).index(family_of(name)), -means[name] if family_of(name) in SHARES else 0

    return measures[sorted(measures.columns, key=place)]


def _shared_groups(rows: pd.DataFrame) -> np.ndarray | None:
    """Each document's group as a number, or None if no documents share one."""
    if "group" not in rows:
        return None
    numbers = group_numbers(rows["group"])
    return numbers if numbers.max() + 1 < len(rows) else None


def _group_name(rows: pd.DataFrame) -> str:
    """The name of the column that the groups were copied from, such as `publisher`, or else `group`."""

    def spelling(values: pd.Series) -> Iterator[str]:
        return ("" if pd.isna(value) else class_key(str(value).strip()) for value in values)

    for name in rows.columns.drop(["id", "text", "label", "group"]) if "group" in rows else ():
        if all(a == b for a, b in zip(spelling(rows[name]), spelling(rows["group"]), strict=True)):
            return name
    return "group"


def _examples(
    documents: Documents,
    measures: pd.DataFrame,
    tests: pd.DataFrame,
    parse: Callable[[Documents], Iterator[Documents]],
) -> pd.DataFrame:
    """A few excerpts for each difference that was found or is among the largest."""
    ranked = by_size(tests)
    shown = ranked["measure"].head(max(TOP, ranked["found"].sum())).unique()
    wanted = [(name, row) for name in shown for row in example_documents(measures[name], documents.rows)]
    # The few trees that are needed are read or parsed again, so that a corpus's need not all stay in memory.
    places = np.unique([row for _, row in wanted])
    parts = parse(documents.take(places)) if wanted else ()
    trees = dict(zip(places, (tree for part in parts for tree in part.trees or []), strict=True))
    examples = []
    for name, row in wanted:
        document = documents.rows.iloc[row]
        if tree := trees[row]:
            origin = document["id"], document["label"], measures[name][row]
            examples.append((name, *origin, *excerpt(document["text"], tree, name)))
    return pd.DataFrame(examples, columns=["measure", "id", "label", "value", *Excerpt._fields])
