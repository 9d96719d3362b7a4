"""The built-in parser: tokens, then sentences, then one pass for syntax and EDUs, then discourse."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from data_pipeline.arrays import bounds, ranges, runs, strings
from data_pipeline.parser.assemble import assemble
from data_pipeline.parser.charts import best_heads, best_phrases
from data_pipeline.parser.discourse import Charts, best_trees
from data_pipeline.parser.draft import Draft, Gap
from data_pipeline.parser.layers import CompiledLayers
from data_pipeline.parser.networks import Discourse, Labels, Syntax, Units, sentence_scores
from data_pipeline.parser.pieces import SHIPPED, load_pieces
from data_pipeline.parser.pooling import cohesion, pool
from data_pipeline.parser.words import Words
from data_pipeline.tree import Spans, Tree

#: Longer sentences are analysed in stretches, which keeps the charts' cost linear in a document.
LONGEST_STRETCH = 200
#: Goes up with any change of code that changes trees.
_REVISION = 2
_BATCH_WORDS = 6000
_PASS_WORDS = 2000


class Analysis(NamedTuple):
    """What the syntax network says of some sentences. Words are numbered on through all of them."""

    tags: np.ndarray
    phrases: Spans
    heads: np.ndarray  #: a root heads itself
    dependencies: np.ndarray
    edu_starts: np.ndarray  #: (words,) bool
    edu_states: np.ndarray  #: (EDUs, width); see `pool`
    edu_words: np.ndarray
    edu_topics: np.ndarray

    def units(self, breaks: np.ndarray, lengths: np.ndarray) -> Units:
        """`breaks` has the kind of gap before each word, and `lengths` each document's word count."""
        starts = np.flatnonzero(self.edu_starts)
        per_document = np.diff(np.searchsorted(starts, bounds(lengths)))
        alike = np.hstack([cohesion(own, bounds(per_document)) for own in (self.edu_words, self.edu_topics)])
        features = np.concatenate([self.edu_states, self.edu_words], axis=1)
        return Units(features, alike, np.diff(starts, append=len(breaks)), breaks[starts], per_document)


