"""The one tree type: a document's discourse and phrase structure, as flat arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import strings, within_budget
from data_pipeline.drawing import svg
from data_pipeline.errors import InputError
from data_pipeline.simd import compiled

EDU_LABEL = "EDU"
#: Each of a tree's arrays, and the type of its values.
FIELDS: dict[str, type] = {
    "parent": np.int32,
    "node_type": np.int8,
    "node_label": object,
    "words": object,
    "offsets": np.int32,
    "sentence_starts": np.int32,
    "paragraph_starts": np.int32,
    "heads": np.int32,
    "dependencies": object,
}
_WORDS_AT_ONCE = 50_000


class NodeType(IntEnum):
    WORD = 0
    TAG = 1
    PHRASE = 2
    EDU = 3
    RELATION = 4


class Spans(NamedTuple):
    """Labelled runs of words, from `start` up to `end`. Of two on the same words, the lower comes first."""

    start: np.ndarray
    end: np.ndarray
    label: np.ndarray

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int, str]]) -> "Spans":
        listed = list(spans)
        start, end = np.array([span[:2] for span in listed], np.int64).reshape(-1, 2).T
        return cls(start, end, strings(span[2] for span in listed))

    @classmethod
    def join(cls, parts: Iterable["Spans"]) -> "Spans":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def shifted(self, by: int) -> "Spans":
        return Spans(self.start + by, self.end + by, self.label)


# Child * 10 + parent: word under tag; tag or phrase under phrase or EDU; EDU or relation under relation.
_IS_EDGE = np.isin(np.arange(50), (1, 12, 13, 22, 23, 34, 44))


@dataclass(frozen=True, eq=False)
class Tree:
    """An ordered tree with its nodes in post-order: children come before their parent, the root last.

    Its nodes are numbered like this:

                  NS-causal 10
                 /            \\
             EDU 4            EDU 9
            /     \\          /     \\
        NNS 1    VBD 3    NNS 6    VBD 8
      Schools 0  shut 2   cases 5  rose 7
    """

    parent: np.ndarray  #: (nodes,) int32; -1 at the root
    node_type: np.ndarray  #: (nodes,) int8, a NodeType
    node_label: np.ndarray  #: (nodes,) strings; empty at a word
    words: np.ndarray  #: (words,) strings
    offsets: np.ndarray  #: (words, 2) int32: where each word starts and ends in the text
    sentence_starts: np.ndarray  #: the first word of each sentence, int32
    paragraph_starts: np.ndarray  #: the first word of each paragraph, int32
    heads: np.ndarray  #: (words,) int32: the governing word, -1 at a sentence's root; empty if not parsed
    dependencies: np.ndarray  #: (words,) strings: the relation to that word; empty if not parsed

    def __len__(self) -> int:
        return len(self.parent)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name)) for field in fields(self)
        )

    def check(self, name: str) -> "Tree":
        """A tree from outside must be sound before compiled code walks it."""
        words = len(self.words)
        if not (
            len(self) == len(self.node_type) == len(self.node_label) > 0
            and _is_well_formed(self.parent, self.node_type, words)
        ):
            raise InputError(
                f"{name}: expected relations over EDUs over phrases over tags, each tag over one word."
            )
        starts = ([*array.tolist(), words] for array in (self.sentence_starts, self.paragraph_starts))
        if not (
            self.offsets.shape == (words, 2)
            and len(self.heads) == len(self.dependencies) in (0, words)
            and ((self.heads >= -1) & (self.heads < words)).all()
            and all(own[0] == 0 and own == sorted(set(own)) for own in starts)
        ):
            raise InputError(f"{name}: the offsets, heads or sentence starts do not match its {words} words.")
        return self

    def text(self) -> str:
        """For a tree that came without one: the words at their offsets."""
        widths = self.offsets[:, 0] - np.append(0, self.offsets[:-1, 1])
        return "".join(
            ("\n" if width > 1 else " ") * width + word
            for width, word in zip(widths.tolist(), self.words, strict=True)
        )

    def respaced(self) -> "Tree":
        """With offsets into the canonical text: a space between words apart, two before a paragraph."""
        gaps = np.append(0, self.offsets[1:, 0] > self.offsets[:-1, 1])
        gaps[self.paragraph_starts[1:]] = 2
        lengths = np.fromiter(map(len, self.words), np.int64, len(self.words))
        ends = np.cumsum(gaps + lengths)
        return replace(self, offsets=np.stack([ends - lengths, ends], axis=1).astype(np.int32))

    def word_spans(self) -> np.ndarray:
        """(nodes, 2): the first word under each node, and the one after its last."""
        return _word_spans(self.parent, self.node_type == NodeType.WORD)

    def spans(self, kind: NodeType) -> Spans:
        """The words under each node of one kind, with its label."""
        own = self.node_type == kind
        start, end = self.word_spans()[own].T.astype(np.int64)
        return Spans(start, end, self.node_label[own])

    def character_spans(self) -> np.ndarray:
        """(nodes, 2): where each node starts and ends in the text."""
        first, end = self.word_spans().T
        return np.stack([self.offsets[first, 0], self.offsets[end - 1, 1]], axis=1)

    def tags(self) -> np.ndarray:
        """(words,): the label above each word."""
        return self.node_label[self.parent[self.node_type == NodeType.WORD]]

    def sentences(self) -> Iterator[tuple[int, int]]:
        """Each sentence's first word and the one after its last."""
        starts = self.sentence_starts.tolist()
        return zip(starts, [*starts[1:], len(self.words)], strict=True)

    def _repr_svg_(self) -> str:
        """What a notebook shows."""
        return svg(self)


