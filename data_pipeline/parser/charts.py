"""The best phrase structure, dependency tree and discourse tree, by dynamic programming.

Each is cubic in the size of its chart, which the parser bounds.
"""

from functools import partial

import numpy as np

from data_pipeline.simd import compiled, compiled_kernel, inlined, product, transpose


@compiled
def _pair_scores(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    columns = np.empty((right.shape[1], len(right)), np.float32)
    transpose(columns, right)
    scores = np.empty((len(left), len(right)), np.float32)
    product(scores, left, columns, False)
    return scores


@inlined
def _best_sum(
    lefts: np.ndarray, row: int, rights: np.ndarray, other_row: int, shift: int, start: int, end: int
) -> tuple[np.float32, int]:
    """The largest `lefts[row, k] + rights[other_row, k + shift]` for k from `start` up to `end`, and that k.

    The rows are cut here, since a caller that allocates would count references for each.
    """
    best, place = np.float32(-np.inf), 0
    left, right = lefts[row][start:end], rights[other_row][start + shift :]
    for k in range(len(left)):
        total = left[k] + right[k]
        best, place = (total, k) if total > best else (best, place)
    return best, start + place


@compiled
def _best_tree(score: np.ndarray) -> np.ndarray:
    """The binary tree whose spans' positive scores sum highest (CKY), from the top down.

    A row is a node's first item, its second half's first item, and its last item.
    """
    size = len(score)
    best = np.empty((size, size), np.float32)  # symmetric, so that both halves are read along rows
    cut = np.empty((size, size), np.int64)
    for j in range(size):
        for i in range(j, -1, -1):
            inside, cut[i, j] = _best_sum(best, i, best, j, 1, i, j)
            best[i, j] = best[j, i] = max(score[i, j], 0) + (inside if i < j else 0)
    nodes, found = np.zeros((2 * size - 1, 3), np.int64), 1
    nodes[0, 2] = size - 1
    for node in range(len(nodes)):
        i, j = nodes[node, 0], nodes[node, 2]
        if i < j:
            nodes[node, 1] = cut[i, j] + 1
            nodes[found, 0], nodes[found, 2] = i, cut[i, j]
            nodes[found + 1, 0], nodes[found + 1, 2] = cut[i, j] + 1, j
            found += 2
    return nodes


@compiled
def best_phrases(first: np.ndarray, last: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(phrases, 2): the first and last word of the nested spans with the highest total score.

    A whole sentence is always a phrase. `edges` are the sentences' bounds.
    """
    phrases, found = np.empty((2 * len(first), 2), np.int64), 0
    for sentence in range(len(edges) - 1):
        base, size = edges[sentence], edges[sentence + 1] - edges[sentence]
        score = _pair_scores(first[base : base + size], last[base : base + size])
        nodes = _best_tree(score)
        for node in range(len(nodes)):
            i, j = nodes[node, 0], nodes[node, 2]
            if score[i, j] > 0 or not node:
                phrases[found, 0], phrases[found, 1] = base + i, base + j
                found += 1
    return phrases[:found]


@partial(compiled_kernel, fastmath={"contract", "reassoc"})
def _over_cuts(inside: np.ndarray, i: int, j: int) -> float:
    total, lefts, rights = 0.0, inside[i, i:j], inside[j, i + 1 :]
    for k in range(len(lefts)):
        total += lefts[k] * rights[k]
    return total


@partial(compiled, fastmath={"contract", "reassoc"})
def span_probabilities(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How likely each span is a node, if a binary tree's odds are exp(its spans' scores) (inside-outside).

    Spans of two or more items come by chart, then by last item, then by first.
    """
    probabilities, done = np.empty(len(scores), np.float32), 0
    for size in sizes:
        inside, halves = np.zeros((size, size)), np.zeros((size, size))
        for j in range(size):
            column, first = inside[j], done + j * (j - 1) // 2
            column[j] = 1
            for i in range(j - 1, -1, -1):
                total = _over_cuts(inside, i, j)
                halves[j, i], column[i] = total, total * np.exp(min(max(scores[first + i], -40), 40))
            # Scaling all spans that end at one item alike changes no odds, and keeps the sums in range.
            scale = 1 / column[0]
            for i in range(j + 1):
                halves[j, i] *= scale
                inside[i, j] = column[i] = column[i] * scale
        chance = np.zeros((size, size))
        chance[0, size - 1] = 1
        for j in range(size - 1, 0, -1):
            for i in range(j):
                probabilities[done + j * (j - 1) // 2 + i] = chance[i, j]
                for k in range(i, j if chance[i, j] > 1e-7 else i):
                    share = chance[i, j] * inside[i, k] * inside[j, k + 1] / halves[j, i]
                    chance[i, k] += share
                    chance[k + 1, j] += share
        done += size * (size - 1) // 2
    return probabilities


@compiled
def best_binary_trees(gains: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The inner nodes of each chart's `_best_tree`, with items numbered on. `gains` are ordered as above."""
    inner, found, base, done = np.empty((sizes.sum() - len(sizes), 3), np.int64), 0, 0, 0
    for size in sizes:
        score = np.zeros((size, size), np.float32)
        for j in range(size):
            for i in range(j):
                score[i, j] = gains[done]
                done += 1
        nodes = _best_tree(score)
        for node in range(len(nodes)):
            if nodes[node, 0] < nodes[node, 2]:
                for part in range(3):
                    inner[found, part] = base + nodes[node, part]
                found += 1
        base += size
    return inner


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
        by_end = whole.T
        for j in range(size):
            for i in range(j - 1, -1, -1):
                inside, cut = _best_sum(whole, i, whole, j, 1, i, j)
                arc[i, j], arc[j, i] = inside + score[j, i], inside + score[i, j]
                arc_cut[i, j] = arc_cut[j, i] = cut
                whole[i, j], whole_cut[i, j] = _best_sum(arc, i, by_end, j, 0, i + 1, j + 1)
                whole[j, i], whole_cut[j, i] = _best_sum(arc, j, by_end, i, 0, i, j)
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
