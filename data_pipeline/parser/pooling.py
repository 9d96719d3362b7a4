"""What the discourse network sees of an EDU."""

from functools import partial

import numpy as np

from data_pipeline.parser.networks import Syntax
from data_pipeline.parser.words import Words
from data_pipeline.simd import blend, compiled_kernel

_WINDOWS = (1, 2, 4, 8, 16)


@compiled_kernel
def _add_means(pooled: np.ndarray, vectors: np.ndarray, rows: np.ndarray, edges: np.ndarray) -> None:
    for edu in range(len(pooled)):
        for word in range(edges[edu], edges[edu + 1]):
            blend(pooled[edu], vectors[rows[word]], np.float32(1 / (edges[edu + 1] - edges[edu])), True)


def pool(syntax: Syntax, words: Words, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """Three (EDUs, width) arrays for the EDUs with these bounds: features, mean word, and summed topics.

    The features are an EDU's first, last and mean state, and then its first and mean word.
    """
    states, inputs, places = syntax.states, syntax.inputs, np.arange(edges[-1])
    first, last = edges[:-1], edges[1:] - 1
    mean_words = _means(inputs, places, edges)
    parts = states[first], states[last], _means(states, places, edges), inputs[first], mean_words
    totals = _means(words.topics(), words.form, edges) * np.diff(edges).astype(np.float32)[:, None]
    return np.concatenate(parts, axis=1), mean_words, totals


def _means(vectors: np.ndarray, rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    pooled = np.zeros((len(edges) - 1, vectors.shape[1]), np.float32)
    _add_means(pooled, vectors, rows, edges)
    return pooled


def cohesion(vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For the gap before each EDU and the one after: the cosine of the EDUs on its two sides, by window.

    `edges` are the documents' bounds. A change of topic shows as a dip (Hearst 1997).
    """
    cosines = np.zeros((len(vectors), 2 * len(_WINDOWS)), np.float32)
    _cosines(cosines, vectors, edges, np.zeros((np.diff(edges).max() + 1, vectors.shape[1])))
    return cosines


@partial(compiled_kernel, fastmath={"contract", "reassoc"})
def _cosines(cosines: np.ndarray, vectors: np.ndarray, edges: np.ndarray, totals: np.ndarray) -> None:
    """`totals` is room for a document's running sums, with zeros in its first row."""
    width = vectors.shape[1]
    for document in range(len(edges) - 1):
        first = edges[document]
        size = edges[document + 1] - first
        for edu in range(size):
            for i in range(width):
                totals[edu + 1, i] = totals[edu, i] + vectors[first + edu, i]
        for gap in range(1, size):
            for place, window in enumerate(_WINDOWS):
                start, end = max(gap - window, 0), min(gap + window, size)
                both = lefts = rights = 0.0
                for i in range(width):
                    mean = totals[size, i] / size
                    left = totals[gap, i] - totals[start, i] - (gap - start) * mean
                    right = totals[end, i] - totals[gap, i] - (end - gap) * mean
                    both, lefts, rights = both + left * right, lefts + left * left, rights + right * right
                cosine = both / (np.sqrt(lefts * rights) + 1e-6)
                cosines[first + gap, place] = cosines[first + gap - 1, len(_WINDOWS) + place] = cosine
