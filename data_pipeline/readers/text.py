"""Bytes to text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import chardet

from data_pipeline.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_UTF8_MARKS = re.compile(b"\xe2\x80|\xc3[\xa0-\xbf]")
#: A packed file may unpack to this many bytes, or else to this many times its size.
_FREELY_UNPACKED, _MOST_PACKING = 256_000_000, 100


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    with open_text(path, encoding) as file:
        return file.read()


@contextmanager
def open_text(path: Path, encoding: str | None = None, data: bytes | None = None) -> Iterator[TextIO]:
    """A file, or `data` in its place, with its line ends as they are."""
    data = _unpacked(path) if data is None else data
    encoding = (
        encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    problem = InputError(f"{path} is not all in one of UTF-8, UTF-16 and Windows-1252. Save it as UTF-8.")
    try:
        with io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8", newline="") as file:
            # One stray byte makes UTF-8 pass for Windows-1252, and UTF-16 without its mark for either.
            if ("1252" in file.encoding and _UTF8_MARKS.search(data)) or "\0" in file.read(2):
                raise problem
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise problem from error


def check_unpacked(path: Path, packed: int, unpacked: int, remedy: str) -> None:
    if unpacked >= _limit(packed):
        raise InputError(f"{path} unpacks to over {_MOST_PACKING} times its size. {remedy}")


def _limit(packed: int) -> int:
    return max(_FREELY_UNPACKED, _MOST_PACKING * packed)


def _unpacked(path: Path) -> bytes:
    data = path.read_bytes()
    if path.suffix.lower() != ".gz":
        return data
    try:
        size = gzip.open(io.BytesIO(data)).seek(_limit(len(data)))  # noqa: SIM115
        check_unpacked(path, len(data), size, "Unpack it yourself.")
        return gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error
