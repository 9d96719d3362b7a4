"""The hashed n-grams of trees, in five views: words, style, letters, syntax and looks.

Saved models hold the resulting keys, so the hashes must never change.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np

from data_pipeline.arrays import bounds, ranges, run_lengths
from data_pipeline.memo import Memo
from data_pipeline.parser.pieces import composed, shape
from data_pipeline.tree import Tree
from herogeo.hero.strings import Strings

WORDS, STYLE, LETTERS, SYNTAX, LOOKS = VIEWS = range(5)
#: A key is a view's number, followed by this many bits of a hash.
HASH_BITS = 23
#: Words with these tags say what a text is about. The style view replaces them by their tag and case.
_CONTENT_TAGS = ("NN", "VB", "JJ", "RB", "CD", "FW", "ADD")
#: The letters and looks views read only this many words. That covers a post or a headline, where hashtags,
#: links and spelling count for most.
_OPENING_WORDS = 60
#: The letters view reads only this many characters of a word.
_LONGEST_WORD = 24
#: The hash of a paragraph break.
_BREAK = 1
_SHAPES = Memo(shape)


class Occurrences(NamedTuple):
    """Every occurrence of an n-gram in some trees. Words are numbered consecutively across the trees."""

    key: np.ndarray  #: (occurrences,) int32
    first: np.ndarray  #: (occurrences,) the n-gram's first word
    last: np.ndarray  #: (occurrences,) its last word, or the head in a dependency arc


class Counts(NamedTuple):
    """A sparse matrix of how often each n-gram occurs in each document, stored n-gram by n-gram."""

    keys: np.ndarray  #: (n-grams,) sorted and distinct
    frequencies: np.ndarray  #: (n-grams,) how many documents have each, which is its number of entries
    document: np.ndarray  #: (entries,)
    repeats: np.ndarray  #: (entries,) the occurrences in that document


def occurrences(trees: Sequence[Tree], widest_space: int = 1) -> Occurrences:
    """Find the n-grams of one or more trees. Spaces wider than `widest_space` count as that wide."""
    return Occurrences(*map(np.concatenate, zip(*_by_kind(trees, widest_space), strict=True)))


def count_ngrams(trees: Sequence[Tree], widest_space: int = 1) -> Counts:
    """Count the `occurrences` of each n-gram in each tree."""
    document = np.repeat(np.arange(len(trees)), [len(tree.words) for tree in trees])
    pairs = np.concatenate(
        [found.key.astype(np.int64) << 32 | document[found.first] for found in _by_kind(trees, widest_space)]
    )
    pairs.sort()
    pairs, repeats = run_lengths(pairs)
    keys, frequencies = run_lengths((pairs >> 32).astype(np.int32))
    return Counts(keys, frequencies, pairs & 0xFFFFFFFF, repeats)


def view_bounds(keys: np.ndarray) -> np.ndarray:
    """(views + 1,): where each view starts among some sorted keys, and where the last one ends."""
    return keys.searchsorted(np.arange(len(VIEWS) + 1, dtype=keys.dtype) << HASH_BITS)


def _by_kind(trees: Sequence[Tree], widest_space: int) -> Iterator[Occurrences]:
    """The occurrences, one view and one length of n-gram at a time."""
    edges = bounds(np.array([len(tree.words) for tree in trees]))
    words = Strings.join(tree.words for tree in trees)
    tags = Strings.join(tree.tags() for tree in trees)
    shapes = words.map(_SHAPES.__getitem__)
    is_content = np.array([tag.startswith(_CONTENT_TAGS) for tag in tags.names])[tags.codes]
    tag_and_case = tags.plus(shapes.map(lambda name: f" {name[:2]}"))
    word_hashes = _hashes(words)
    style_hashes = np.where(is_content, _hashes(tag_and_case), word_hashes)
    return chain(
        _words_and_style(trees, edges, word_hashes, style_hashes),
        _syntax(trees, edges, word_hashes, style_hashes),
        _letters_and_looks(trees, edges, words, shapes, widest_space),
    )


def _words_and_style(
    trees: Sequence[Tree], edges: np.ndarray, word_hashes: np.ndarray, style_hashes: np.ndarray
) -> Iterator[Occurrences]:
    """Runs of words. A break before each paragraph and after each document counts as a word too."""
    paragraphs = [len(tree.paragraph_starts) for tree in trees]
    starts = np.concatenate([tree.paragraph_starts for tree in trees]) + np.repeat(edges[:-1], paragraphs)
    # Where two documents meet, the first one's closing break precedes the second one's opening break.
    breaks = np.append(edges[1:], starts)
    # A break is attributed to the word beside it.
    word = np.insert(np.arange(edges[-1]), breaks, np.append(edges[1:] - 1, starts))
    document = np.repeat(np.arange(len(trees)), np.diff(edges))[word]
    yield from _runs(WORDS, 2, np.insert(word_hashes, breaks, _BREAK), word, document)
    yield from _runs(STYLE, 3, np.insert(style_hashes, breaks, _BREAK), word, document)


def _syntax(
    trees: Sequence[Tree], edges: np.ndarray, word_hashes: np.ndarray, style_hashes: np.ndarray
) -> Iterator[Occurrences]:
    """Each word with its dependency relation, and each arc between two words as the style view sees them."""
    sizes = np.array([len(tree.heads) for tree in trees])  # A tree may have no heads.
    word = ranges(edges[:-1], sizes)
    heads = np.concatenate([tree.heads for tree in trees])
    head = np.where(heads < 0, word, heads + np.repeat(edges[:-1], sizes))
    relation = _mixed(_hashes(Strings.join(tree.dependencies for tree in trees)))
    yield Occurrences(_key(SYNTAX, _mixed(relation ^ word_hashes[word])), word, word)
    arcs = _mixed(_mixed(relation ^ style_hashes[word]) ^ style_hashes[head])
    yield Occurrences(_key(SYNTAX, arcs), word, head)


def _letters_and_looks(
    trees: Sequence[Tree], edges: np.ndarray, words: Strings, shapes: Strings, widest_space: int
) -> Iterator[Occurrences]:
    """In each document's opening: runs of characters within a word, and runs of looks.

    A word's look is its shape with the space before it.
    """
    sizes = np.diff(edges).clip(max=_OPENING_WORDS)
    word = ranges(edges[:-1], sizes)
    opening = words.take(word)
    packed = list(map(_letter_hashes, opening.names))
    keys = _key(LETTERS, _mixed(np.frombuffer(b"".join(packed), np.uint64)))
    lengths = np.array(list(map(len, packed))) // np.uint64().itemsize
    owner = np.repeat(word, lengths[opening.codes])
    yield Occurrences(keys[ranges(bounds(lengths)[opening.codes], lengths[opening.codes])], owner, owner)

    start, end = np.concatenate([tree.offsets[:_OPENING_WORDS] for tree in trees]).T
    widths = (start - np.roll(end, 1)).clip(0, widest_space)
    widths[bounds(sizes)[:-1]] = 0
    spaces = Strings([" " * width for width in range(widest_space + 1)], widths)
    looks = spaces.plus(shapes.take(word))
    yield from _runs(LOOKS, 3, _hashes(looks), word, np.repeat(np.arange(len(trees)), sizes))


def _hashes(strings: Strings) -> np.ndarray:
    hashes = [crc32(composed(name).encode(errors="replace")) for name in strings.names]
    return np.array(hashes, np.uint64)[strings.codes]


@lru_cache(2**16)
def _letter_hashes(word: str) -> bytes:
    """The uint64 hashes of a word's character n-grams, with a space at each end of the word."""
    # The detour through bytes replaces lone surrogates, which have no UTF-8.
    padded = f" {composed(word)[:_LONGEST_WORD]} ".encode(errors="replace").decode()
    return np.fromiter(map(crc32, map(str.encode, _substrings(len(padded))(padded))), np.uint64).tobytes()


@cache
def _substrings(length: int) -> Callable[[str], Sequence[str]]:
    """A function that gives every run of two to five characters in a string of this length."""
    runs = [slice(start, start + size) for size in range(2, 6) for start in range(length - size + 1)]
    return itemgetter(*runs) if len(runs) > 1 else lambda whole: [whole]


def _runs(
    view: int, longest: int, hashes: np.ndarray, word: np.ndarray, document: np.ndarray
) -> Iterator[Occurrences]:
    """The runs of one to `longest` consecutive hashes that lie within one document."""
    running = _mixed(hashes)
    yield Occurrences(_key(view, running), word, word)
    for reach in range(1, longest):
        running = _mixed(running[:-1] ^ hashes[reach:])
        inside = document[:-reach] == document[reach:]
        yield Occurrences(_key(view, running)[inside], word[:-reach][inside], word[reach:][inside])


def _mixed(hashes: np.ndarray) -> np.ndarray:
    """Spread the bits of some uint64 hashes, by Fibonacci hashing."""
    hashes = hashes * np.uint64(0x9E3779B97F4A7C15)
    return hashes ^ (hashes >> np.uint64(32))


def _key(view: int, hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int32) + (view << HASH_BITS)
