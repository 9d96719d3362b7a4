"""Fitting the n-gram term. Cross-validation picks its regularisation, and turns margins into logits."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from data_pipeline.tree import Tree
from herogeo.metrics import softmax
from herogeo.ngrams import NGrams, chunks, counted
from herogeo.ngrams.features import HASH_BITS, VIEWS, occurrences
from herogeo.ngrams.svm import ENTRY, fit_svms
from herogeo.records import Records

_MOST_NGRAMS = 400_000
#: The most by which the odds of a rare class are raised.
_MOST_LIFT = 3
_COSTS = np.array([0.1, 0.5, 3.0], np.float32)
#: The lengths of the constant and of the dense features, beside n-grams of length one.
_INTERCEPT, _DENSE = 0.3, 0.35


def fit_ngrams(
    parts: Sequence[Sequence[Tree]],
    dense: Iterator[np.ndarray],
    gold: np.ndarray,
    folds: np.ndarray,
    seed: int,
) -> tuple[NGrams, np.ndarray]:
    """The term, and each tree's logits from the other folds. `dense` has further features for each tree."""
    term, first = _vocabulary(chain(*parts), len(gold)), next(dense)
    rows = Records(_rows(term, chain(*parts), chain([first], dense)), ENTRY)
    columns = 1 + len(term.keys) + len(first)
    counts, last = np.bincount(gold), folds.max() + 1
    # For each cost, a machine that leaves out each fold, and a last one that leaves out nothing.
    learns = (folds[:, None] != np.arange(last + 1)) * (counts.mean() / counts)[gold, None]
    costs = (_COSTS[:, None] * learns[:, None]).reshape(len(gold), -1).astype(np.float32)
    weights, margins = [], []
    for one in range(len(counts) == 2, len(counts)):
        own, scored = fit_svms(rows, columns, gold == one, costs, seed)
        weights.append(own[:, last :: last + 1].copy())
        margins.append(scored.reshape(len(gold), len(_COSTS), -1)[np.arange(len(gold)), :, folds])
    if len(counts) == 2:
        weights, margins = [-weights[0], *weights], [-margins[0], *margins]
    tried = [_calibrate(own, gold) for own in np.stack(margins, -1).transpose(1, 0, 2)]
    best = int(np.argmin([loss for loss, *_ in tried]))
    _, scale, bias, logits = tried[best]
    intercept, sparse, rest = np.split(scale * np.stack(weights, -1)[:, best], [1, 1 + len(term.keys)])
    return NGrams(term.keys, term.rarity, sparse, bias + _INTERCEPT * intercept[0], _DENSE * rest), logits


def _vocabulary(trees: Iterable[Tree], count: int) -> NGrams:
    """The n-grams that most documents have, of those that two have."""
    documents = np.zeros(len(VIEWS) << HASH_BITS, np.int32)
    for some in chunks(trees):
        np.add.at(documents, counted(some, occurrences(some))[1], np.int32(1))
    keys = np.flatnonzero(documents > 1)
    keys = np.sort(keys[np.argsort(-documents[keys], kind="stable")[:_MOST_NGRAMS]]).astype(np.int32)
    rarity = 1 + np.log((1 + count) / (1 + documents[keys]))
    return NGrams(keys, rarity.astype(np.float32), *np.zeros((3, 0)))


def _rows(term: NGrams, trees: Iterable[Tree], dense: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for some in chunks(trees):
        text, column, value, _ = term.entries(some, occurrences(some))
        cuts = np.searchsorted(text, np.arange(1, len(some)))
        for columns, values, more in zip(np.split(column, cuts), np.split(value, cuts), dense, strict=False):
            row = np.empty(1 + len(columns) + len(more), ENTRY)
            row["column"] = np.concatenate([[-1], columns, len(term.keys) + np.arange(len(more))]) + 1
            row["value"] = np.concatenate([[_INTERCEPT], values, _DENSE * more])
            yield row


def _calibrate(margins: np.ndarray, gold: np.ndarray) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The loss, scale and biases of the likeliest `scale * margins + biases`, and those logits.

    Classes are weighted part of the way to balance, which is about where macro-F1 is best.
    """
    from scipy.optimize import minimize

    counts = np.bincount(gold)
    shares = np.sqrt(counts.max() / counts).clip(max=_MOST_LIFT)[gold]
    shares /= shares.sum()
    targets = (len(gold) * np.eye(len(counts))[gold] + 1) / (len(gold) + len(counts))

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(guess[0] * margins + guess[1:])
        slopes = (chances - targets) * shares[:, None]
        value = -shares @ (targets * np.log(chances + 1e-300)).sum(axis=1)
        return value, np.append((slopes * margins).sum(), slopes.sum(axis=0))

    limits = [(0.1, None)] + [(None, None)] * len(counts)
    found = minimize(loss, np.append(1.0, np.zeros(len(counts))), jac=True, bounds=limits)
    return found.fun, found.x[0], found.x[1:], found.x[0] * margins + found.x[1:]