@compiled
def _is_well_formed(parent: np.ndarray, kinds: np.ndarray, words: int) -> bool:
    """Whether the nodes are one tree in post-order, with the right kinds, and a tag over each word."""
    waiting = np.empty(len(parent), np.int64)  # These nodes have not met their parent yet.
    count = leaves = tags = 0
    for node in range(len(parent)):
        kind, before = kinds[node], count
        if not NodeType.WORD <= kind <= NodeType.RELATION:
            return False
        while count and parent[waiting[count - 1]] == node:
            count -= 1
            if not _IS_EDGE[kinds[waiting[count]] * 10 + kind]:
                return False
        if (count == before) != (kind == NodeType.WORD):
            return False
        leaves += kind == NodeType.WORD
        tags += kind == NodeType.TAG
        waiting[count] = node
        count += 1
    return count == 1 and parent[-1] == -1 and kinds[-1] >= NodeType.EDU and leaves == tags == words


@compiled
def _word_spans(parent: np.ndarray, is_word: np.ndarray) -> np.ndarray:
    spans = np.full((len(parent), 2), -1, np.int32)
    words = 0
    for node in range(len(parent)):
        if is_word[node]:
            spans[node, 0] = words
            words += 1
        spans[node, 1] = words
        if parent[node] >= 0 and spans[parent[node], 0] < 0:
            spans[parent[node], 0] = spans[node, 0]
    return spans


@compiled
def levels_and_positions(parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's height above the words and place among its siblings. Children must precede parents."""
    level = np.zeros(len(parent), np.int64)
    position = np.zeros(len(parent), np.int64)
    children = np.zeros(len(parent), np.int64)
    for node in range(len(parent)):
        above = parent[node]
        if above >= 0:
            level[above] = max(level[above], level[node] + 1)
            position[node] = children[above]
            children[above] += 1
    return level, position


def chunks(trees: Iterable[Tree]) -> Iterator[list[Tree]]:
    """The trees in order, in lists that are worth processing at once."""
    return within_budget(trees, lambda tree: len(tree.words), _WORDS_AT_ONCE)
