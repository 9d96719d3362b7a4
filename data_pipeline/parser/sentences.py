"""From the syntax network's scores to each sentence's tags, phrases, dependencies and EDUs."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, ranges, strings
from data_pipeline.parser.charts import best_heads, best_phrases
from data_pipeline.parser.layers import Layers
from data_pipeline.parser.networks import Labels, Syntax, Units
from data_pipeline.parser.pooling import cohesion, pool
from data_pipeline.parser.words import Words
from data_pipeline.tree import Spans


class ParsedSentences(NamedTuple):
    """Consecutive sentences with their syntax and EDUs. Words are numbered on through all of them."""

    tags: np.ndarray
    phrases: Spans
    heads: np.ndarray  #: a root heads itself
    dependencies: np.ndarray
    edu_starts: np.ndarray  #: (words,) bool
    edu_features: np.ndarray  #: this and the next two are (EDUs, width); see `pool`
    edu_words: np.ndarray
    edu_topics: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["ParsedSentences"]) -> "ParsedSentences":
        """The parts end to end. Their words must be numbered on already."""
        if len(parts) == 1:
            return parts[0]
        tags, phrases, *rest = zip(*parts, strict=True)
        return cls(np.concatenate(tags), Spans.join(phrases), *map(np.concatenate, rest))

    def units(self, breaks: np.ndarray, lengths: np.ndarray) -> Units:
        """The EDUs as the discourse network reads them.

        `breaks` has the kind of gap before each word, and `lengths` each document's word count.
        """
        starts = np.flatnonzero(self.edu_starts)
        per_document = np.diff(np.searchsorted(starts, bounds(lengths)))
        alike = np.hstack([cohesion(own, bounds(per_document)) for own in (self.edu_words, self.edu_topics)])
        return Units(
            self.edu_features, alike, np.diff(starts, append=len(breaks)), breaks[starts], per_document
        )

    def without_vectors(self) -> "ParsedSentences":
        """The same without the EDUs' vectors, which take nearly all of the memory."""
        return self._replace(edu_features=np.zeros(0), edu_words=np.zeros(0), edu_topics=np.zeros(0))


def parse_sentences(
    net: Layers, labels: Labels, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None, base: int
) -> ParsedSentences:
    """One pass over sentences of these lengths, whose first word has the number `base`.

    The EDUs are found too, unless `edu_starts` marks them.
    """
    edges = bounds(lengths)
    places = np.arange(edges[-1])
    syntax = Syntax(net, labels, words, lengths, np.zeros_like(places))
    first, last = best_phrases(*syntax.phrase_factors(), edges).T
    chains = syntax.phrase_label_scores(first, last).argmax(1)
    heads = best_heads(*syntax.arc_factors(), edges)
    dependency_scores = syntax.dependency_label_scores(places, heads)
    dependency_scores[:, labels.dependencies.index("root")] = np.where(heads == places, np.inf, -np.inf)
    if edu_starts is None:
        edu_starts = syntax.edu_scores() > 0
        edu_starts[edges[:-1]] = True
    return ParsedSentences(
        strings(labels.tags)[syntax.tag_scores().argmax(1)],
        _unchained(first, last + 1, chains, labels.phrases).shifted(base),
        base + heads,
        strings(labels.dependencies)[dependency_scores.argmax(1)],
        edu_starts,
        *pool(syntax, words, np.append(np.flatnonzero(edu_starts), edges[-1])),
    )


def _unchained(start: np.ndarray, end: np.ndarray, label: np.ndarray, names: list[str]) -> Spans:
    """`S+VP` becomes a VP and then an S on the same words."""
    chains = [name.split("+")[::-1] for name in names]
    lengths = np.array([len(links) for links in chains])
    links = ranges(bounds(lengths)[label], lengths[label])
    names_in_order = strings(chain(*chains))[links]
    return Spans(np.repeat(start, lengths[label]), np.repeat(end, lengths[label]), names_in_order)
