"""The parser's three networks: sentences, syntax and discourse."""

from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.parser.draft import Gap
from data_pipeline.parser.layers import Layers, Rows
from data_pipeline.parser.words import SPELLING_BUCKETS, Words

_DROPOUT = 0.25
_PAIR_WIDTH = 96
_UNIT_WIDTH = 192
_SIZE_EDGES = np.array([2, 3, 4, 5, 7, 10, 15, 23, 35, 55, 90])
_SIZES = len(_SIZE_EDGES) + 1
#: The kinds of gap between two units: within a sentence, between sentences, between paragraphs.
BREAKS = 3


class Labels(NamedTuple):
    """The names of the syntax network's classes."""

    tags: list[str]
    phrases: list[str]  #: a chain of single children is one label, top first: `S+VP`
    dependencies: list[str]


def _word_vectors(net: Layers, words: Words, width: int) -> Rows:
    spelling = net.embed("spelling", words.spelling, SPELLING_BUCKETS, 48)
    looks = net.linear("looks", net.dropout(spelling, 0.15), width)
    meaning = net.linear("meaning", net.dropout(words.pretrained(), 0.1), width)
    return net.dropout(looks[words.form], 0.05, True) + net.dropout(meaning[words.form], 0.1, True)


def sentence_scores(net: Layers, words: Words, gaps: np.ndarray, lengths: np.ndarray) -> Rows:
    """For each word of some documents, the log-odds that it starts a sentence."""
    x = _word_vectors(net, words, 48) + net.embed("gap", gaps[:, None], len(Gap), 48)
    states = net.bilstm("reader", net.dropout(x, 0.15), lengths, 96)
    return net.linear("start", net.linear("hidden", net.dropout(states, 0.15), 48, relu=True), 1)[:, 0]


class Syntax:
    """One pass of the shared encoder over some sentences, and the heads that read it.

    `automatic` marks words whose training trees came from another parser, so that its habits are
    learned as its own. It is false in parsing.
    """

    def __init__(
        self, net: Layers, labels: Labels, words: Words, lengths: np.ndarray, automatic: np.ndarray
    ) -> None:
        self._net = net
        self._labels = labels
        self.inputs = _word_vectors(net, words, 144) + net.embed("source", automatic[:, None], 2, 144)
        lower = net.dropout(net.bilstm("lower", net.dropout(self.inputs, 0.2), lengths, 384), _DROPOUT)
        self.states = net.dropout(net.bilstm("upper", lower, lengths, 384), _DROPOUT) + 0.5 * lower
        states = net.shared(self.states)

        def hidden(name: str, width: int) -> Rows:
            return net.dropout(net.linear(name, states, width, relu=True), 0.1)

        self._local = hidden("local", 144)
        self._first, self._last = hidden("first", 120), hidden("last", 120)
        self._dependent, self._head = hidden("dependent", 120), hidden("head", 120)

    def tag_scores(self) -> Rows:
        """(words, tags): the logit of each tag."""
        return self._net.linear("tag", self._net.join([self._local, self.inputs]), len(self._labels.tags))

    def edu_scores(self) -> Rows:
        """The log-odds that a word starts an EDU."""
        return self._net.linear("edu", self._net.join([self._local, self._first]), 1)[:, 0]

    def phrase_factors(self) -> tuple[Rows, Rows]:
        """`first[i] · last[j]` is the log-odds that words i to j form a phrase."""
        return self._net.linear("phrase_pair", self._first, 120) * 0.25, self._last

    def arc_factors(self) -> tuple[Rows, Rows]:
        """`dependent[i] · head[j]` scores word j as the head of word i; a root heads itself."""
        return self._net.linear("arc_pair", self._dependent, 120) * 0.25, self._head

    def phrase_label_scores(self, first: np.ndarray, last: np.ndarray) -> Rows:
        """(phrases, labels): logits for the phrases with these first and last words."""
        pair = [self._first[first], self._last[last]]
        return self._pair_label("phrase", pair, first == last, len(self._labels.phrases))

    def dependency_label_scores(self, dependent: np.ndarray, head: np.ndarray) -> Rows:
        """(arcs, labels): logits for the arcs between these words."""
        pair = [self._dependent[dependent], self._head[head]]
        side = np.sign(head - dependent) + 1
        return self._pair_label("dependency", pair, side, len(self._labels.dependencies))

    def _pair_label(self, name: str, pair: list[Rows], layout: np.ndarray, count: int) -> Rows:
        net = self._net
        x = net.join([*pair, net.embed(f"{name}_layout", layout.astype(np.int64)[:, None], 3, 8)])
        return net.linear(f"{name}_label", net.linear(f"{name}_hidden", x, _PAIR_WIDTH, relu=True), count)


