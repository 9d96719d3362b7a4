"""Several files as one input: documents, plain or analysed, or the parts of a table."""

import logging
from dataclasses import astuple
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pandas as pd

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from data_pipeline.formats import TREE_SUFFIXES, read_trees
from data_pipeline.parser.draft import Source
from data_pipeline.readers.columns import find_text_columns
from data_pipeline.readers.listing import Files
from data_pipeline.readers.options import Reading
from data_pipeline.readers.split_names import is_split_name, splits_in_names
from data_pipeline.readers.tables import read_table
from data_pipeline.readers.text import suffix_of

log = logging.getLogger(__name__)
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
#: What one file can get wrong. A failure of the disk or the network still ends the reading.
_FILE_FAULTS = (InputError, FileNotFoundError, PermissionError)


def read_files(source: Path, files: Files, reading: Reading) -> tuple[pd.DataFrame, list[Source | None]]:
    """Read files of text or trees.

    Returns:
        A row for each document, with its `id` and any `label` and `split` that its folders give, and the
        document's text or trees. A file that cannot be read has one row, and None for its content.
    """
    ids, folders, contents = [], [], []
    faults = []
    for name, file in files.items():
        try:
            found: list[tuple[str | None, Source | None]] = [*_read_file(file, reading)]
        except _FILE_FAULTS as error:
            found = [(None, None)]
            faults.append(str(error))
        for number, (own_id, content) in enumerate(found, 1):
            ids.append(own_id or str(name) + f":{number}" * (len(found) > 1))
            folders.append(name.parent.parts)
            contents.append(content)
    if len(faults) == len(files):
        raise InputError("\n".join(faults))
    if faults:
        log.warning("%s: files that could not be read:\n%s", source, "\n".join(faults))
    return pd.DataFrame({"id": ids, **_columns_from_folders(folders, source)}), contents


def read_parts(source: Path, files: Files, reading: Reading) -> pd.DataFrame:
    """Read tables end to end. Their names may give columns: `label=fake/part-0.parquet`, or `train.csv`."""
    if len(kinds := sorted(set(map(suffix_of, files)))) > 1:
        raise InputError(f"{source} has tables of several kinds ({some(kinds)}). Name one file.")
    parts = {}
    faults = []
    for name, file in files.items():
        try:
            if not (part := _read_part(name, file, reading)).empty:
                parts[str(name)] = part
        except _FILE_FAULTS as error:
            faults.append(str(error))
    if faults:  # A table's rows are unknown until it is read, so they cannot be given a status.
        raise InputError("\n".join(faults))
    split_column = reading.columns.named("split").lower()
    if lacking := [name for name, part in parts.items() if split_column not in part.columns.str.lower()]:
        splits = splits_in_names(lacking, source)
        parts |= {name: parts[name].assign(split=split) for name, split in splits.items()}
    return _end_to_end(list(parts.values()), source) if parts else pd.DataFrame()


def _read_file(path: Path, reading: Reading) -> list[tuple[str | None, Source]]:
    text = reading.decoder.open(path).read()
    if suffix_of(path) not in TREE_SUFFIXES:
        return [(None, text)]
    try:
        return read_trees(text, suffix_of(path), reading.given_tokens) or [(None, "")]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _columns_from_folders(folders: list[tuple[str, ...]], source: Path) -> dict[str, list[str]]:
    """Of the two top levels of folders, one may name the splits. The first other level names the classes."""
    levels = [[steps[depth] if len(steps) > depth else "" for steps in folders] for depth in (0, 1)]
    levels = [level for level in levels if any(level)]
    columns = {}
    for level in levels:
        names = sorted(set(level) - {""})
        # Classes such as `valid` and `invalid`, or `train_crash` and `train_strike`, are no split.
        distinct = {split for name in names for split in splits_in_names([name], source).values()}
        if all(map(is_split_name, names)) or len(distinct) > 1:
            splits = splits_in_names(names, source)
            columns["split"] = [splits.get(name, "") for name in level]
            levels.remove(level)
            break
    return ({"label": levels[0]} if levels else {}) | columns


def _read_part(name: PurePosixPath, file: Path, reading: Reading) -> pd.DataFrame:
    part = read_table(file, reading)
    if part.empty:
        return part
    part.columns = [str(column).strip() for column in part.columns]
    find_text_columns(list(part.columns), reading.columns, str(file))
    pairs = (step.split("=", 1) for step in name.parent.parts if "=" in step)
    named = {column: unquote(value).replace(_HIVE_MISSING, "") for column, value in pairs}
    if "file" in astuple(reading.columns):
        named["file"] = name.name.split(".")[0]
    present = set(part.columns.str.lower())
    return part.assign(**{column: named[column] for column in named if column.lower() not in present})


def _end_to_end(parts: list[pd.DataFrame], source: Path) -> pd.DataFrame:
    if any(not part.columns.equals(parts[0].columns) for part in parts):
        spelling: dict[str, str] = {}
        parts = [part.rename(columns=lambda name: spelling.setdefault(name.lower(), name)) for part in parts]
        if any(part.columns.has_duplicates for part in parts):
            raise InputError(f"{source}: its tables have different columns, and repeat a column's name.")
        if partial := [name for name in spelling.values() if any(name not in part for part in parts)]:
            log.warning("%s: columns that only some of its tables have: %s", source, some(partial))
    return pd.concat(parts, ignore_index=True)
