"""Pretrained word vectors: the built-in ones, GloVe from the hub, or a file."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from data_pipeline.parser.pieces import as_floats, load_pieces
from herogeo.nn.lexicon import Lexicon

_GLOVE_WIDTHS = (50, 100, 200, 300)
_BUILTIN_SCALE = 0.3


def load_vectors(source: str, dim: int) -> tuple[Lexicon, np.ndarray]:
    """A lexicon and its (rows, dim) table."""
    if source == "builtin":
        pieces, stored = load_pieces()
        table = as_floats(stored[:, :dim])
        table = np.pad(table * np.float32(_BUILTIN_SCALE / table.std()), ((0, 0), (0, dim - table.shape[1])))
        return Lexicon(pieces.names, pieces=True), table
    path = Path(_download_glove(dim) if source == "glove" else source)
    if not path.is_file():
        raise InputError(f"--vectors is builtin, glove or a file, and there is no file {source}.")
    try:
        with _opened(path, dim) as file:
            return _read(io.TextIOWrapper(file, "utf-8-sig", errors="replace"), source, dim)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _opened(path: Path, dim: int) -> Any:
    """Of the files in a zip archive, the only one, or else the one named for this width as GloVe's are."""
    if (suffix := path.suffix.lower()) != ".zip":
        return gzip.open(path) if suffix == ".gz" else path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        fitting = [name for name in names if len(names) == 1 or f".{dim}d." in name]
        if not fitting:
            raise InputError(f"{path} has no vectors of width {dim}. It holds {some(names, 10)}.")
        return archive.open(fitting[0])


def _download_glove(dim: int) -> str:
    if dim not in _GLOVE_WIDTHS:
        raise InputError(f"GloVe comes in the widths {_GLOVE_WIDTHS}, not {dim}. Change --dim or --vectors.")
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("stanfordnlp/glove", "glove.6B.zip")
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise InputError(
            f"could not download GloVe from huggingface.co/stanfordnlp/glove ({type(error).__name__}). "
            "Give a file of vectors with --vectors PATH, or use --vectors builtin."
        ) from error


def _read(lines: Iterable[str], source: str, dim: int) -> tuple[Lexicon, np.ndarray]:
    """GloVe's or word2vec's text format. A word may hold spaces; of a repeated word, the first is kept."""
    vectors: dict[str, np.ndarray] = {}
    stated = None
    for number, line in enumerate(lines, 1):
        fields = list(filter(None, line.rstrip("\n").replace("\t", " ").split(" ")))
        if number == 1 and len(fields) == 2 and "".join(fields).isdecimal():
            stated = int(fields[1])
            continue
        # Some files have a vector for the space or the line break, which no text has as a word.
        if not fields or (len(fields) == dim and line[0] in " \t"):
            continue
        if not vectors and (width := stated or _width(fields)) not in (0, dim):
            raise InputError(
                f"{source} has vectors of width {width}, but the model's is {dim}. "
                f"Pass --dim {width}, or another text file of vectors."
            )
        vector = _numbers(fields[1:][-dim:])
        if len(vector) != dim:
            raise InputError(
                f"{source}, line {number}: expected a word and {dim} numbers, as text in UTF-8. "
                "Binary files of word2vec or fastText must first be saved as text."
            )
        vectors.setdefault(" ".join(fields[:-dim]), vector)
    if not vectors:
        raise InputError(f"{source} holds no vectors.")
    return Lexicon(list(vectors), pieces=False), np.stack(list(vectors.values()))


def _width(fields: list[str]) -> int:
    """How many numbers end a line. Its first field is a word, even if it reads as a number."""
    return sum(1 for _ in takewhile(lambda field: len(_numbers([field])), reversed(fields[1:])))


def _numbers(fields: list[str]) -> np.ndarray:
    """None at all, unless each field is a finite number."""
    with suppress(ValueError):
        if np.isfinite(numbers := np.array(fields, np.float32)).all():
            return numbers
    return np.zeros(0, np.float32)
