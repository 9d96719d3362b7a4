"""A document that is partly analysed: what a user, a treebank or another parser brings along."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.tree import Spans, Tree


class Gap(IntEnum):
    """What stands before a token."""

    NONE = 0
    SPACE = 1
    LINE = 2
    BLANK_LINE = 3


_SPACING = ("", " ", "\n", "\n\n")


class Tokens(NamedTuple):
    """A document's words, with their places and the gaps before them."""

    words: list[str]
    offsets: np.ndarray  #: (words, 2) int32: start and end in the text
    gaps: np.ndarray  #: (words,) Gap; BLANK_LINE before the first

    @classmethod
    def spaced(cls, words: Sequence[str], gaps: Sequence[int] | np.ndarray) -> "Tokens":
        """Tokens that come without a text. See `text` for the one that they stand for."""
        widths = np.array([len(spacing) for spacing in _SPACING])[np.asarray(gaps)]
        widths[0] = 0
        lengths = np.array([len(word) for word in words])
        ends = bounds(widths + lengths)[1:]
        offsets = np.stack([ends - lengths, ends], axis=1).astype(np.int32)
        return cls(list(words), offsets, np.array([Gap.BLANK_LINE, *gaps[1:]], np.int64))

    def text(self) -> str:
        """The words, joined by the spacing that their gaps stand for."""
        pieces = (_SPACING[gap] + word for gap, word in zip(self.gaps, self.words, strict=True))
        return "".join(pieces).removeprefix(_SPACING[Gap.BLANK_LINE])


@dataclass(frozen=True)
class Draft:
    """Tokens, and any of the layers above them. `Parser.complete` keeps these and adds the others.

    Words are numbered through the document.
    """

    tokens: Tokens
    sentence_starts: np.ndarray | None = None
    unit_starts: np.ndarray | None = None
    tags: np.ndarray | None = None
    phrases: Spans | None = None
    heads: np.ndarray | None = None  #: -1 at a sentence's root; needs `sentence_starts`
    dependencies: np.ndarray | None = None  #: needs `heads`
    relations: Spans | None = None  #: needs `unit_starts`

    def layers(self) -> list[str]:
        """The names of the fields that are given."""
        return [layer.name for layer in fields(self) if getattr(self, layer.name) is not None]

    @classmethod
    def join(cls, drafts: Sequence["Draft"]) -> "Draft":
        """Drafts that have the same layers, end to end."""
        starts = bounds(np.array([len(draft.tokens.words) for draft in drafts])).tolist()

        def layer(
            name: str, shift: Callable[[Any, int], Any], join: Callable[[Any], Any] = np.concatenate
        ) -> Any:
            if getattr(drafts[0], name) is None:
                return None
            return join(
                [shift(getattr(draft, name), start) for draft, start in zip(drafts, starts, strict=False)]
            )

        words, offsets, gaps = zip(*(draft.tokens for draft in drafts), strict=True)
        return cls(
            Tokens(list(chain.from_iterable(words)), np.concatenate(offsets), np.concatenate(gaps)),
            sentence_starts=layer("sentence_starts", np.add),
            unit_starts=layer("unit_starts", np.add),
            tags=layer("tags", lambda tags, _: tags),
            phrases=layer("phrases", Spans.shifted, Spans.join),
            heads=layer("heads", lambda heads, start: np.where(heads < 0, -1, heads + start)),
            dependencies=layer("dependencies", lambda labels, _: labels),
            relations=layer("relations", Spans.shifted, Spans.join),
        )


#: What a document brings along: nothing but its text, a draft, or a finished tree.
Source = str | Draft | Tree
