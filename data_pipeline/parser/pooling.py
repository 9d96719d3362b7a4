"""What the discourse network sees of an EDU."""

import numpy as np

from data_pipeline.simd import blend, compiled

_WINDOWS = (1, 2, 4, 8, 16)


@compiled
def pool(states: np.ndarray, inputs: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each EDU: its first, last and mean encoder state with its first word; and its mean word."""
    width, edus = states.shape[1], len(edges) - 1
    pooled = np.zeros((edus, 3 * width + inputs.shape[1]), np.float32)
    words = np.zeros((edus, inputs.shape[1]), np.float32)
    for edu in range(edus):
        first, end = edges[edu], edges[edu + 1]
        row, one, share = pooled[edu], np.float32(1), np.float32(1 / (end - first))
        blend(row, states[first], one, False)
        blend(row[width:], states[end - 1], one, False)
        blend(row[3 * width :], inputs[first], one, False)
        for word in range(first, end):
            blend(row[2 * width :], states[word], share, True)
            blend(words[edu], inputs[word], share, True)
    return pooled, words


@compiled
def cohesion(vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For the gap before each EDU and the one after: the cosine of the EDUs on its two sides, by window.

    `edges` are the documents' bounds. A change of topic shows as a dip (Hearst 1997).
    """
    width, count = vectors.shape[1], len(_WINDOWS)
    cosines = np.zeros((len(vectors), 2 * count), np.float32)
    for document in range(len(edges) - 1):
        first, size = edges[document], edges[document + 1] - edges[document]
        totals = np.zeros((size + 1, width))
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
                cosines[first + gap, place] = cosines[first + gap - 1, count + place] = cosine
    return cosines
