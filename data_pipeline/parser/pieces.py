"""Pretrained vectors for word pieces, so that any word has a vector without a download."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from data_pipeline.memo import Memo

SHIPPED = Path(__file__).parent / "weights"
FILE = "pieces.safetensors"
#: What one unit of a stored int8 vector stands for.
STEP = 1 / 32
_LONGEST_PIECE = 20
_MOST_PIECES = 8
_PLAIN = str.maketrans({**dict.fromkeys("“”„«»", '"'), **dict.fromkeys("‘’`´", "'"), "–": "-", "—": "-"})
#: A character with two more of its kind after it.
_REPEATS = re.compile(r"(.)(?=\1\1)", re.DOTALL)


class Pieces:
    """A vocabulary of lower-case pieces. Those that continue a word start with ##; number 0 is unknown."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._ids = {name: number for number, name in enumerate(names)}
        self._continuing = {name[2:]: number for name, number in self._ids.items() if name[:2] == "##"}

    def split(self, word: str) -> list[int]:
        """The longest piece that starts the word, then the longest that continues it, and so on."""
        rest = plain(word)
        ids = self._ids
        found: list[int] = []
        while rest and len(found) < _MOST_PIECES:
            piece = rest[:_LONGEST_PIECE]
            while piece not in ids and len(piece) > 1:
                piece = piece[:-1]
            found.append(ids.get(piece, 0))
            rest = rest[len(piece) :]
            ids = self._continuing if (piece[-1] + rest[:1]).isalnum() else self._ids
        return found or [0]


def plain(word: str) -> str:
    """The word in lower case, with straight quotes and no accents."""
    if word.isalnum() and word.isascii():
        return word.lower()
    word = word.lower().translate(_PLAIN).replace("''", '"')
    if word.isascii():
        return word
    return "".join(char for char in unicodedata.normalize("NFKD", word) if not unicodedata.combining(char))


def composed(word: str) -> str:
    """An accent and its letter as one character, whichever way the file had them."""
    return unicodedata.normalize("NFC", word)


def shape(word: str) -> str:
    """The look of a word, with runs cut to two: `COVID-19` is `XX-dd` and `Cases` is `Xxx`."""
    return _SHORTENED[composed(word)[:24].translate(_MARKS)]


def _mark(code: int) -> str:
    char = chr(code)
    return "X" if char.isupper() else "x" if char.isalpha() else "d" if char.isdigit() else char


_MARKS, _SHORTENED = Memo(_mark), Memo[str, str](lambda marks: _REPEATS.sub("", marks)[:8])


@cache
def load_pieces(folder: Path = SHIPPED) -> tuple[Pieces, np.ndarray]:
    """The pieces and their int8 vectors, whose leading columns matter most. See `as_floats`."""
    stored = load_file(folder / FILE)
    return Pieces(stored["names"].tobytes().decode().split("\n")), stored["vectors"]


def save_pieces(folder: Path, names: Sequence[str], vectors: np.ndarray) -> None:
    """`vectors` should have about unit variance; values beyond four deviations are clipped."""
    stored = {
        "names": np.frombuffer("\n".join(names).encode(), np.uint8),
        "vectors": np.clip(np.rint(vectors / STEP), -127, 127).astype(np.int8, order="C"),
    }
    save_file(stored, folder / FILE)


def as_floats(vectors: np.ndarray) -> np.ndarray:
    """Stored int8 vectors as float32."""
    return vectors * np.float32(STEP)