class Units(NamedTuple):
    """The EDUs of some documents, end to end."""

    features: np.ndarray  #: (units, width), pooled from the syntax encoder
    cohesion: np.ndarray  #: (units, 20): how alike the words are across the gaps before and after each
    words: np.ndarray  #: (units,) how many words each holds
    breaks: np.ndarray  #: (units,) the kind of gap before each; see BREAKS
    lengths: np.ndarray  #: (documents,) how many units each holds


class Discourse:
    """Scores for a span of units being a node of the tree, and for the relation between a node's halves."""

    def __init__(self, net: Layers, relations: int, units: Units) -> None:
        self._net = net
        self._relations = relations
        # A document starts a paragraph, so the gap after one document's last unit is a paragraph's too.
        self.breaks = np.append(units.breaks, BREAKS - 1)
        self._breaks_so_far = [np.cumsum(self.breaks >= kind) for kind in range(1, BREAKS)]
        edges = bounds(units.lengths)
        unit = np.arange(len(units.words))
        first, last = np.repeat(edges[:-1], units.lengths), np.repeat(edges[1:] - 1, units.lengths)
        sizes = [_size(counts) for counts in (units.words, unit - first + 1, last - unit + 1)]
        gaps = self.breaks[:-1] * BREAKS + self.breaks[1:]
        layout = _layout(net, "unit_layout", [gaps, *sizes], _SIZES, _UNIT_WIDTH)
        own = net.linear("unit", net.dropout(units.features, 0.4), _UNIT_WIDTH, relu=True)
        own = own + layout + net.linear("cohesion", 3 * units.cohesion, _UNIT_WIDTH)
        context = net.bilstm("context", net.dropout(own, 0.3), units.lengths, _UNIT_WIDTH)
        states = net.dropout(net.join([own, context]), 0.4)
        # A span's edge is seen through the unit inside it and the one outside.
        before, after = states[np.maximum(unit - 1, first)], states[np.minimum(unit + 1, last)]
        opening = net.linear("opening", net.join([states, before]), _PAIR_WIDTH, relu=True)
        closing = net.linear("closing", net.join([states, after]), _PAIR_WIDTH, relu=True)
        self._opening = net.linear("span_pair", net.dropout(opening, 0.3), _PAIR_WIDTH) * 0.25
        self._closing = net.dropout(closing, 0.3)
        shared = net.shared(states)
        self._corners = [net.linear(f"corner{corner}", shared, _PAIR_WIDTH) for corner in range(4)]

    def span_scores(self, start: np.ndarray, end: np.ndarray) -> Rows:
        """(spans,): the log-odds that the units from `start` up to `end` form a node."""
        gaps = (self.breaks[start] * BREAKS + self.breaks[end]) * BREAKS + self._strongest_gap(start, end)
        prior = _layout(self._net, "span_layout", [gaps * _SIZES + _size(end - start)], BREAKS**3 * _SIZES, 1)
        return self._net.dots(self._opening, self._closing, start, end - 1) + 5 * prior[:, 0]

    def relation_scores(self, start: np.ndarray, cut: np.ndarray, end: np.ndarray) -> Rows:
        """Each half is seen through its first and last unit, its size and the gaps in and around it."""
        net = self._net
        gap = self.breaks[cut]
        inside = self._strongest_gap(start, cut) * BREAKS + self._strongest_gap(cut, end)
        around = self.breaks[start] * BREAKS + self.breaks[end]
        features = [
            (gap * BREAKS**2 + inside) * BREAKS**2 + around,
            gap * _SIZES + _size(cut - start),
            gap * _SIZES + _size(end - cut),
        ]
        hidden = _layout(net, "relation_layout", features, BREAKS**5, _PAIR_WIDTH)
        for corner, unit in zip(self._corners, (start, cut - 1, cut, end - 1), strict=True):
            hidden = hidden + corner[unit]
        return net.linear("relation", net.dropout(hidden.clip(0), 0.1), self._relations)

    def _strongest_gap(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.sum([counts[end - 1] > counts[start] for counts in self._breaks_so_far], axis=0)


def _layout(net: Layers, name: str, features: list[np.ndarray], values: int, width: int) -> Rows:
    """The sum of a learned vector for each feature, each of which is a number below `values`."""
    ids = np.stack(features, 1) + values * np.arange(len(features))
    return net.embed(name, ids, values * len(features), width)


def _size(counts: np.ndarray) -> np.ndarray:
    return np.searchsorted(_SIZE_EDGES, counts, side="right")
