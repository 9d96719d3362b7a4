"""The built-in parser: tokens, then sentences, then one pass for syntax and EDUs, then discourse."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from data_pipeline.arrays import bounds, ranges, runs, strings
from data_pipeline.parser.assemble import Spans, assemble
from data_pipeline.parser.charts import best_heads, best_phrases
from data_pipeline.parser.layers import CompiledLayers
from data_pipeline.parser.networks import Discourse, Labels, Syntax, Units, sentence_scores
from data_pipeline.parser.tokens import Gap, Tokens, tokenize
from data_pipeline.parser.words import Words
from data_pipeline.pieces import SHIPPED, load_pieces
from data_pipeline.simd import blend, compiled
from data_pipeline.tree import Tree

#: Longer sentences are cut at their likeliest break, which keeps the charts' cost linear in a document.
LONGEST_SENTENCE = 200
#: A span of EDUs is cut within this many of its start, for the same reason.
_CUT_WINDOW = 400
_BATCH_CHARACTERS = 100_000
_BATCH_WORDS = 2000


class Analysis(NamedTuple):
    """What the syntax network says of some sentences. Words are numbered on through all of them."""

    tags: np.ndarray
    phrases: Spans
    heads: np.ndarray  #: a root heads itself
    dependencies: np.ndarray
    edu_starts: np.ndarray  #: (words,) bool
    edu_features: np.ndarray  #: (EDUs, width)

    def units(self, breaks: np.ndarray, lengths: np.ndarray) -> Units:
        """`breaks` has the kind of gap before each word, and `lengths` each document's word count."""
        starts = np.flatnonzero(self.edu_starts)
        per_document = np.diff(np.searchsorted(starts, bounds(lengths)))
        return Units(self.edu_features, np.diff(starts, append=len(breaks)), breaks[starts], per_document)


