"""Files that are documents, plain or analysed, and folders of them."""

import logging
import os
from pathlib import Path

import pandas as pd

from data_pipeline.documents import SPLIT_NAMES, some
from data_pipeline.draft import Source
from data_pipeline.errors import InputError
from data_pipeline.formats import TREE_SUFFIXES, read_trees
from data_pipeline.readers.text import read_text, suffix_of

log = logging.getLogger(__name__)
_TEXT_SUFFIXES = (".txt", ".text", ".md")
DOCUMENT_SUFFIXES = _TEXT_SUFFIXES + TREE_SUFFIXES


def read_files(path: Path, at_spaces: bool) -> tuple[pd.DataFrame, list[Source]]:
    """A file's name is its id. Subfolders name the classes, or else the splits and below them the classes."""
    root, names = (path, _listed(path)) if path.is_dir() else (path.parent, [Path(path.name)])
    ids, folders, sources = [], [], []
    for name in names:
        found = _read_file(root / name, at_spaces)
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


def _listed(folder: Path) -> list[Path]:
    names = []
    for place, subfolders, files in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        names += [Path(place, name).relative_to(folder) for name in files if not name.startswith(".")]
    trees = [name for name in names if suffix_of(name) in TREE_SUFFIXES]
    # Beside trees, text files are the same documents again.
    kept = trees or [name for name in names if suffix_of(name) in _TEXT_SUFFIXES]
    kept = [name for name in kept if name.stem.lower() not in ("readme", "license", "licence")]
    if not kept:
        raise InputError(f"{folder} is not a corpus, and has no files of {', '.join(DOCUMENT_SUFFIXES)}.")
    if others := sorted(set(names) - set(kept)):
        log.warning("%s: not read as documents: %s", folder, some(map(str, others), 5))
    return sorted(kept)


def _read_file(path: Path, at_spaces: bool) -> list[tuple[str | None, Source]]:
    text = read_text(path)
    if suffix_of(path) not in TREE_SUFFIXES:
        return [(None, text)]
    try:
        return read_trees(text, suffix_of(path), at_spaces) or [(None, "")]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
