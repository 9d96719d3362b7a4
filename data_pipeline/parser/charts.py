"""The best phrase structure and the best dependency tree of each sentence, by dynamic programming.

Both are cubic in a sentence's length, which the parser bounds.
"""

import numpy as np

from data_pipeline.simd import compiled, kernel, product, transpose


@compiled
def _pair_scores(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    columns = np.empty((right.shape[1], len(right)), np.float32)
    transpose(columns, right)
    scores = np.empty((len(left), len(right)), np.float32)
    product(scores, left, columns, False)
    return scores


@kernel
def _best_sum(left: np.ndarray, right: np.ndarray, shift: int, start: int, end: int) -> tuple[float, int]:
    """The largest `left[k] + right[k + shift]` for k from `start` up to `end`, and that k."""
    best, place = np.float32(-np.inf), start
    for k in range(start, end):
        total = left[k] + right[k + shift]
        if total > best:
            best, place = total, k
    return best, place


@compiled
def best_phrases(first: np.ndarray, last: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(phrases, 2): the first and last word of the nested spans with the highest total score (CKY).

    A whole sentence is always a phrase. `edges` are the sentences' bounds.
    """
    phrases = np.empty((2 * len(first), 2), np.int64)
    found = 0
    for sentence in range(len(edges) - 1):
        base, size = edges[sentence], edges[sentence + 1] - edges[sentence]
        score = _pair_scores(first[base : base + size], last[base : base + size])
        best = np.empty((size, size), np.float32)  # symmetric, so that both halves are read along rows
        cut = np.empty((size, size), np.int64)
        for j in range(size):
            for i in range(j, -1, -1):
                inside, cut[i, j] = _best_sum(best[i], best[j], 1, i, j)
                best[i, j] = best[j, i] = max(score[i, j], 0) + (inside if i < j else 0)
        pending = [(0, size - 1)]
        while pending:
            i, j = pending.pop()
            if score[i, j] > 0 or j - i == size - 1:
                phrases[found, 0], phrases[found, 1] = base + i, base + j
                found += 1
            if i < j:
                pending.append((cut[i, j] + 1, j))
                pending.append((i, cut[i, j]))
    return phrases[:found]


@compiled
def best_heads(dependent: np.ndarray, head: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each word's head in the best projective tree with one root, which heads itself (Eisner 1996)."""
    heads = np.empty(len(dependent), np.int64)
    for sentence in range(len(edges) - 1):
        base, size = edges[sentence], edges[sentence + 1] - edges[sentence]
        score = _pair_scores(dependent[base : base + size], head[base : base + size])
        # [h, e]: word h governs everything from itself to e. In `arc`, e is its direct dependent.
        whole, arc = np.zeros((size, size), np.float32), np.zeros((size, size), np.float32)
        whole_cut, arc_cut = np.empty((size, size), np.int64), np.empty((size, size), np.int64)
        for j in range(size):
            for i in range(j - 1, -1, -1):
                inside, cut = _best_sum(whole[i], whole[j], 1, i, j)
                arc[i, j], arc[j, i] = inside + score[j, i], inside + score[i, j]
                arc_cut[i, j] = arc_cut[j, i] = cut
                whole[i, j], whole_cut[i, j] = _best_sum(arc[i], whole[:, j], 0, i + 1, j + 1)
                whole[j, i], whole_cut[j, i] = _best_sum(arc[j], whole[:, i], 0, i, j)
        root, best = 0, -np.inf
        for word in range(size):
            total = whole[word, 0] + whole[word, size - 1] + score[word, word]
            if total > best:
                root, best = word, total
        heads[base + root] = base + root
        pending = [(root, 0), (root, size - 1)]
        while pending:
            governor, end = pending.pop()
            if governor != end:
                child = whole_cut[governor, end]
                heads[base + child] = base + governor
                cut = arc_cut[governor, child]
                pending.append((min(governor, child), cut))
                pending.append((max(governor, child), cut + 1))
                pending.append((child, end))
    return heads
