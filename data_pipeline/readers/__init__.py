"""Whatever a user names as input, as documents with the usual columns."""

import logging
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path, PurePosixPath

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
from data_pipeline.readers.columns import standardised
from data_pipeline.readers.folders import read_files, read_parts
from data_pipeline.readers.labels import Labels, label_names, relabel, suggest_label_column
from data_pipeline.readers.listing import DOCUMENT_SUFFIXES, archive_files, folder_files
from data_pipeline.readers.options import MISSING_MARKS, Columns, Reading
from data_pipeline.readers.tables import TABLE_SUFFIXES, read_table
from data_pipeline.readers.text import Decoder, suffix_of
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
_SUFFIXES = (*TABLE_SUFFIXES, *DOCUMENT_SUFFIXES, ".zip")


def read_input(
    source: str | Path,
    columns: Columns | None = None,
    labelled: bool = True,
    given: Collection[Cut] = (),
    *,
    encoding: str | None = None,
    labels: Labels = None,
) -> Documents:
    """Read documents from any input that docs/inputs.md lists.

    Args:
        source: A file, zip archive, folder or corpus, here or at an fsspec URL; `-` for standard input; or
            a data set's name.
        columns: The names of columns that do not have the usual ones.
        labelled: If false, only the id and text are read, so that no other column can be in the way.
        given: What the texts are cut into already: any of `tokens`, `sentences` and `edus`.
        encoding: The encoding of the files. By default, each file's is detected.
        labels: New names for the classes, as `relabel` takes them.
    """
    path = location(source)
    columns = columns or Columns()
    if (stored := not _is_web_file(path) and is_corpus(path)) or source in DATASETS:
        if columns != Columns() or given:
            raise InputError(f"{source} is read as it is. Leave out the column options and --given.")
        return relabel(read_corpus(path) if stored else read_dataset(str(source)), labels)
    # A web address's query may hold a token, which must not be saved with the corpus.
    name = str(source).partition("?")[0] if _is_web_file(path) else str(source)
    missing_marks = MISSING_MARKS - set(label_names(labels))
    reading = Reading(columns, Decoder(encoding), missing_marks, given_tokens="tokens" in given)
    try:
        table, contents = _read(path, reading)
    finally:
        reading.decoder.report_guesses()
    if table.empty:
        raise InputError(f"{name} has no rows.")
    rows = standardised(table, columns, name, labelled)
    if labelled and "label" not in rows and name != "-":
        suggest_label_column(rows, name, is_in_parts=not contents and suffix_of(path) in ("", ".zip"))
    if any(content is None for content in contents):
        rows["status"] = ["unreadable" if content is None else "ok" for content in contents]
    documents = relabel(Documents(name, rows), labels)
    if any(content and not isinstance(content, str) for content in contents):
        parser = ParserInfo(IMPORTED, PurePosixPath(name).name if "://" in name else path.resolve().name, "")
        return replace(documents, parser=parser, sources=[content or "" for content in contents])
    return replace(documents, sources=[draft(text, given) for text in rows["text"]]) if given else documents


def read_dataset(name: str) -> Documents:
    """The data set with that name in `DATASETS`. It is downloaded if need be."""
    return DATASETS[name]()


def _is_web_file(path: Path) -> bool:
    """Many servers answer any address below a file's with that file, so they cannot be asked what it is."""
    return str(path).startswith(("http://", "https://")) and (
        "?" in str(path) or suffix_of(path) in _SUFFIXES
    )


def _read(path: Path, reading: Reading) -> tuple[pd.DataFrame, list[Source | None]]:
    """The rows as they stand, and for files of documents or trees, each row's content."""
    text_column = reading.columns.named("text")
    if str(path) == "-":
        log.info("standard input is read as the plain text of one document")
        text = reading.decoder.open(path, sys.stdin.buffer.read()).read()
        return pd.DataFrame({"id": ["stdin"], text_column: [text]}), []
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. The named data sets are {', '.join(DATASETS)}.")
    is_folder = not _is_web_file(path) and path.is_dir()
    if is_folder:
        files = folder_files(path)
    elif suffix_of(path) == ".zip":
        files = archive_files(path)
    elif suffix_of(path) in _SUFFIXES or not (suffix_of(path) or _is_web_file(path)):
        files = {PurePosixPath(path.name.partition("?")[0] if _is_web_file(path) else path.name): path}
    else:
        kind = f"a {suffix_of(path)} file" if suffix_of(path) else "an address with no extension"
        raise InputError(f"{path}: cannot read {kind}. Save it as one of {', '.join(_SUFFIXES)}.")
    first = next(iter(files.values()))
    if suffix_of(first) not in TABLE_SUFFIXES:
        table, contents = read_files(path, files, reading)
        table[text_column] = [_text_of(content) for content in contents]
        return table, contents
    is_in_parts = is_folder or len(files) > 1
    table = read_parts(path, files, reading) if is_in_parts else read_table(first, reading)
    if not set(FIELDS) <= set(table.columns):
        return table, []
    if is_folder and suffix_of(first) == ".parquet":
        raise InputError(f"{path} is a corpus that was not finished. Run its `preprocess` again.")
    records = enumerate(table.to_dict("records"), 1)
    trees = [read_record(record, f"{path}, row {number}") or "" for number, record in records]
    return table.drop(columns=[*FIELDS, "tree", "status"], errors="ignore"), [*trees]


def _text_of(content: Source | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return content.tokens.text() if isinstance(content, Draft) else content.text()
