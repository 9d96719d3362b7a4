"""The n-grams of trees, hashed: of their words, style and syntax, and of how their opening is written."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np

from data_pipeline.arrays import bounds, ranges
from data_pipeline.parser.pieces import composed, shape
from data_pipeline.tree import Tree

WORDS, STYLE, LETTERS, SYNTAX, LOOKS = VIEWS = range(5)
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


def occurrences(trees: Sequence[Tree], widest_space: int = 1) -> Occurrences:
    edges = bounds(np.array([len(tree.words) for tree in trees]))
    pairs = (zip(tree.words.tolist(), tree.tags().tolist(), strict=True) for tree in trees)
    hashes = np.array([_hashes(*pair) for own in pairs for pair in own], np.uint64)
    openings = _of_openings(trees, edges, widest_space)
    views = _of_words(trees, edges, hashes), _of_syntax(trees, edges, hashes), openings
    return Occurrences(*map(np.concatenate, zip(*chain(*views), strict=True)))


def _of_words(trees: Sequence[Tree], edges: np.ndarray, hashes: np.ndarray) -> Iterator[Occurrences]:
    # A break stands before each paragraph and after each text, and is credited to a word beside it.
    breaks = [np.append(tree.paragraph_starts, len(tree.words)) for tree in trees]
    places = np.concatenate([own + start for own, start in zip(breaks, edges, strict=False)])
    owners = places.copy()
    owners[bounds(np.array([len(own) for own in breaks]))[1:] - 1] -= 1
    word, hashes = np.insert(np.arange(edges[-1]), places, owners), np.insert(hashes, places, _BREAK, axis=0)
    text = np.searchsorted(edges, word, side="right")
    yield from _runs(WORDS, 2, hashes[:, WORDS], word, text)
    yield from _runs(STYLE, 3, hashes[:, STYLE], word, text)


def _of_syntax(trees: Sequence[Tree], edges: np.ndarray, hashes: np.ndarray) -> Iterator[Occurrences]:
    """Each word with its dependency relation; and in the style view's terms, with its head too."""
    starts, sizes = edges[:-1], np.array([len(tree.heads) for tree in trees])  # a tree may have no heads
    word, heads = ranges(starts, sizes), np.concatenate([tree.heads for tree in trees])
    head = np.where(heads < 0, word, heads + np.repeat(starts, sizes))
    names = [name for tree in trees for name in tree.dependencies.tolist()]
    hashed = {name: _hash(name) for name in set(names)}
    relation = _mixed(np.array([hashed[name] for name in names], np.uint64))
    yield Occurrences(_key(SYNTAX, _mixed(relation ^ hashes[word, WORDS])), word, word)
    arcs = _mixed(_mixed(relation ^ hashes[word, STYLE]) ^ hashes[head, STYLE])
    yield Occurrences(_key(SYNTAX, arcs), word, head)


def _of_openings(trees: Sequence[Tree], edges: np.ndarray, widest_space: int) -> Iterator[Occurrences]:
    """The letters within words; and runs of their looks: a word's shape, and the space before it."""
    sizes = np.diff(edges).clip(max=_OPENING)
    word, text = ranges(edges[:-1], sizes), np.repeat(np.arange(len(trees)), sizes)
    written = [own for tree in trees for own in tree.words[:_OPENING].tolist()]
    letters = [_letters(own) for own in written]
    owner = np.repeat(word, [len(keys) for keys in letters])
    yield Occurrences(np.concatenate(letters), owner, owner)
    start, end = np.concatenate([tree.offsets[:_OPENING] for tree in trees]).T
    spaces = (start - np.roll(end, 1)).clip(0, widest_space)
    spaces[bounds(sizes)[:-1]] = 0
    yield from _runs(LOOKS, 3, np.array(list(map(_look, written, spaces.tolist())), np.uint64), word, text)


def _runs(
    view: int, longest: int, hashes: np.ndarray, word: np.ndarray, text: np.ndarray
) -> Iterator[Occurrences]:
    running = np.zeros(len(word), np.uint64)
    for skip in range(longest):
        running = _mixed(running[: -1 if skip else None] ^ hashes[skip:])
        whole = np.flatnonzero(text[: len(running)] == text[skip:])
        yield Occurrences(_key(view, running[whole]), word[whole], word[whole + skip])


@lru_cache(2**17)
def _hashes(word: str, tag: str) -> tuple[int, int]:
    return _hash(word), _hash(f"{tag} {shape(word)[:2]}" if tag.startswith(_CONTENT) else word)


@lru_cache(2**16)
def _letters(word: str) -> np.ndarray:
    padded = f" {composed(word)[:_LONGEST_WORD]} "
    runs = (padded[start : start + size] for size in range(2, 6) for start in range(len(padded) - size + 1))
    return _key(LETTERS, _mixed(np.array([_hash(run) for run in runs], np.uint64)))


@lru_cache(2**16)
def _look(word: str, spaces: int) -> int:
    return _hash(" " * spaces + shape(word))


def _hash(text: str) -> int:
    return crc32(composed(text).encode(errors="replace"))


def _mixed(values: np.ndarray) -> np.ndarray:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(32))


def _key(view: int, hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int32) + (view << HASH_BITS)
