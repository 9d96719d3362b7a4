"""Whatever a user names as input, as documents with the usual columns."""

import logging
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_pipeline.corpus import is_corpus, read_corpus
from data_pipeline.datasets.local import mmcovid_file, sample
from data_pipeline.datasets.news import coaid, constraint, fakenewsnet, liar
from data_pipeline.datasets.recovery import recovery, recovery_trees
from data_pipeline.documents import IMPORTED, Documents
from data_pipeline.errors import InputError
from data_pipeline.formats.records import read_record
from data_pipeline.parser.draft import Draft, Source
from data_pipeline.parser.tokens import Cut, draft
from data_pipeline.parsing import ParserInfo
from data_pipeline.readers.columns import Columns, standardised
from data_pipeline.readers.folders import DOCUMENT_SUFFIXES, listed, read_files, read_parts
from data_pipeline.readers.labels import Labels, relabel
from data_pipeline.readers.tables import TABLE_SUFFIXES, read_table
from data_pipeline.readers.text import open_text, suffix_of
from data_pipeline.storage.files import location
from data_pipeline.tree import FIELDS

__all__ = ["DATASETS", "Columns", "read_dataset", "read_input", "relabel"]
log = logging.getLogger(__name__)
DATASETS: dict[str, Callable[[], Documents]] = {
    "sample": sample,
    "recovery": recovery,
    "recovery-trees": recovery_trees,
    "constraint": constraint,
    "liar": liar,
    "coaid": coaid,
    "fakenewsnet": fakenewsnet,
    "mmcovid": lambda: replace(read_input(mmcovid_file()), name="mmcovid"),
}


def read_input(
    source: str | Path,
    columns: Columns | None = None,
    labelled: bool = True,
    given: Collection[Cut] = (),
    *,
    encoding: str | None = None,
    labels: Labels = None,
) -> Documents:
    """A file, folder or corpus, here or at an fsspec URL; `-` for standard input; or a data set's name.

    Unless `labelled`, only the id and text are read, so that nothing in other columns can be in the way.
    `given` says what the texts are cut into already.
    """
    path, name, columns = location(source), str(source), columns or Columns()
    if is_corpus(path) or source in DATASETS:
        if columns != Columns() or given:
            raise InputError(f"{name} is read as it is. Leave out the column options and --given.")
        return relabel(read_corpus(path) if is_corpus(path) else read_dataset(name), labels)
    table, sources = _read(path, columns, "tokens" in given, encoding)
    if table.empty:
        raise InputError(f"{name} has no rows.")
    rows = standardised(table, columns, name, labelled)
    rows = relabel(Documents(name, rows), labels).rows
    if any(not isinstance(item, str) for item in sources):
        return Documents(name, rows, parser=ParserInfo(IMPORTED, path.resolve().name, ""), sources=sources)
    if given:
        return Documents(name, rows, sources=[draft(text, given) for text in rows["text"]])
    return Documents(name, rows)


def read_dataset(name: str) -> Documents:
    return DATASETS[name]()


def _read(
    path: Path, columns: Columns, at_spaces: bool, encoding: str | None
) -> tuple[pd.DataFrame, list[Source]]:
    """The rows as they stand, and for files of documents or trees, what each row brings along."""
    if str(path) == "-":
        log.info("standard input is read as the plain text of one document")
        with open_text(path, encoding, sys.stdin.buffer.read()) as file:
            return pd.DataFrame({"id": ["stdin"], columns.named("text"): [file.read()]}), []
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. The named data sets are {', '.join(DATASETS)}.")
    is_folder = path.is_dir()
    root, names = (path, listed(path)) if is_folder else (path.parent, [Path(path.name)])
    if (suffix := suffix_of(names[0])) in (*DOCUMENT_SUFFIXES, ""):
        table, sources = read_files(root, names, at_spaces, encoding)
        texts = (item.tokens.text() if isinstance(item, Draft) else item for item in sources)
        table[columns.named("text")] = [item if isinstance(item, str) else item.text() for item in texts]
        return table, sources
    if suffix not in TABLE_SUFFIXES:
        kinds = ", ".join(TABLE_SUFFIXES + DOCUMENT_SUFFIXES)
        raise InputError(f"{path}: cannot read a {suffix} file. Save it as one of {kinds}.")
    table = read_parts(path, names, columns, encoding) if is_folder else read_table(path, columns, encoding)
    if not set(FIELDS) <= set(table.columns):
        return table, []
    if is_folder and suffix == ".parquet":
        raise InputError(f"{path} is a corpus that was not finished. Run its `preprocess` again.")
    records = enumerate(table.to_dict("records"), 1)
    trees: list[Source] = [read_record(record, f"{path}, row {number}") or "" for number, record in records]
    return table.drop(columns=[*FIELDS, "tree", "status"], errors="ignore"), trees
