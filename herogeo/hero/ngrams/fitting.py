"""Fitting the n-gram term. Cross-validation weights several SVMs, and turns their margins into logits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from data_pipeline.tree import Tree
from herogeo.engines.threads import map_in_threads, own_threads
from herogeo.hero.ngrams import SHARES, NGrams
from herogeo.hero.ngrams.features import HASH_BITS
from herogeo.hero.ngrams.svm import fit_svms, portions
from herogeo.hero.ngrams.vocabulary import DENSE_SCALE, INTERCEPT_SCALE, vectorise
from herogeo.learning.metrics import smoothed_targets, softmax
from herogeo.learning.records import Records

#: The largest factor by which the odds of a rare class are raised.
_MOST_LIFT = 3
#: The SVMs' C: one strongly and one weakly regularised.
_COSTS = (0.15, 5.0)
#: Two weightings of the n-grams: each view's share, and how much of the emphasis follows the log-count ratio.
#: The first, broad one carries over to new sources. The second, pointed one suits posts and known sources.
_WEIGHTINGS = (np.array([0.32, 0.36, 0.12, 0.2, 0]), 0), (np.array([0.22, 0.25, 0.25, 0.12, 0.16]), 0.6)


@own_threads()
def fit_ngrams(
    parts: Sequence[Sequence[Tree]],
    dense: Iterator[np.ndarray],
    gold: np.ndarray,
    folds: np.ndarray,
    seed: int,
) -> tuple[NGrams, np.ndarray]:
    """Fit the n-gram term. The result does not depend on the number of threads.

    Args:
        parts: the training trees, in one or more sequences that are read once, in order.
        dense: each tree's (features,) contextual vector, which may be empty.
        gold: (trees,) class numbers.
        folds: (trees,) the cross-validation fold of each tree, from zero.
        seed: for the order in which the SVMs visit the trees.

    Returns:
        The term, and (trees, classes) logits from SVMs that did not learn from the tree's own fold.
    """
    first = next(dense)
    term, rows = vectorise(chain(*parts), chain([first], dense))
    weights, margins = _one_against_rest(
        rows, _Emphasis(term.keys, len(first), rows, folds), gold, folds, seed
    )
    scales, bias = _calibrate(margins, gold)
    intercept, sparse, of_dense = np.split(weights @ scales, [1, 1 + len(term.keys)])
    term = replace(
        term, weights=sparse, bias=bias + INTERCEPT_SCALE * intercept[0], dense=DENSE_SCALE * of_dense
    )
    return term, margins @ scales + bias


class _Emphasis:
    """How much each column counts in each SVM. No SVM's emphasis depends on its held-out fold's labels.

    The pointed weighting favours n-grams with a large squared log-count ratio (Wang and Manning 2012).
    """

    def __init__(self, keys: np.ndarray, features: int, rows: Records, folds: np.ndarray) -> None:
        self._rows = rows
        self._folds = folds
        self._view = keys >> HASH_BITS
        self._columns = 1 + len(keys) + features
        self._ngrams = slice(1, 1 + len(keys))
        self._frequencies, self._squares = self._tally(np.ones(len(folds), bool))

    def of_class(self, positive: np.ndarray) -> np.ndarray:
        """(columns, weightings * (folds + 1)), for SVMs that tell the rows in this mask from the rest."""
        inside, _ = self._tally(positive)
        own, others = (
            counts / counts.sum(axis=1, keepdims=True)
            for counts in (1 + inside, 1 + self._frequencies - inside)
        )
        ratios = np.log(own / others) ** 2 + np.float32(1e-6)
        emphasis = np.ones((len(_WEIGHTINGS), len(ratios), self._columns), np.float32)
        for out, (shares, pointed) in zip(emphasis, _WEIGHTINGS, strict=True):
            scale = (shares / SHARES).astype(np.float32)[self._view]
            # Dividing by the mean ratio keeps the rows' mean squared norm as it is.
            mean = ratios @ (scale * self._squares) / (scale @ self._squares or 1) + 1e-6
            out[:, self._ngrams] = scale * (1 - pointed + (pointed / mean)[:, None] * ratios)
        return emphasis.reshape(-1, self._columns).T

    def _tally(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over the chosen rows, each n-gram's document frequencies and the sum of its squared values.

        The frequencies are (folds + 1, n-grams): without each fold in turn, and then with all.
        """

        def of_fold(fold: int) -> np.ndarray:
            sums = np.zeros((2, self._columns), np.float32)
            for members in portions(self._rows, np.flatnonzero(chosen & (self._folds == fold))):
                entries, _ = self._rows.read(members)
                column = entries["column"].astype(np.intp)
                sums[0] += np.bincount(column, minlength=self._columns)
                sums[1] += np.bincount(column, entries["value"] ** 2, self._columns)
            return sums[:, self._ngrams]

        frequencies, squares = np.stack(map_in_threads(of_fold, range(self._folds.max() + 2)), axis=1)
        return frequencies.sum(axis=0) - frequencies, squares.sum(axis=0)


