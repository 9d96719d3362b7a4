"""Bytes to text."""

import gzip
import io
import logging
import re
import zlib
from pathlib import Path, PurePath
from typing import TextIO
from urllib.parse import urlsplit

import chardet

from data_pipeline.documents import some
from data_pipeline.errors import InputError

log = logging.getLogger(__name__)
#: UTF-8 and a byte-order mark can be checked. Any other encoding can only be guessed.
_CERTAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_GUESSED = ("cp1252", "utf-16-le")
#: A packed file may unpack to this many bytes, or else to this many times its size.
_FREELY_UNPACKED, _MOST_PACKING = 256_000_000, 100


class Decoder:
    """Decodes the files of one input, and remembers those whose encoding it had to guess.

    Args:
        encoding: The encoding of every file. With None, each file's own is detected.
    """

    def __init__(self, encoding: str | None = None) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or mac-roman.") from None
        self._encoding = encoding
        self._guesses: dict[str, list[str]] = {}
        self._example = ""

    def open(self, path: Path, data: bytes | None = None) -> TextIO:
        """The text of a file, or of `data` in its place, with its line ends as they are."""
        data = _unpacked(path) if data is None else data
        encoding = self._encoding or _detect(data)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
            raise InputError(
                f"{path}, line {line}: this is not valid {encoding}. "
                "Name the file's encoding with --encoding, or mend that line."
            ) from error
        if not self._encoding and encoding.lower() not in _CERTAIN:
            self._guesses.setdefault(encoding, []).append(str(path))
            self._example = self._example or _around_first_special_character(text)
        # Readers go through the bytes again, since a text in memory takes up to four times the room.
        is_marked_utf8 = text.startswith("\ufeff") and data.startswith("\ufeff".encode())
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig" if is_marked_utf8 else encoding, newline="")

    def report_guesses(self) -> None:
        """Log one notice for all the files read so far."""
        if self._guesses:
            guesses = "; ".join(f"{name} for {some(files, 10)}" for name, files in self._guesses.items())
            remedy = "If that is wrong, name the encoding with --encoding."
            log.warning("guessed the encoding %s, which gives %r. %s", guesses, self._example, remedy)


def file_name(path: PurePath) -> str:
    """The name in lower case, and without the query of a web address."""
    address = urlsplit(str(path)) if str(path).startswith(("http://", "https://")) else None
    return (address.path.rpartition("/")[2] if address else path.name).lower()


def suffix_of(path: PurePath) -> str:
    """The extension that tells a file's format: `.csv` for `News.CSV.gz`."""
    return PurePath(file_name(path).removesuffix(".gz")).suffix


def check_unpacked(path: Path, packed: int, unpacked: int, remedy: str) -> None:
    """Refuse a file whose content is out of all proportion to its size. Both sizes are in bytes."""
    if unpacked >= _limit(packed):
        raise InputError(f"{path} unpacks to over {_MOST_PACKING} times its size. {remedy}")


def _detect(data: bytes) -> str:
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_CERTAIN + _GUESSED, no_match_encoding="utf-8"
    )
    return found["encoding"] or "utf-8"


def _around_first_special_character(text: str) -> str:
    special = re.search(r"[^\0-\x7f]", text)
    place = special.start() if special else 0
    return text[max(place - 15, 0) : place + 25]


def _limit(packed: int) -> int:
    return max(_FREELY_UNPACKED, _MOST_PACKING * packed)


def _unpacked(path: Path) -> bytes:
    data = path.read_bytes()
    if not file_name(path).endswith(".gz"):
        return data
    try:
        size = gzip.open(io.BytesIO(data)).seek(_limit(len(data)))  # noqa: SIM115
        check_unpacked(path, len(data), size, "Unpack it yourself.")
        return gzip.decompress(data)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error
