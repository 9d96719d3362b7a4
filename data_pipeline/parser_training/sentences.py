"""Training the sentence splitter."""

import random
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from data_pipeline.parser.draft import Gap
from data_pipeline.parser.networks import sentence_scores
from data_pipeline.parser.parser import Parser
from data_pipeline.parser_training import scores, treebanks
from data_pipeline.parser_training.layers import TrainableLayers
from data_pipeline.parser_training.loop import fit
from data_pipeline.parser_training.treebanks import Annotated, Sentence

_WINDOW, _WINDOWS = 100, 20
_GLUED_LEFT, _GLUED_RIGHT = (",", ".", ":", "''", "HYPH"), ("``", "HYPH", "$")
_ENDINGS = ("in the U.S.", "in the U.K.", "at 9 a.m.", "at 5 p.m.", "in Washington , D.C.", "at Acme Inc.")
_ARTICLES = ("a", "an", "the")
#: A word, the gap before it, and whether it starts a sentence.
Step = tuple[str, int, bool]


def train_sentences(folder: Path, out: Path, epochs: int) -> None:
    """Train the sentence splitter on the treebanks in `folder`, and write its weights into `out`."""
    documents = treebanks.gum(folder, "train") + treebanks.ewt(folder, "train")
    news = [_whole_sentences(document) for document in treebanks.news("train")]
    dev = treebanks.gum(folder, "dev")

    def batches(generator: random.Random) -> list[list[Step]]:
        shuffled = documents + generator.sample(news, len(news) // 5)
        generator.shuffle(shuffled)
        text = [step for document in shuffled for step in _laid_out(document, generator)]
        starts = list(range(0, len(text) - _WINDOW, _WINDOW))
        generator.shuffle(starts)
        windows = [text[start : start + _WINDOW] for start in starts]
        return [list(chain(*windows[i : i + _WINDOWS])) for i in range(0, len(windows), _WINDOWS)]

    fit(
        out / "sentences.safetensors",
        [],
        batches,
        partial(_loss, Parser(out)),
        lambda: scores.segmentation_scores(Parser(out), dev),
        epochs=epochs,
        rate=5e-3,
        decay=0.05,
    )


def _whole_sentences(document: Annotated) -> Annotated:
    """An automatic parse's units that are clearly one sentence, spaced anew, two or three to a paragraph."""
    kept: list[Sentence] = []
    for sentence in document.sentences:
        words, tags = sentence.words, sentence.tags
        no_inner_stop = not any(word.endswith(".") for word in words[:-1])
        if words[0][0].isupper() and words[-1] in ".?!" and no_inner_stop:
            glued = [
                tag in _GLUED_LEFT or word[0] == "'" or before in _GLUED_RIGHT
                for before, tag, word in zip(tags, tags[1:], words[1:], strict=False)
            ]
            first = Gap.BLANK_LINE if len(kept) % 5 in (0, 2) else Gap.SPACE
            plain = ['"' if tag in ("``", "''") else word for word, tag in zip(words, tags, strict=True)]
            kept.append(Sentence(plain, [first, *(Gap.NONE if close else Gap.SPACE for close in glued)]))
    return Annotated(document.name, kept)


def _with_headlines(sentences: list[Sentence], generator: random.Random) -> Iterator[Sentence]:
    """Treebanks have few headlines, so short sentences are rewritten as such and put above paragraphs."""
    short = [
        sentence for sentence in sentences if 3 <= len(sentence.words) <= 18 and sentence.words[-1] == "."
    ]
    for sentence in sentences:
        if short and sentence.gaps[0] == Gap.BLANK_LINE and generator.random() < 0.15:
            source = generator.choice(short)
            restyle = generator.choice([str, str.upper, *[lambda word: word[0].upper() + word[1:]] * 3])
            kept = [
                (restyle(word), gap)
                for word, gap in zip(source.words[:-1], source.gaps, strict=False)
                if word.lower() not in _ARTICLES
            ]
            if kept:
                yield Sentence([word for word, _ in kept], [Gap.BLANK_LINE, *(gap for _, gap in kept[1:])])
        yield sentence


def _with_abbreviations(sentence: Sentence, generator: random.Random) -> Sentence:
    """News often has `in the U.S. The` and `the U.S. Senate`. Treebanks have too few of either."""
    words = sentence.words
    gaps = sentence.gaps
    draw = generator.random()
    if draw < 0.02 and words[-1] == ".":
        ending = generator.choice(_ENDINGS).split()
        return Sentence(words[:-1] + ending, gaps[:-1] + [Gap.SPACE] * len(ending))
    names = [i for i in range(1, len(words)) if words[i - 1] == "the" and words[i].istitle()]
    if draw < 0.2 and names:
        place = generator.choice(names)
        prefix = generator.choice(["U.S.", "U.K.", "U.N.", "D.C."])
        return Sentence([*words[:place], prefix, *words[place:]], [*gaps[:place], Gap.SPACE, *gaps[place:]])
    return sentence


def _laid_out(document: Annotated, generator: random.Random) -> list[Step]:
    """A document as it may arrive: with paragraphs on single lines, run together, or wrapped at a margin."""
    paragraph_gap = generator.choices([Gap.BLANK_LINE, Gap.LINE, Gap.SPACE], [10, 9, 1])[0]
    wrapped = paragraph_gap == Gap.BLANK_LINE and generator.random() < 0.25
    margin = generator.randrange(60, 100) if wrapped else None
    steps: list[Step] = []
    column = 0
    for sentence in _with_headlines(document.sentences, generator):
        sentence = _with_abbreviations(sentence, generator)
        for place, (word, gap) in enumerate(zip(sentence.words, sentence.gaps, strict=True)):
            if gap == Gap.BLANK_LINE and steps:
                gap = paragraph_gap
            elif margin and gap == Gap.SPACE and column + len(word) > margin:
                gap = Gap.LINE
            if place == 0 and steps and steps[-1][0] in ".?!”" and generator.random() < 0.03:
                gap = Gap.NONE  # scraping often glues sentences together
            column = len(word) + (column + gap if gap < Gap.LINE else 0)
            steps.append((word, gap, place == 0))
    return steps


def _loss(parser: Parser, net: TrainableLayers, batch: list[Step]) -> torch.Tensor:
    words, gaps, starts = zip(*batch, strict=True)
    logits = sentence_scores(
        net, parser.features(words), np.array(gaps), np.full(len(batch) // _WINDOW, _WINDOW)
    )
    return 10 * binary_cross_entropy_with_logits(logits, torch.tensor(starts).float())