def _one_against_rest(
    rows: Records, emphasis: _Emphasis, gold: np.ndarray, folds: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """(columns, classes, settings) weights learned from all rows, and (rows, classes, settings) margins.

    A setting is a cost and a weighting. Each has an SVM that leaves out each fold, which gives that fold's
    margins, and a last SVM that leaves out nothing, which gives the weights.
    """
    sizes = np.bincount(gold)
    per_setting = folds.max() + 2
    balanced = (folds[:, None] != np.arange(per_setting)) * (sizes.mean() / sizes)[gold, None]
    balanced = np.tile(balanced, len(_WEIGHTINGS))

    def jobs() -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        # With two classes, the first one's SVMs would be the second one's with the sign changed.
        for positive in (gold == one for one in range(len(sizes) == 2, len(sizes))):
            of_class = emphasis.of_class(positive)
            yield from ((positive, of_class, cost) for cost in _COSTS)

    def fit(job: tuple[np.ndarray, np.ndarray, float]) -> tuple[np.ndarray, np.ndarray]:
        positive, of_class, cost = job
        weights, margins = fit_svms(rows, positive, (cost * balanced).astype(np.float32), of_class, seed)
        held_out = margins.reshape(len(gold), -1, per_setting)[np.arange(len(gold)), :, folds]
        return weights[:, per_setting - 1 :: per_setting].copy(), held_out

    def by_class(parts: Sequence[np.ndarray]) -> np.ndarray:
        joined = np.hstack(parts).reshape(len(parts[0]), -1, len(_COSTS) * len(_WEIGHTINGS))
        return np.hstack([-joined, joined]) if len(sizes) == 2 else joined

    weights, margins = zip(*map_in_threads(fit, jobs()), strict=True)
    return by_class(weights), by_class(margins)


def _calibrate(margins: np.ndarray, gold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive scales and the biases that make `margins @ scales + biases` the likeliest logits.

    Classes are weighted part of the way to balance, which is about where macro-F1 is best.
    """
    from scipy.optimize import minimize

    _, classes, settings = margins.shape
    sizes = np.bincount(gold)
    sample_weights = np.sqrt(sizes.max() / sizes).clip(max=_MOST_LIFT)[gold]
    sample_weights /= sample_weights.sum()
    targets = smoothed_targets(gold, classes)
    flat = margins.reshape(-1, settings).astype(np.float64)

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax((flat @ guess[:settings]).reshape(-1, classes) + guess[settings:])
        gradients = (probabilities - targets) * sample_weights[:, None]
        value = -sample_weights @ (targets * np.log(probabilities + 1e-300)).sum(axis=1)
        return value, np.append(gradients.ravel() @ flat, gradients.sum(axis=0))

    limits = [(0.1 / settings, None)] * settings + [(None, None)] * classes
    start = np.append(np.full(settings, 1 / settings), np.zeros(classes))
    found = minimize(loss, start, jac=True, bounds=limits).x
    return found[:settings], found[settings:]
