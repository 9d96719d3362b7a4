"""Files that are documents, plain or analysed, and folders of them or of a table's parts."""

import logging
import os
import re
from dataclasses import astuple
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from data_pipeline.documents import SPLIT_NAMES, some
from data_pipeline.errors import InputError
from data_pipeline.formats import TREE_SUFFIXES, read_trees
from data_pipeline.parser.draft import Source
from data_pipeline.readers.columns import Columns, find_column
from data_pipeline.readers.tables import TABLE_SUFFIXES, read_table
from data_pipeline.readers.text import read_text, suffix_of

log = logging.getLogger(__name__)
_TEXT_SUFFIXES = (".txt", ".text", ".md")
DOCUMENT_SUFFIXES = _TEXT_SUFFIXES + TREE_SUFFIXES
_HIDDEN = (".", "__MACOSX")
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"


def read_files(
    root: Path, names: list[Path], at_spaces: bool, encoding: str | None
) -> tuple[pd.DataFrame, list[Source]]:
    """A file's name is its id. Subfolders name the classes, or else the splits and below them the classes."""
    ids, folders, sources = [], [], []
    for name in names:
        found = _read_file(root / name.as_posix(), at_spaces, encoding)
        for number, (own_id, source) in enumerate(found, 1):
            ids.append(own_id or name.as_posix() + f":{number}" * (len(found) > 1))
            folders.append(name.parent.parts)
            sources.append(source)
    rows = pd.DataFrame({"id": ids})
    tops = {parts[0].lower() for parts in folders if parts}
    for depth, column in enumerate(["split", "label"] if tops <= set(SPLIT_NAMES) else ["label"]):
        if any(len(parts) > depth for parts in folders):
            rows[column] = [parts[depth] if len(parts) > depth else "" for parts in folders]
    return rows, sources


def read_parts(folder: Path, names: list[Path], columns: Columns, encoding: str | None) -> pd.DataFrame:
    """Tables end to end. Their names may give columns: `label=fake/part-0.parquet`, or `train.csv`."""
    if len(kinds := sorted(set(map(suffix_of, names)))) > 1:
        raise InputError(f"{folder} has tables of several kinds ({some(kinds)}). Name one file.")
    splits = [SPLIT_NAMES.get(re.split(r"[\W_]", name.as_posix().lower())[0]) for name in names]
    parts = []
    for name, split in zip(names, splits, strict=True):
        part = read_table(folder / name.as_posix(), columns, encoding)
        part.columns = [str(column).strip() for column in part.columns]
        named = dict(step.split("=", 1) for step in name.parent.parts if "=" in step)
        named = {column: unquote(value).replace(_HIVE_MISSING, "") for column, value in named.items()}
        if split and all(splits):
            named["split"] = split
        if "file" in astuple(columns):
            named["file"] = name.name.split(".")[0]
        present = {column.lower() for column in part.columns}
        if not part.empty:
            find_column(list(part.columns), "text", columns.text, str(folder / name.as_posix()))
            parts.append(part.assign(**{key: named[key] for key in named if key.lower() not in present}))
    return _end_to_end(parts, folder) if parts else pd.DataFrame()


def _end_to_end(parts: list[pd.DataFrame], folder: Path) -> pd.DataFrame:
    if any(not part.columns.equals(parts[0].columns) for part in parts):
        spelling: dict[str, str] = {}
        parts = [part.rename(columns=lambda name: spelling.setdefault(name.lower(), name)) for part in parts]
        if any(part.columns.has_duplicates for part in parts):
            raise InputError(f"{folder}: its tables have different columns, and repeat a column's name.")
        if partial := [name for name in spelling.values() if any(name not in part for part in parts)]:
            log.warning("%s: columns that only some of its tables have: %s", folder, some(partial))
    return pd.concat(parts, ignore_index=True)


def listed(folder: Path) -> list[Path]:
    """The files to read, all trees, all texts or all tables, in the order of their names."""
    names = _walked(folder) if isinstance(folder, Path) else _found(folder)
    wanted = [name for name in names if name.stem.lower() not in ("readme", "license", "licence")]
    trees, texts, tables = (
        [name for name in wanted if suffix_of(name) in suffixes]
        for suffixes in (TREE_SUFFIXES, _TEXT_SUFFIXES, TABLE_SUFFIXES)
    )
    # Such names are Spark's notes on a table, and Excel's locks.
    tables = [name for name in tables if not any(step.startswith(("_", "~$")) for step in name.parts)]
    # Beside trees, text files are the same documents again.
    kept = trees or max(texts, tables, key=len)
    if not kept:
        kinds = ", ".join(DOCUMENT_SUFFIXES + TABLE_SUFFIXES)
        raise InputError(f"{folder} is not a corpus, and has no files of {kinds}.")
    if others := sorted(set(names) - set(kept) - {Path("_SUCCESS")}):
        log.warning("%s: not read as documents: %s", folder, some(map(str, others), 5))
    return sorted(kept)


def _walked(folder: Path) -> list[Path]:
    names = []
    for place, subfolders, files in os.walk(folder, followlinks=True):
        above = {step.resolve() for step in (Path(place), *Path(place).parents)}
        # A link back to a folder above would have every file read again and again.
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(_HIDDEN) and Path(place, name).resolve() not in above
        ]
        names += [Path(place, name).relative_to(folder) for name in files if not name.startswith(_HIDDEN)]
    return names


def _found(folder: Any) -> list[Path]:
    """On a remote file system, where one request lists everything."""
    names = (Path(name).relative_to(folder.path) for name in folder.fs.find(folder.path))
    return [name for name in names if not any(step.startswith(_HIDDEN) for step in name.parts)]


def _read_file(path: Path, at_spaces: bool, encoding: str | None) -> list[tuple[str | None, Source]]:
    text = read_text(path, encoding)
    if suffix_of(path) not in TREE_SUFFIXES:
        return [(None, text)]
    try:
        return read_trees(text, suffix_of(path), at_spaces) or [(None, "")]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
