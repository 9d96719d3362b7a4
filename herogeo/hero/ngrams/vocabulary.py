"""The vocabulary of a training corpus, and its documents as rows for the SVMs.

Each tree is read and hashed once. The counts wait in `Records` until the vocabulary is known.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, pairwise

import numpy as np

from data_pipeline.tree import Tree, chunks
from herogeo.engines.threads import stream_in_threads
from herogeo.hero.ngrams import NGrams
from herogeo.hero.ngrams.features import HASH_BITS, VIEWS, Counts, count_ngrams, view_bounds
from herogeo.hero.ngrams.svm import ENTRY
from herogeo.learning.records import Records

_MOST_NGRAMS = 400_000
#: The value of a row's constant column, and the factor on its dense features. Its n-grams have norm one.
INTERCEPT_SCALE, DENSE_SCALE = 0.3, 0.35


def vectorise(trees: Iterable[Tree], dense: Iterator[np.ndarray]) -> tuple[NGrams, Records]:
    """A term with its vocabulary but no weights yet, and a row of `ENTRY` for each tree.

    A row's columns are a constant, the vocabulary's n-grams, and the features that `dense` yields.
    """
    counts = _StoredCounts(trees)
    keys, frequencies = _commonest(counts)
    rarity = 1 + np.log((1 + sum(counts.sizes)) / (1 + frequencies))
    unfitted = np.zeros(0)
    term = NGrams(keys, rarity.astype(np.float32), unfitted, unfitted, unfitted)
    jobs = ((chunk, np.array(list(islice(dense, size)))) for chunk, size in enumerate(counts.sizes))
    with closing(stream_in_threads(lambda job: _rows(term, counts.read(job[0]), job[1]), jobs)) as rows:
        return term, Records(chain.from_iterable(rows), ENTRY)


class _StoredCounts:
    """The `Counts` of each chunk of trees. Repeats are dropped, since a new model ignores them."""

    def __init__(self, trees: Iterable[Tree]) -> None:
        #: The number of trees in each chunk.
        self.sizes: list[int] = []

        def arrays(chunk: Sequence[Tree]) -> list[np.ndarray]:
            counts = count_ngrams(chunk)
            return [array.astype(np.int32) for array in (counts.keys, counts.frequencies, counts.document)]

        def measured() -> Iterator[list[Tree]]:
            for chunk in chunks(trees):
                self.sizes.append(len(chunk))
                yield chunk

        with closing(stream_in_threads(arrays, measured())) as counted:
            self._records = Records(chain.from_iterable(counted), np.dtype(np.int32))

    def frequencies(self, chunk: int) -> tuple[np.ndarray, np.ndarray]:
        """A chunk's sorted keys, and how many of its documents have each."""
        keys, frequencies = self._records.read(3 * chunk + np.arange(2))[0].reshape(2, -1)
        return keys, frequencies

    def read(self, chunk: int) -> Counts:
        document = self._records.read(np.array([3 * chunk + 2]))[0].astype(np.intp)
        return Counts(*self.frequencies(chunk), document, np.broadcast_to(1, len(document)))


def _commonest(counts: _StoredCounts) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys and document frequencies of the commonest n-grams that two or more documents have."""
    keys = frequencies = np.zeros(0, np.int32)
    # One view is counted at a time, so that the counter is small whatever the size of the corpus.
    for view in VIEWS:
        counter = np.zeros(1 << HASH_BITS, np.int32)
        for chunk in range(len(counts.sizes)):
            own_keys, own_frequencies = counts.frequencies(chunk)
            part = slice(*view_bounds(own_keys)[view : view + 2])
            counter[own_keys[part] - (view << HASH_BITS)] += own_frequencies[part]
        found = np.flatnonzero(counter > 1)
        keys = np.append(keys, found.astype(np.int32) + (view << HASH_BITS))
        frequencies = np.append(frequencies, counter[found])
        if len(keys) > _MOST_NGRAMS:
            kept = np.sort(np.argsort(-frequencies, kind="stable")[:_MOST_NGRAMS])
            keys, frequencies = keys[kept], frequencies[kept]
    return keys, frequencies


def _rows(term: NGrams, counts: Counts, dense: np.ndarray) -> list[np.ndarray]:
    """The rows of one chunk, whose dense features are (documents, features)."""
    from scipy import sparse

    document, column, value = term.vectors(counts)
    ngrams = sparse.csr_array((value, (document, column)), (len(dense), len(term.keys)), np.float32)
    constant = sparse.csr_array(np.full((len(dense), 1), INTERCEPT_SCALE, np.float32))
    features = sparse.csr_array(DENSE_SCALE * dense.astype(np.float32))
    matrix = sparse.hstack([constant, ngrams, features], format="csr")
    entries = np.empty(matrix.nnz, ENTRY)
    entries["column"] = matrix.indices
    entries["value"] = matrix.data
    return [entries[start:end] for start, end in pairwise(matrix.indptr.tolist())]