class Parser:
    """A text gets the same tree alone or in any batch. Weights are read when first needed."""

    def __init__(self, folder: Path = SHIPPED) -> None:
        self._folder = folder
        self._networks: dict[str, tuple[CompiledLayers, Any]] = {}

    @cached_property
    def version(self) -> str:
        """A digest of the weights."""
        digest = hashlib.sha256()
        for file in sorted(self._folder.glob("*.safetensors")):
            digest.update(file.read_bytes())
        return digest.hexdigest()[:12]

    def parse(self, texts: Sequence[str], sentence_units: bool = False) -> list[Tree | None]:
        """A tree for each text, or None for a blank one. Its units are EDUs, or else whole sentences."""
        worded = [text for text in texts if text.strip()]
        batches = runs(map(len, worded), _BATCH_CHARACTERS)
        trees = chain.from_iterable(self._parse(worded[batch], sentence_units) for batch in batches)
        return [next(trees) if text.strip() else None for text in texts]

    def features(self, words: Iterable[str]) -> Words:
        return Words.of(words, *load_pieces(self._folder))

    def sentence_starts(self, words: Words, gaps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The first word of each sentence of some documents. A blank line always ends a sentence."""
        scores = sentence_scores(self._network("sentences")[0], words, gaps, lengths)
        starts = (scores > 0) | (gaps == Gap.BLANK_LINE)
        for start, end in pairwise([*np.flatnonzero(starts).tolist(), len(starts)]):
            while end - start > LONGEST_SENTENCE:
                earliest = start + LONGEST_SENTENCE // 4
                start = earliest + int(scores[earliest : start + LONGEST_SENTENCE].argmax())
                starts[start] = True
        return np.flatnonzero(starts)

    def analyse(self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None = None) -> Analysis:
        """Run the syntax network over sentences of these lengths. It finds the EDUs unless they are given."""
        edges = bounds(lengths)
        parts = []
        for batch in runs(lengths.tolist(), _BATCH_WORDS):
            own = slice(edges[batch.start], edges[batch.stop])
            given = None if edu_starts is None else edu_starts[own]
            parts.append(self._analyse(words.take(own), lengths[batch], given, own.start))
        tags, phrases, *rest = zip(*parts, strict=True)
        return Analysis(np.concatenate(tags), Spans.join(phrases), *map(np.concatenate, rest))

    def relate(self, units: Units, may_start: np.ndarray) -> Spans:
        """Each document's discourse tree, from the top down, cut only before units that `may_start`."""
        net, relations = self._network("discourse")
        discourse = Discourse(net, len(relations), units)
        cuts, edges = np.flatnonzero(may_start), bounds(units.lengths)
        start, end, found = edges[:-1], edges[1:], []
        while len(start):
            first = np.searchsorted(cuts, start, side="right")
            choices = np.minimum(np.searchsorted(cuts, end) - first, _CUT_WINDOW)
            start, end, first, choices = (array[choices > 0] for array in (start, end, first, choices))
            candidates = cuts[ranges(first, choices)]
            scores = discourse.cut_scores(np.repeat(start, choices), candidates, np.repeat(end, choices))
            cut = candidates[_best_of_each(np.ascontiguousarray(scores), bounds(choices))]
            found.append((start, cut, end))
            start, end = np.concatenate([start, cut]), np.concatenate([cut, end])
        start, cut, end = map(np.concatenate, zip(*found, strict=True))
        return Spans(start, end, strings(relations)[discourse.relation_scores(start, cut, end).argmax(1)])

    def _parse(self, texts: Sequence[str], sentence_units: bool) -> Iterator[Tree]:
        documents: list[Tokens] = [tokenize(text) for text in texts]
        words = self.features(chain.from_iterable(document.words for document in documents))
        gaps = np.concatenate([document.gaps for document in documents])
        lengths = np.array([len(document.words) for document in documents])
        sentences = self.sentence_starts(words, gaps, lengths)
        breaks = np.zeros(len(gaps), np.int64)
        breaks[sentences] = 1 + (gaps[sentences] >= Gap.LINE)
        analysis = self.analyse(words, np.diff(sentences, append=len(gaps)))
        units = analysis.units(breaks, lengths)
        is_unit = units.breaks >= sentence_units
        edu_edges = np.append(np.flatnonzero(analysis.edu_starts), len(gaps))
        start, end, label = self.relate(units, is_unit)
        relations = Spans(edu_edges[start], edu_edges[end], label)
        shapes = assemble(analysis.tags, analysis.phrases, edu_edges[:-1][is_unit], relations)
        for document, shape, (start, end) in zip(documents, shapes, pairwise(bounds(lengths)), strict=True):
            heads = analysis.heads[start:end] - start
            yield Tree(
                *shape,
                words=strings(document.words),
                offsets=document.offsets,
                sentence_starts=np.flatnonzero(breaks[start:end]).astype(np.int32),
                paragraph_starts=np.flatnonzero(breaks[start:end] > 1).astype(np.int32),
                heads=np.where(heads == np.arange(len(heads)), -1, heads).astype(np.int32),
                dependencies=analysis.dependencies[start:end],
            )

    def _analyse(self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None, base: int) -> Analysis:
        net, names = self._network("syntax")
        labels, edges = Labels(*names), bounds(lengths)
        places = np.arange(edges[-1])
        syntax = Syntax(net, labels, words, lengths, np.zeros_like(places))
        first, last = best_phrases(*syntax.phrase_factors(), edges).T
        phrases = strings(labels.phrases)[syntax.phrase_label_scores(first, last).argmax(1)]
        heads = best_heads(*syntax.arc_factors(), edges)
        dependency_scores = syntax.dependency_label_scores(places, heads)
        dependency_scores[:, labels.dependencies.index("root")] = np.where(heads == places, np.inf, -np.inf)
        if edu_starts is None:
            edu_starts = syntax.edu_scores() > 0
            edu_starts[edges[:-1]] = True
        return Analysis(
            strings(labels.tags)[syntax.tag_scores().argmax(1)],
            Spans(base + first, base + last + 1, phrases),
            base + heads,
            strings(labels.dependencies)[dependency_scores.argmax(1)],
            edu_starts,
            _pool(syntax.states, syntax.inputs, np.append(np.flatnonzero(edu_starts), edges[-1])),
        )

    def _network(self, name: str) -> tuple[CompiledLayers, Any]:
        """A network's layers and its label sets."""
        if name not in self._networks:
            with safe_open(self._folder / f"{name}.safetensors", "np") as file:
                layers = CompiledLayers({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
                self._networks[name] = layers, json.loads(file.metadata()["labels"])
        return self._networks[name]


@compiled
def _best_of_each(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    best = edges[:-1].copy()
    for segment in range(len(best)):
        for i in range(edges[segment], edges[segment + 1]):
            if scores[i] > scores[best[segment]]:
                best[segment] = i
    return best


@compiled
def _pool(states: np.ndarray, inputs: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each EDU: its first, last and mean encoder state, and its mean and first word vector."""
    width, narrow = states.shape[1], inputs.shape[1]
    pooled = np.zeros((len(edges) - 1, 3 * width + 2 * narrow), np.float32)
    for edu in range(len(pooled)):
        first, end = edges[edu], edges[edu + 1]
        row, one, share = pooled[edu], np.float32(1), np.float32(1 / (end - first))
        blend(row, states[first], one, False)
        blend(row[width:], states[end - 1], one, False)
        for word in range(first, end):
            blend(row[2 * width :], states[word], share, True)
            blend(row[3 * width :], inputs[word], share, True)
        blend(row[3 * width + narrow :], inputs[first], one, False)
    return pooled
