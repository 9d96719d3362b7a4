"""Training the discourse parser, over the finished syntax encoder."""

import random
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from data_pipeline.arrays import bounds
from data_pipeline.parser.discourse import Charts
from data_pipeline.parser.networks import Discourse, Units
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.span_odds import span_probabilities
from data_pipeline.parser_training import scores, treebanks
from data_pipeline.parser_training.layers import TrainableLayers
from data_pipeline.parser_training.loop import fit

_DOCUMENTS = 3
#: A document's units, and a row (start, cut, end, relation) for each inner node of its tree.
Example = tuple[Units, np.ndarray]


def train_discourse(folder: Path, out: Path, epochs: int) -> None:
    """Train the discourse network on the treebanks in `folder`, and write its weights into `out`."""
    parser = Parser(out)
    training = treebanks.gum(folder, "train")
    dev = treebanks.gum(folder, "dev")
    relations = sorted({label for document in training for label in document.relations.values()})
    examples = [
        (
            scores.gold_units(parser, [document]),
            np.array([(*node, relations.index(label)) for node, label in document.relations.items()]),
        )
        for document in training
    ]
    dev_units = scores.gold_units(parser, dev)

    def batches(generator: random.Random) -> list[list[Example]]:
        shuffled = generator.sample(examples, len(examples))
        return [shuffled[i : i + _DOCUMENTS] for i in range(0, len(shuffled), _DOCUMENTS)]

    fit(
        out / "discourse.safetensors",
        relations,
        batches,
        partial(_loss, len(relations)),
        lambda: scores.discourse_scores(Parser(out), dev, dev_units),
        epochs=epochs,
        rate=2e-3,
        decay=0.1,
    )


def _loss(relations: int, net: TrainableLayers, batch: list[Example]) -> torch.Tensor:
    """The relations' cross-entropy, and a term whose gradient is that of the trees' log-loss."""
    documents, trees = zip(*batch, strict=True)
    units = Units(*map(np.concatenate, zip(*documents, strict=True)))
    shifted = [
        tree + np.array([base, base, base, 0])
        for tree, base in zip(trees, bounds(units.lengths), strict=False)
    ]
    start, cut, end, relation = np.concatenate(shifted).T
    discourse = Discourse(net, relations, units)
    count = len(units.words)
    spans = Charts(np.arange(count), np.arange(count) + 1, units.lengths).spans()
    logits = discourse.span_scores(*spans)
    gold = np.isin(spans[0] * count + spans[1], start * count + end)
    surplus = torch.from_numpy(span_probabilities(logits.detach().numpy(), units.lengths) - gold)
    naming = cross_entropy(
        discourse.relation_scores(start, cut, end), torch.from_numpy(relation), label_smoothing=0.05
    )
    return naming + logits @ surplus / len(start)