class Parser:
    """A document gets the same tree alone or in any batch. Weights are read when first needed."""

    def __init__(self, folder: Path = SHIPPED) -> None:
        self._folder = folder
        self._networks: dict[str, tuple[CompiledLayers, Any]] = {}

    @cached_property
    def version(self) -> str:
        """A digest of the weights and the code's revision."""
        digest = hashlib.sha256(bytes([_REVISION]))
        for file in sorted(self._folder.glob("*.safetensors")):
            digest.update(file.read_bytes())
        return digest.hexdigest()[:12]

    def complete(self, drafts: Iterable[Draft], sentence_units: bool = False) -> Iterator[Tree]:
        """Each draft's tree, with the layers that it lacks. New units are EDUs, or else whole sentences."""
        for _, alike in groupby(drafts, Draft.layers):
            group = list(alike)
            for batch in runs((len(draft.tokens.words) for draft in group), _BATCH_WORDS):
                yield from self._complete(group[batch], sentence_units)

    def features(self, words: Iterable[str]) -> Words:
        return Words.of(words, *load_pieces(self._folder))

    def sentence_scores(self, words: Words, gaps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The log-odds that each word starts a sentence. After a blank line it always does."""
        scores = sentence_scores(self._network("sentences")[0], words, gaps, lengths)
        return np.where(gaps == Gap.BLANK_LINE, np.inf, scores)

    def analyse(self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None = None) -> Analysis:
        """Run the syntax network over sentences of these lengths. It finds the EDUs unless they are given."""
        edges, parts = bounds(lengths), []
        for batch in runs(lengths.tolist(), _PASS_WORDS):
            own = slice(edges[batch.start], edges[batch.stop])
            given = None if edu_starts is None else edu_starts[own]
            parts.append(self._analyse(words.take(own), lengths[batch], given, own.start))
        tags, phrases, *rest = zip(*parts, strict=True)
        return Analysis(np.concatenate(tags), Spans.join(phrases), *map(np.concatenate, rest))

    def relate(self, units: Units, leaves: np.ndarray) -> Spans:
        """The inner nodes of each document's discourse tree, whose leaves start at these EDUs."""
        net, relations = self._network("discourse")
        discourse = Discourse(net, len(relations), units)
        per_document = np.diff(np.searchsorted(leaves, bounds(units.lengths)))
        items = Charts(leaves, np.append(leaves[1:], len(units.words)), per_document)
        start, cut, end = best_trees(discourse, items)
        return Spans(start, end, strings(relations)[discourse.relation_scores(start, cut, end).argmax(1)])

    def _complete(self, drafts: Sequence[Draft], sentence_units: bool) -> Iterator[Tree]:
        lengths = np.array([len(draft.tokens.words) for draft in drafts])
        edges, given = bounds(lengths), Draft.join(drafts)
        words, gaps = self.features(given.tokens.words), given.tokens.gaps
        sentences, stretches = _sentences(given, self.sentence_scores(words, gaps, lengths))
        breaks = np.zeros(len(gaps), np.int64)
        breaks[sentences] = 1 + (gaps[sentences] >= Gap.LINE)
        marked = None
        if given.unit_starts is not None:
            marked = np.isin(np.arange(len(gaps)), [*given.unit_starts, *stretches])
        found = self.analyse(words, np.diff(stretches, append=len(gaps)), marked)

        edus = np.flatnonzero(found.edu_starts)
        unit_starts = _either(given.unit_starts, sentences if sentence_units else edus)
        relations = given.relations
        if relations is None:
            start, end, label = self.relate(found.units(breaks, lengths), np.searchsorted(edus, unit_starts))
            relations = Spans(edus[start], np.append(edus, len(gaps))[end], label)
        tags, phrases = _either(given.tags, found.tags), _either(given.phrases, found.phrases)
        shapes = assemble(tags, phrases, unit_starts, relations)
        heads, dependencies = _one_root_each(found, sentences)
        heads, dependencies = _either(given.heads, heads), _either(given.dependencies, dependencies)
        for draft, shape, (start, end) in zip(drafts, shapes, pairwise(edges), strict=True):
            yield Tree(
                *shape,
                words=strings(draft.tokens.words),
                offsets=draft.tokens.offsets,
                sentence_starts=np.flatnonzero(breaks[start:end]).astype(np.int32),
                paragraph_starts=np.flatnonzero(breaks[start:end] > 1).astype(np.int32),
                heads=np.maximum(heads[start:end] - start, -1).astype(np.int32),
                dependencies=dependencies[start:end],
            )

    def _analyse(
        self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None, base: int
    ) -> Analysis:
        net, names = self._network("syntax")
        labels, edges = Labels(*names), bounds(lengths)
        places = np.arange(edges[-1])
        syntax = Syntax(net, labels, words, lengths, np.zeros_like(places))
        first, last = best_phrases(*syntax.phrase_factors(), edges).T
        chains = syntax.phrase_label_scores(first, last).argmax(1)
        phrases = _unchained(first, last + 1, chains, labels.phrases)
        heads = best_heads(*syntax.arc_factors(), edges)
        dependency_scores = syntax.dependency_label_scores(places, heads)
        dependency_scores[:, labels.dependencies.index("root")] = np.where(heads == places, np.inf, -np.inf)
        if edu_starts is None:
            edu_starts = syntax.edu_scores() > 0
            edu_starts[edges[:-1]] = True
        return Analysis(
            strings(labels.tags)[syntax.tag_scores().argmax(1)],
            phrases.shifted(base),
            base + heads,
            strings(labels.dependencies)[dependency_scores.argmax(1)],
            edu_starts,
            *pool(syntax, words.topics(), np.append(np.flatnonzero(edu_starts), edges[-1])),
        )

    def _network(self, name: str) -> tuple[CompiledLayers, Any]:
        """A network's layers and its label sets."""
        if name not in self._networks:
            with safe_open(self._folder / f"{name}.safetensors", "np") as file:
                layers = CompiledLayers({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
                self._networks[name] = layers, json.loads(file.metadata()["labels"])
        return self._networks[name]


def _either(given: Any, found: Any) -> Any:
    return found if given is None else given


def _sentences(given: Draft, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where sentences start, and where stretches do: a long sentence is cut at its likeliest breaks."""
    sentences = given.sentence_starts
    if sentences is None:
        sentences = np.flatnonzero(scores > 0)
        if given.unit_starts is not None:
            sentences = np.intersect1d(sentences, given.unit_starts)
    stretches = []
    for start, end in pairwise([*sentences.tolist(), len(scores)]):
        stretches.append(start)
        while end - start > LONGEST_STRETCH:
            earliest = start + LONGEST_STRETCH // 4
            start = earliest + int(scores[earliest : start + LONGEST_STRETCH].argmax())
            stretches.append(start)
    return sentences, np.array(stretches)


def _one_root_each(found: Analysis, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heads, with -1 at a root, and dependencies. A sentence's later stretches hang on its first."""
    heads, dependencies = found.heads.copy(), found.dependencies.copy()
    roots = np.flatnonzero(heads == np.arange(len(heads)))
    main = roots[np.searchsorted(roots, sentences)][np.searchsorted(sentences, roots, side="right") - 1]
    heads[roots], dependencies[roots[main != roots]] = np.where(main == roots, -1, main), "parataxis"
    return heads, dependencies


def _unchained(start: np.ndarray, end: np.ndarray, label: np.ndarray, names: list[str]) -> Spans:
    """`S+VP` becomes a VP and then an S on the same words."""
    chains = [name.split("+")[::-1] for name in names]
    lengths = np.array([len(links) for links in chains])
    links = ranges(bounds(lengths)[label], lengths[label])
    names_in_order = strings(chain(*chains))[links]
    return Spans(np.repeat(start, lengths[label]), np.repeat(end, lengths[label]), names_in_order)
