"""What the networks see of a word: its pretrained pieces and its spelling."""

from collections.abc import Iterable
from functools import cache, partial
from struct import pack
from typing import NamedTuple
from zlib import crc32

import numpy as np

from data_pipeline.arrays import distinct
from data_pipeline.memo import Memo
from data_pipeline.parser.pieces import STEP, Pieces, plain, shape
from data_pipeline.simd import compiled_kernel

SPELLING_BUCKETS = 8192


class Words(NamedTuple):
    """Running words. Features are kept once for each distinct form."""

    form: np.ndarray  #: (words,) a row of the two tables below
    pieces: np.ndarray  #: (forms, 3): the first, second and last piece
    spelling: np.ndarray  #: (forms, 7): hashed affixes and shape, then the whole word
    piece_vectors: np.ndarray

    @classmethod
    def of(cls, words: Iterable[str], pieces: Pieces, piece_vectors: np.ndarray) -> "Words":
        """The features of these words, under a vocabulary of pieces and its int8 vectors."""
        forms, form = distinct(words)
        features = np.frombuffer(bytearray().join(map(_known_features(pieces).__getitem__, forms)), np.int64)
        features = features.reshape(len(forms), -1)
        return cls(form, features[:, :3], features[:, 3:] % SPELLING_BUCKETS, piece_vectors)

    def take(self, places: slice) -> "Words":
        """These running words, with only the forms that they use."""
        is_kept = np.zeros(len(self.pieces), bool)
        is_kept[self.form[places]] = True
        kept = np.flatnonzero(is_kept)
        form = is_kept.cumsum()[self.form[places]] - 1
        return Words(form, self.pieces[kept], self.spelling[kept], self.piece_vectors)

    def pretrained(self) -> np.ndarray:
        """(forms, 3/2 width): the stem's vector, then the leading half of the ending's."""
        out = np.empty((len(self.pieces), 3 * self.piece_vectors.shape[1] // 2), np.float32)
        _stems_and_endings(out, self.piece_vectors, self.pieces.copy())
        return out

    def topics(self) -> np.ndarray:
        """(forms, width): each form's first piece, scaled down if it is common (listed early)."""
        first = self.pieces[:, 0]
        rarity = np.clip(np.log(np.maximum(first, 1) / 300) / 2.5, 0, 1).astype(np.float32)
        return self.piece_vectors.take(first, axis=0) * (rarity[:, None] * np.float32(STEP))


@compiled_kernel
def _stems_and_endings(out: np.ndarray, vectors: np.ndarray, pieces: np.ndarray) -> None:
    width = vectors.shape[1]
    for form in range(len(out)):
        first, second, last = pieces[form, 0], pieces[form, 1], pieces[form, 2]
        # The stem is the first piece, or in a longer word the mean of the first two.
        middle = second if second != last else first
        stem, ending = out[form], out[form, width:]
        for i in range(width):
            stem[i] = (np.float32(vectors[first, i]) + np.float32(vectors[middle, i])) * np.float32(STEP / 2)
        for i in range(len(ending)):
            ending[i] = np.float32(vectors[last, i]) * np.float32(STEP)


@cache
def _known_features(pieces: Pieces) -> Memo[str, bytes]:
    return Memo(partial(_features, pieces))


def _features(pieces: Pieces, word: str) -> bytes:
    """A form's three pieces and seven hashes of its spelling, as ten int64."""
    ids = pieces.split(word)
    data, looks = plain(word).encode(errors="replace"), shape(word).encode(errors="replace")
    parts = looks, data[:2], data[-1:], data[-2:], data[-3:], data[-4:], data
    return pack("10q", ids[0], ids[len(ids) > 1], ids[-1], *map(crc32, parts, range(len(parts))))
