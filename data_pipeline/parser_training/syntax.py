"""Training the shared encoder on tags, phrases, dependencies and EDU boundaries at once."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from data_pipeline.arrays import bounds, slices_within_budget
from data_pipeline.parser.networks import Labels, Syntax
from data_pipeline.parser.parser import Parser
from data_pipeline.parser_training import scores, treebanks
from data_pipeline.parser_training.layers import TrainableLayers, padded_pair_scores
from data_pipeline.parser_training.loop import fit
from data_pipeline.parser_training.treebanks import Annotated, Sentence

_BATCH_WORDS = 1000
_NEWS_SHARE = 0.22  # of the automatic parses, drawn anew each epoch
_IGNORED = -100


def train_syntax(folder: Path, out: Path, epochs: int) -> None:
    """Train the syntax network on the treebanks in `folder`, and write its weights into `out`."""
    gum, ewt, masc = (
        _sentences(read(folder, "train")) for read in (treebanks.gum, treebanks.ewt, treebanks.masc)
    )
    masc = [replace(sentence, tags=[]) for sentence in masc]  # its tags follow older guidelines
    news = [s for s in _sentences(treebanks.news("train")) if len(s.words) <= 60]
    dev = [read(folder, "dev") for read in (treebanks.gum, treebanks.ewt, treebanks.masc)]
    labels = Labels(
        _common(chain.from_iterable(s.tags for s in gum + ewt)),
        _common(chain.from_iterable(s.phrases.values() for s in gum + masc)),
        _common(chain.from_iterable(s.dependencies for s in gum + ewt)),
    )

    def batches(generator: random.Random) -> list[list[Sentence]]:
        drawn = gum + ewt + masc + masc + generator.sample(news, int(len(news) * _NEWS_SHARE))
        drawn = [_restyled(sentence, generator) for sentence in drawn]
        drawn.sort(key=lambda sentence: len(sentence.words) + 2 * generator.random())
        grouped = [drawn[run] for run in slices_within_budget((len(s.words) for s in drawn), _BATCH_WORDS)]
        return generator.sample(grouped, len(grouped))

    fit(
        out / "syntax.safetensors",
        labels,
        batches,
        partial(_loss, Parser(out), labels),
        lambda: scores.syntax_scores(Parser(out), *dev),
        epochs=epochs,
        rate=2.5e-3,
        decay=0.04,
    )


def _sentences(documents: list[Annotated]) -> list[Sentence]:
    return [sentence for document in documents for sentence in document.sentences]


def _common(labels: Iterable[str]) -> list[str]:
    return sorted(label for label, count in Counter(labels).items() if count >= 5)


def _restyled(sentence: Sentence, generator: random.Random) -> Sentence:
    """Now and then, write a sentence as posts and headlines are written."""
    draw = generator.random()
    size = len(sentence.words)
    for chance, restyle in ((0.02, str.lower), (0.03, str.upper), (0.06 if size < 20 else 0, str.capitalize)):
        if draw < chance:
            sentence = replace(sentence, words=[restyle(word) for word in sentence.words])
            break
    if size > 2 and sentence.words[-1] == "." and generator.random() < (0.5 if draw < 0.06 else 0.04):
        if size - 1 in sentence.heads:
            return sentence
        layers = ("words", "tags", "heads", "dependencies", "edu_starts")
        phrases = {(i, min(j, size - 1)): label for (i, j), label in sentence.phrases.items() if i < size - 1}
        return replace(sentence, phrases=phrases, **{name: getattr(sentence, name)[:-1] for name in layers})
    return sentence


def _loss(parser: Parser, labels: Labels, net: TrainableLayers, batch: list[Sentence]) -> torch.Tensor:
    """Each head learns from the sentences that have its layer. Losses are sums over a fixed word count."""
    lengths = np.array([len(sentence.words) for sentence in batch])
    edges = bounds(lengths)
    words = parser.features(chain.from_iterable(sentence.words for sentence in batch))
    automatic = np.repeat([int(sentence.automatic) for sentence in batch], lengths)
    syntax = Syntax(net, labels, words, lengths, automatic)
    steps = np.arange(lengths.max())
    real = steps < lengths[:, None]
    places = np.minimum(edges[:-1, None] + steps, edges[-1] - 1)

    def layer(name: str) -> tuple[np.ndarray, list]:
        """Which sentences have a layer, and its values."""
        values = [getattr(sentence, name) for sentence in batch]
        return np.array([bool(value) for value in values]), list(chain.from_iterable(values))

    def choice(logits: torch.Tensor, gold: Iterable[str], known: list[str]) -> torch.Tensor:
        ids = {label: number for number, label in enumerate(known)}
        return cross_entropy(
            logits, torch.tensor([ids.get(label, _IGNORED) for label in gold]), reduction="sum"
        )

    total = torch.zeros(())
    has, tags = layer("tags")
    if tags:
        total += choice(syntax.tag_scores()[places[has][real[has]]], tags, labels.tags)
    has, starts = layer("edu_starts")
    if starts:
        logits = syntax.edu_scores()[places[has][real[has]]]
        total += 3 * binary_cross_entropy_with_logits(logits, torch.tensor(starts).float(), reduction="sum")
    has, heads = layer("heads")
    if heads:
        logits = padded_pair_scores(*syntax.arc_factors(), places[has])
        logits = logits.masked_fill(torch.from_numpy(~real[has, None]), -1e4)[torch.from_numpy(real[has])]
        total += cross_entropy(logits, torch.tensor(heads), reduction="sum")
        governors = np.repeat(edges[:-1][has], lengths[has]) + heads
        logits = syntax.dependency_label_scores(places[has][real[has]], governors)
        total += choice(logits, layer("dependencies")[1], labels.dependencies)
    has, spans = layer("phrases")
    if spans:
        sentence = np.repeat(np.arange(len(batch)), [len(s.phrases) for s in batch])
        first, last = (np.array(spans) - [0, 1]).T
        gold = torch.zeros(len(batch), len(steps), len(steps))
        gold[sentence, first, last] = 1
        possible = torch.from_numpy(real[has, None] & (steps[:, None] <= steps)).float()
        logits = padded_pair_scores(*syntax.phrase_factors(), places[has])
        total += binary_cross_entropy_with_logits(logits, gold[has], possible, reduction="sum")
        logits = syntax.phrase_label_scores(edges[sentence] + first, edges[sentence] + last)
        total += choice(logits, chain.from_iterable(s.phrases.values() for s in batch), labels.phrases)
    return total / _BATCH_WORDS
