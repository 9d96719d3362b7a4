"""Training the sentence splitter."""

import random
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from data_pipeline.parser.networks import sentence_scores
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.tokens import Gap
from data_pipeline.parser.training import scores, treebanks
from data_pipeline.parser.training.layers import TrainableLayers
from data_pipeline.parser.training.loop import fit
from data_pipeline.parser.training.treebanks import Annotated

_WINDOW, _WINDOWS = 100, 20
#: A word, the gap before it, and whether it starts a sentence.
Step = tuple[str, int, bool]


def train_sentences(folder: Path, out: Path, epochs: int) -> None:
    documents = treebanks.gum(folder, "train") + treebanks.ewt(folder, "train")
    dev = treebanks.gum(folder, "dev")

    def batches(generator: random.Random) -> list[list[Step]]:
        shuffled = generator.sample(documents, len(documents))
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


def _laid_out(document: Annotated, generator: random.Random) -> list[Step]:
    """A document as it may arrive: with paragraphs on single lines, run together, or wrapped at a margin."""
    paragraph_gap = generator.choices([Gap.BLANK_LINE, Gap.LINE, Gap.SPACE], [5, 4, 1])[0]
    margin = generator.randrange(60, 100) if paragraph_gap == Gap.BLANK_LINE and generator.random() < 0.25 else None
    steps: list[Step] = []
    column = 0
    for sentence in document.sentences:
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
    logits = sentence_scores(net, parser.features(words), np.array(gaps), np.full(len(batch) // _WINDOW, _WINDOW))
    return 10 * binary_cross_entropy_with_logits(logits, torch.tensor(starts).float())
