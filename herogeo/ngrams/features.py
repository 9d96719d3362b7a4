"""The n-grams of trees, hashed: of their words, of their style, and of the letters of their opening."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.pieces import composed, shape
from data_pipeline.tree import Tree

WORDS, STYLE, LETTERS = VIEWS = range(3)
#: A key is a view's number, and then this many bits of a hash.
HASH_BITS = 23
#: Words with these tags say what a text is about. In the style view, their tag and case stand for them.
_CONTENT = ("NN", "VB", "JJ", "RB", "CD", "FW", "ADD")
#: Enough for a post or a headline, where hashtags, links and spelling count for most.
_OPENING = 60
_LONGEST_WORD = 24
_BREAK = 1


class Occurrences(NamedTuple):
    """Each place where an n-gram stands. Words are numbered on through all the trees."""

    key: np.ndarray
    first: np.ndarray  #: its first word
    last: np.ndarray


def occurrences(trees: Sequence[Tree]) -> Occurrences:
    edges = bounds(np.array([len(tree.words) for tree in trees]))
    pairs = (zip(tree.words.tolist(), tree.tags().tolist(), strict=True) for tree in trees)
    hashes = np.array([_hashes(*pair) for own in pairs for pair in own], np.uint64)
    # A break stands before each paragraph and after each text, and is credited to a word beside it.
    breaks = [np.append(tree.paragraph_starts, len(tree.words)) for tree in trees]
    places = np.concatenate([own + start for own, start in zip(breaks, edges, strict=False)])
    owners = places.copy()
    owners[bounds(np.array([len(own) for own in breaks]))[1:] - 1] -= 1
    word, hashes = np.insert(np.arange(edges[-1]), places, owners), np.insert(hashes, places, _BREAK, axis=0)
    text = np.searchsorted(edges, word, side="right")

    found = []
    for view, longest in ((WORDS, 2), (STYLE, 3)):
        running = np.zeros(len(word), np.uint64)
        for skip in range(longest):
            running = _mixed(running[: len(word) - skip] ^ hashes[skip:, view])
            whole = np.flatnonzero(text[: len(running)] == text[skip:])
            found.append((_key(view, running[whole]), word[whole], word[whole + skip]))
    opening = [_letters(word) for tree in trees for word in tree.words[:_OPENING].tolist()]
    early = np.flatnonzero(np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges)) < _OPENING)
    early = np.repeat(early, [len(keys) for keys in opening])
    return Occurrences(
        *map(np.concatenate, zip(*found, (np.concatenate(opening), early, early), strict=True))
    )


@lru_cache(2**17)
def _hashes(word: str, tag: str) -> tuple[int, int]:
    return _hash(word), _hash(f"{tag} {shape(word)[:2]}" if tag.startswith(_CONTENT) else word)


@lru_cache(2**16)
def _letters(word: str) -> np.ndarray:
    padded = f" {composed(word)[:_LONGEST_WORD]} "
    runs = (padded[start : start + size] for size in range(2, 6) for start in range(len(padded) - size + 1))
    return _key(LETTERS, _mixed(np.array([_hash(run) for run in runs], np.uint64)))


def _hash(text: str) -> int:
    return crc32(composed(text).encode(errors="replace"))


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(32))


def _key(view: int, hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int32) + (view << HASH_BITS)
