"""Which files of a folder or a zip archive are read."""

import io
import logging
import os
import zipfile
import zlib
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, cast

from data_pipeline.corpus import MANIFEST
from data_pipeline.documents import some
from data_pipeline.errors import InputError
from data_pipeline.formats import TREE_SUFFIXES
from data_pipeline.readers.split_names import is_split_name
from data_pipeline.readers.tables import TABLE_SUFFIXES
from data_pipeline.readers.text import check_unpacked, suffix_of

log = logging.getLogger(__name__)
#: Files, by their names relative to the input.
Files = dict[PurePosixPath, Path]
_TEXT_SUFFIXES = (".txt", ".text", ".md")
DOCUMENT_SUFFIXES = _TEXT_SUFFIXES + TREE_SUFFIXES
_HIDDEN = (".", "__MACOSX")


def folder_files(folder: Path) -> Files:
    """The files to read from a local or remote folder, in the order of their names."""
    names = _local_names(folder) if isinstance(folder, Path) else _remote_names(folder)
    return {name: folder / str(name) for name in _chosen(names, folder)}


def archive_files(path: Path) -> Files:
    """The files to read from a zip archive, named without any folder that wraps them all."""
    data = path.read_bytes()
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        size = sum(member.file_size for member in archive.infolist())
        check_unpacked(path, len(data), size, "Unpack it yourself.")
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
    except (zipfile.BadZipFile, RuntimeError, EOFError, OSError, zlib.error) as error:
        raise InputError(f"{path} is not a readable zip archive ({error}). Unpack it yourself.") from error
    archive.filename = str(path).partition("?")[0]  # A member is named by this, without a web query.
    members = {
        PurePosixPath(name.replace("\\", "/").lstrip("/")): cast(Path, zipfile.Path(archive, name))
        for name in archive.namelist()
        if not name.endswith(("/", "\\"))
    }
    if any(name.name == MANIFEST for name in members):
        raise InputError(f"{path} holds a corpus, which is read from a folder. Unpack it.")
    names = _chosen(list(members), path)
    shared = Path(os.path.commonpath([f"/{name.parent}" for name in names])).parts[1:]
    wrappers = len(list(takewhile(lambda step: "=" not in step and not is_split_name(step), shared)))
    return {PurePosixPath(*name.parts[wrappers:]): members[name] for name in names}


def _chosen(names: list[PurePosixPath], source: Path) -> list[PurePosixPath]:
    """The files of one kind: the trees if there are any, or else the texts or tables, whichever are more."""
    names = [name for name in names if not any(step.startswith(_HIDDEN) for step in name.parts)]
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
        raise InputError(f"{source} is not a corpus, and has no files of {kinds}.")
    if others := sorted(set(names) - set(kept) - {PurePosixPath("_SUCCESS")}):
        log.warning("%s: not read as documents: %s", source, some(map(str, others), 5))
    return sorted(kept)


def _local_names(folder: Path) -> list[PurePosixPath]:
    names = []
    for place, subfolders, files in os.walk(folder, followlinks=True):
        above = {step.resolve() for step in (Path(place), *Path(place).parents)}
        # A link back to a folder above would have every file read again and again.
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(_HIDDEN) and Path(place, name).resolve() not in above
        ]
        names += [PurePosixPath(*Path(place).relative_to(folder).parts, name) for name in files]
    return names


def _remote_names(folder: Any) -> list[PurePosixPath]:
    return [PurePosixPath(name).relative_to(folder.path) for name in folder.fs.find(folder.path)]
