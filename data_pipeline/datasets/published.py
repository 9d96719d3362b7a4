"""The files of a data set, checked to be as they were published."""

import gzip
import hashlib
import io
import os
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from data_pipeline.errors import InputError

GITHUB = "https://github.com"
GITHUB_FILES = "https://raw.githubusercontent.com"


def published_table(relative: str, repository: str, path: str, sha256: str, **options: Any) -> pd.DataFrame:
    """A published CSV file, with every value as text.

    Args:
        relative: The file's place under the folder `HEROGEO_DATA`, if that is set.
        repository: Where to download it from otherwise, as GitHub's `owner/name/commit`.
        path: The file's place in that repository.
        sha256: The digest of its unpacked content.
        options: Passed to `pandas.read_csv`.
    """
    file = _locate(relative, f"{GITHUB_FILES}/{repository}/{path}", sha256)
    with _checking(file):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        _check(data, sha256)
    return pd.read_csv(io.BytesIO(data), dtype=str, keep_default_na=False, **options)


def published_files(relative: str, repository: str, pattern: str, sha256: str) -> dict[tuple, bytes]:
    """A repository's files that match a pattern, by the pattern's groups, of which the last is a number.

    The digest is of those files: GitHub does not promise the same bytes for an archive twice.
    """
    name, commit = repository.rsplit("/", 1)
    archive = _locate(relative, f"{GITHUB}/{name}/archive/{commit}.tar.gz", None)
    with _checking(archive), tarfile.open(archive) as tar:
        files = {
            (*match.groups()[:-1], int(match.groups()[-1])): file.read()
            for member in tar
            if (match := re.search(pattern, member.name)) and (file := tar.extractfile(member))
        }
        files = dict(sorted(files.items()))
        _check(b"".join(files.values()), sha256)
    return files


def headed(title: str, body: str) -> str:
    """The title and the body as one text, with a blank line between."""
    return f"{title}\n\n{body}" if title and body else title + body


def _check(data: bytes, sha256: str) -> None:
    if hashlib.sha256(data).hexdigest() != sha256:
        raise ValueError("another SHA-256 digest")


@contextmanager
def _checking(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
        raise InputError(f"{file} is not the file that was published. Delete it and get it anew.") from error


def _locate(relative: str, url: str, sha256: str | None) -> Path:
    if folder := os.environ.get("HEROGEO_DATA"):
        if not (file := Path(folder, relative)).is_file():
            raise InputError(f"{file} is missing. Put it there, or unset HEROGEO_DATA to download it.")
        return file
    import pooch

    try:
        return Path(pooch.retrieve(url, sha256, path=pooch.os_cache("herogeo"), progressbar=True))
    except (OSError, ValueError) as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}). "
            f"Check the connection, or set HEROGEO_DATA to a folder that holds {relative}."
        ) from error
