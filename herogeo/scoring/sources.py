"""What `evaluate` and `compare` take as their documents."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from data_pipeline.documents import SIGNATURE, Documents, some
from data_pipeline.errors import InputError
from data_pipeline.readers import Columns, read_input
from data_pipeline.readers.columns import standardised
from data_pipeline.readers.labels import Labels, relabel

#: A corpus or any other input of the commands, documents that were read already, or a frame of them.
Source: TypeAlias = str | Path | Documents | pd.DataFrame


def read_labelled(source: Source, labels: Labels) -> Documents:
    """The source's documents, with their classes renamed by `labels`. They must have labels."""
    if isinstance(source, pd.DataFrame):
        rows = standardised(source.reset_index(drop=True), Columns(), "the frame", labelled=True)
        source = Documents("the frame", rows)
    documents = source if isinstance(source, Documents) else read_input(source)
    if "label" not in documents.rows or (documents.rows["label"] == "").all():
        raise InputError(
            f"{documents.name} has no labels to score against. Name their column with --label-column."
        )
    return relabel(documents, labels)


def check_column(documents: Documents, column: str) -> None:
    """Refuse a column that the documents do not have."""
    names = documents.rows.columns.drop([SIGNATURE, "status"], errors="ignore")
    if column not in names:
        raise InputError(f"{documents.name} has no column {column!r}; its columns are {some(names)}.")
