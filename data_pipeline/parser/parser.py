"""The built-in parser: tokens, then sentences, then one pass for syntax and EDUs, then discourse."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from data_pipeline.arrays import bounds, keep_freed_memory, slices_within_budget, strings, within_budget
from data_pipeline.parser.assemble import assemble
from data_pipeline.parser.discourse import Charts, best_trees
from data_pipeline.parser.draft import Draft, Gap
from data_pipeline.parser.layers import CompiledLayers
from data_pipeline.parser.networks import Discourse, Labels, Units, sentence_scores
from data_pipeline.parser.pieces import SHIPPED, load_pieces
from data_pipeline.parser.sentences import ParsedSentences, parse_sentences
from data_pipeline.parser.words import Words
from data_pipeline.tree import Spans, Tree

#: Longer sentences are analysed in stretches, which keeps the charts' cost linear in a document.
LONGEST_STRETCH = 200
#: Goes up with any change of code that changes trees.
_REVISION = 2
_BATCH_WORDS = 20_000
#: The vectors of a pass should stay in the cache.
_PASS_WORDS = 1500
#: An EDU's vectors take 7 kB. The longest text allowed has about this many, if it is prose.
_VOLUME_EDUS = 50_000


class Parser:
    """The built-in parser. A document gets the same tree alone or in any batch."""

    def __init__(self, folder: Path = SHIPPED) -> None:
        self._folder = folder
        self._networks: dict[str, tuple[CompiledLayers, Any]] = {}
        keep_freed_memory()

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
            for batch in within_budget(alike, lambda draft: len(draft.tokens.words), _BATCH_WORDS):
                yield from self._complete(batch, sentence_units)

    def features(self, words: Iterable[str]) -> Words:
        """What the networks see of these running words."""
        return Words.of(words, *load_pieces(self._folder))

    def sentence_scores(self, words: Words, gaps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The log-odds that each word starts a sentence. After a blank line it always does."""
        scores = sentence_scores(self._network("sentences")[0], words, gaps, lengths)
        return np.where(gaps == Gap.BLANK_LINE, np.inf, scores)

    def parse_sentences(
        self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None = None
    ) -> ParsedSentences:
        """Run the syntax network over sentences of these lengths. It finds the EDUs unless they are given."""
        return ParsedSentences.join(list(self._passes(words, lengths, edu_starts)))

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
        edges = bounds(lengths)
        given = Draft.join(drafts)
        words = self.features(given.tokens.words)
        gaps = given.tokens.gaps
        sentences, stretches = _sentences(given, self.sentence_scores(words, gaps, lengths))
        breaks = np.zeros(len(gaps), np.int64)
        breaks[sentences] = 1 + (gaps[sentences] >= Gap.LINE)
        marked = None
        if given.unit_starts is not None:
            marked = np.isin(np.arange(len(gaps)), [*given.unit_starts, *stretches])
        passes = self._passes(words, np.diff(stretches, append=len(gaps)), marked)

        leaves = _either(given.unit_starts, sentences if sentence_units else None)
        if given.relations is None:
            found, relations = self._with_discourse(passes, breaks, edges, leaves)
        else:
            found = ParsedSentences.join([one.without_vectors() for one in passes])
            relations = given.relations
        unit_starts = _either(leaves, np.flatnonzero(found.edu_starts))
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

    def _passes(
        self, words: Words, lengths: np.ndarray, edu_starts: np.ndarray | None
    ) -> Iterator[ParsedSentences]:
        net, names = self._network("syntax")
        edges = bounds(lengths)
        for batch in slices_within_budget(lengths.tolist(), _PASS_WORDS):
            own = slice(edges[batch.start], edges[batch.stop])
            given = None if edu_starts is None else edu_starts[own]
            yield parse_sentences(net, Labels(*names), words.take(own), lengths[batch], given, own.start)

    def _with_discourse(
        self,
        passes: Iterable[ParsedSentences],
        breaks: np.ndarray,
        edges: np.ndarray,
        leaves: np.ndarray | None,
    ) -> tuple[ParsedSentences, Spans]:
        """The passes joined, and the relations over words, for documents with these bounds.

        The discourse trees' leaves start at the words `leaves`, or else at each EDU. A document of very many
        EDUs is related a volume at a time, and the volumes are then joined by their outermost EDUs.
        """
        parts, relations, outermost, firsts = [], [], [], []
        start = 0
        for volume in within_budget(passes, lambda one: len(one.edu_words), _VOLUME_EDUS):
            found = ParsedSentences.join(volume)
            volume.clear()
            stop = start + len(found.tags)
            edus = start + np.flatnonzero(found.edu_starts)
            units = found.units(breaks[start:stop], np.diff(edges.clip(start, stop)))
            parts.append(found := found.without_vectors())
            own = np.arange(len(edus)) if leaves is None else np.flatnonzero(np.isin(edus, leaves))
            if len(own):
                relations.append(_over_words(self.relate(units, own), np.append(edus, stop)))
                outermost.append([array[[own[0], -1]] for array in units[:-1]])
                firsts.append(edus[own[0]])
            start = stop
        if len(firsts) > 1:
            columns = map(np.concatenate, zip(*outermost, strict=True))
            units = Units._make([*columns, np.array([2 * len(firsts)])])
            top = self.relate(units, 2 * np.arange(len(firsts)))
            relations.append(_over_words(top, np.repeat([*firsts, start], 2)))
        joined = Spans.join(relations)
        if leaves is not None:  # a leaf may go on into the next volume
            joined = joined._replace(end=np.append(leaves, start)[np.searchsorted(leaves, joined.end)])
        return ParsedSentences.join(parts), joined

    def _network(self, name: str) -> tuple[CompiledLayers, Any]:
        """A network's layers and its label sets."""
        if name not in self._networks:
            with safe_open(self._folder / f"{name}.safetensors", "np") as file:
                layers = CompiledLayers({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
                self._networks[name] = layers, json.loads(file.metadata()["labels"])
        return self._networks[name]


def _over_words(spans: Spans, words: np.ndarray) -> Spans:
    """Spans of EDUs as spans of words, given each EDU's first word and then the end."""
    return Spans(words[spans.start], words[spans.end], spans.label)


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


def _one_root_each(found: ParsedSentences, sentences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Heads, with -1 at a root, and dependencies. A sentence's later stretches hang on its first."""
    heads, dependencies = found.heads.copy(), found.dependencies.copy()
    roots = np.flatnonzero(heads == np.arange(len(heads)))
    main = roots[np.searchsorted(roots, sentences)][np.searchsorted(sentences, roots, side="right") - 1]
    heads[roots], dependencies[roots[main != roots]] = np.where(main == roots, -1, main), "parataxis"
    return heads, dependencies
