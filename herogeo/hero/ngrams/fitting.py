"""Fitting the n-gram term. Cross-validation weighs several machines, and turns their margins into logits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from data_pipeline.tree import Tree, chunks
from herogeo.hero.ngrams import SHARES, NGrams, counted
from herogeo.hero.ngrams.features import HASH_BITS, VIEWS, occurrences
from herogeo.hero.ngrams.svm import ENTRY, fit_svms, portions
from herogeo.learning.metrics import softmax
from herogeo.learning.records import Records

_MOST_NGRAMS = 400_000
#: The most by which the odds of a rare class are raised.
_MOST_LIFT = 3
_COSTS = (0.15, 5.0)
#: Two ways to read a text: each view's share, and how far the emphasis goes to n-grams that tell the classes
#: apart on their own. The broad one carries over to new sources; the pointed one suits posts and known ones.
_READINGS = (np.array([0.32, 0.36, 0.12, 0.2, 0]), 0), (np.array([0.22, 0.25, 0.25, 0.12, 0.16]), 0.6)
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
    counts, last = np.bincount(gold), folds.max() + 1
    # For each cost and reading, a machine that leaves out each fold, and a last one that leaves out nothing.
    learns = (folds[:, None] != np.arange(last + 1)) * (counts.mean() / counts)[gold, None]
    costs = np.hstack([cost * learns for cost in _COSTS for _ in _READINGS]).astype(np.float32)
    weights, margins = [], []
    for one in range(len(counts) == 2, len(counts)):
        emphasis = np.tile(_emphasis(term, rows, len(first), gold == one, folds), len(_COSTS))
        own, scored = fit_svms(rows, gold == one, costs, emphasis, seed)
        weights.append(own[:, last :: last + 1].copy())
        margins.append(scored.reshape(len(gold), -1, last + 1)[np.arange(len(gold)), :, folds])
    if len(counts) == 2:
        weights, margins = [-weights[0], *weights], [-margins[0], *margins]
    scales, bias = _calibrate(stacked := np.stack(margins, 1), gold)
    intercept, sparse, rest = np.split(np.stack(weights, 1) @ scales, [1, 1 + len(term.keys)])
    term = replace(term, weights=sparse, bias=bias + _INTERCEPT * intercept[0], dense=_DENSE * rest)
    return term, stacked @ scales + bias


def _vocabulary(trees: Iterable[Tree], count: int) -> NGrams:
    """The n-grams that most documents have, of those that two have."""
    documents = np.zeros(len(VIEWS) << HASH_BITS, np.int32)
    for some in chunks(trees):
        np.add.at(documents, counted(some, occurrences(some))[1], np.int32(1))
    keys = np.flatnonzero(documents > 1)
    keys = np.sort(keys[np.argsort(-documents[keys], kind="stable")[:_MOST_NGRAMS]]).astype(np.int32)
    rarity = 1 + np.log((1 + count) / (1 + documents[keys]))
    unfitted = np.zeros(0)
    return NGrams(keys, rarity.astype(np.float32), unfitted, unfitted, unfitted)


def _rows(term: NGrams, trees: Iterable[Tree], dense: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    for some in chunks(trees):
        text, column, value, _ = term.entries(some, occurrences(some))
        cuts = np.searchsorted(text, np.arange(1, len(some)))
        for columns, values, more in zip(np.split(column, cuts), np.split(value, cuts), dense, strict=False):
            row = np.empty(1 + len(columns) + len(more), ENTRY)
            row["column"] = np.concatenate([[-1], columns, len(term.keys) + np.arange(len(more))]) + 1
            row["value"] = np.concatenate([[_INTERCEPT], values, _DENSE * more])
            yield row


def _emphasis(term: NGrams, rows: Records, dense: int, positive: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """(columns, readings * machines). No machine's emphasis knows the labels of the fold that it leaves out.

    An n-gram is telling by its squared log-count ratio (Wang and Manning 2012), which is one on average.
    """
    columns, machines = 1 + len(term.keys) + dense, folds.max() + 2
    documents, mass = np.zeros((2, columns, machines), np.float32), np.zeros(columns)
    for members in portions(rows, np.arange(len(folds))):
        entries, edges = rows.read(members)
        row = np.repeat(members, np.diff(edges))
        cells = np.ravel_multi_index((positive[row], entries["column"], folds[row]), documents.shape)
        np.add.at(documents.reshape(-1), cells, np.float32(1))
        mass += np.bincount(entries["column"], entries["value"] ** 2, columns)
    sparse, view = slice(1, columns - dense), term.keys >> HASH_BITS
    counts = 1 + documents[:, sparse].sum(axis=2, keepdims=True) - documents[:, sparse]
    others, own = counts / counts.sum(axis=1, keepdims=True)
    telling = np.log(own / others) ** 2 + 1e-6
    emphasis = np.ones((columns, len(_READINGS), machines), np.float32)
    for reading, (shares, pointed) in enumerate(_READINGS):
        scale = (shares / SHARES)[view]
        usual = (scale * mass[sparse]) @ telling / (scale @ mass[sparse] or 1) + 1e-6
        emphasis[sparse, reading] = scale[:, None] * (1 - pointed + pointed * telling / usual)
    return emphasis.reshape(columns, -1)


def _calibrate(margins: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest scales and biases for `margins @ scales + biases`. No machine counts negatively.

    Classes are weighted part of the way to balance, which is about where macro-F1 is best.
    """
    from scipy.optimize import minimize

    counts, machines = np.bincount(gold), margins.shape[2]
    shares = np.sqrt(counts.max() / counts).clip(max=_MOST_LIFT)[gold]
    shares /= shares.sum()
    targets = (len(gold) * np.eye(len(counts))[gold] + 1) / (len(gold) + len(counts))

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(margins @ guess[:machines] + guess[machines:])
        slopes = (chances - targets) * shares[:, None]
        value = -shares @ (targets * np.log(chances + 1e-300)).sum(axis=1)
        return value, np.append(np.tensordot(slopes, margins), slopes.sum(axis=0))

    limits = [(0.1 / machines, None)] * machines + [(None, None)] * len(counts)
    start = np.append(np.full(machines, 1 / machines), np.zeros(len(counts)))
    found = minimize(loss, start, jac=True, bounds=limits).x
    return found[:machines], found[machines:]
