"""Bytes to text."""

import gzip
import re
import zlib
from pathlib import Path

import chardet

from data_pipeline.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_UTF8_MARKS = re.compile("â€|Ã[\xa0-\xbf]")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    data = path.read_bytes()
    try:
        return decode(gzip.decompress(data) if path.suffix.lower() == ".gz" else data, path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def decode(data: bytes, path: Path) -> str:
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    problem = InputError(f"{path} is not all in one of UTF-8, UTF-16 and Windows-1252. Save it as UTF-8.")
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeError as error:
        raise problem from error
    # One stray byte makes UTF-8 pass for Windows-1252, and UTF-16 without its mark for either.
    if (len(text) == len(data) and _UTF8_MARKS.search(text)) or "\0" in text[:2]:
        raise problem
    return text
