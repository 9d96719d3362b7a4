"""What the networks see of a word: its pretrained pieces and its spelling."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from data_pipeline.arrays import distinct
from data_pipeline.parser.pieces import Pieces, as_floats, plain, shape

SPELLING_BUCKETS = 8192


class Words(NamedTuple):
    """Running words. Features are kept once for each distinct form."""

    form: np.ndarray  #: (words,) a row of the two tables below
    pieces: np.ndarray  #: (forms, 3): the first, second and last piece
    spelling: np.ndarray  #: (forms, 7): hashed affixes and shape, then the whole word
    piece_vectors: np.ndarray

    @classmethod
    def of(cls, words: Iterable[str], pieces: Pieces, piece_vectors: np.ndarray) -> "Words":
        forms, form = distinct(words)
        features = np.array([_features(word, pieces) for word in forms], np.int64)
        return cls(form, features[:, :3], features[:, 3:], piece_vectors)

    def take(self, places: slice) -> "Words":
        kept, form = np.unique(self.form[places], return_inverse=True)
        return Words(form, self.pieces[kept], self.spelling[kept], self.piece_vectors)

    def pretrained(self) -> np.ndarray:
        """(forms, 3/2 width): the stem's vector, then the leading half of the ending's."""
        first, second, last = self.pieces.T
        half = self.piece_vectors.shape[1] // 2
        stem = as_floats(self.piece_vectors[first])
        has_middle = second != last
        stem[has_middle] = (stem[has_middle] + as_floats(self.piece_vectors[second[has_middle]])) / 2
        return np.concatenate([stem, as_floats(self.piece_vectors[last, :half])], axis=1)

    def topics(self) -> np.ndarray:
        """(words, width): each word's first piece, turned down if it is common, and so listed early."""
        first = self.pieces[:, 0]
        rarity = np.clip(np.log(np.maximum(first, 1) / 300) / 2.5, 0, 1).astype(np.float32)
        return (as_floats(self.piece_vectors[first]) * rarity[:, None])[self.form]


@lru_cache(maxsize=1 << 16)
def _features(word: str, pieces: Pieces) -> tuple[int, ...]:
    ids = pieces.split(word)
    data, looks = plain(word).encode(errors="replace"), shape(word).encode(errors="replace")
    parts = looks, data[:2], data[-1:], data[-2:], data[-3:], data[-4:], data
    spelling = (crc32(part, seed) % SPELLING_BUCKETS for seed, part in enumerate(parts))
    return ids[0], ids[min(1, len(ids) - 1)], ids[-1], *spelling
