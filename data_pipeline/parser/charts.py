"""The best phrase structure, dependency tree and discourse tree, by dynamic programming.

Each is cubic in the size of its chart, which the parser bounds. A chart holds the span from item i to item j
at [j - i, i], so that a register takes neighbouring spans of one length. It keeps only the best totals, and
a span's best cut is found again when the tree is read off.
"""

from typing import Any

import numpy as np

from data_pipeline.simd import compiled_kernel, kernel, product, transpose
from data_pipeline.simd.floats import LANES, larger, load, store
from data_pipeline.simd.registers import matrix_at


def best_phrases(first: np.ndarray, last: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(phrases, 2): the first and last word of the nested spans with the highest total score.

    Words i to j score `first[i] · last[j]`. `edges` are the sentences' bounds, and a sentence is a phrase.
    """
    sizes = np.diff(edges)
    nodes, scores = _best_trees(_pair_scores(first, last, edges), sizes)
    is_phrase = scores > 0
    is_phrase[2 * edges[:-1] - np.arange(len(sizes))] = True
    return nodes[is_phrase, ::2]


def best_binary_trees(gains: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(inner nodes, 3): of each chart's best tree, each node's first item, second half and last item.

    `gains` are ordered as for `span_probabilities`. Items are numbered on through all the charts.
    """
    scores = np.zeros((sizes**2).sum(), np.float32)
    _unfold(scores, gains, sizes)
    nodes, _ = _best_trees(scores, sizes)
    return nodes[nodes[:, 0] < nodes[:, 2]]


def best_heads(dependent: np.ndarray, head: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(words,): each one's head in the best projective tree with one root, which heads itself (Eisner 1996).

    Word j scores `dependent[i] · head[j]` as the head of word i. `edges` are the sentences' bounds.
    """
    sizes = np.diff(edges)
    heads = np.empty(len(dependent), np.int64)
    pending = np.empty((3 * sizes.max() + 2, 2), np.int64)
    _eisner(heads, _pair_scores(dependent, head, edges), sizes, *_charts(4, sizes), pending)
    return heads


def _charts(count: int, sizes: np.ndarray) -> np.ndarray:
    """Room for the largest chart, so many times. A register may reach past the end of a row."""
    return np.zeros((count, sizes.max(), sizes.max() + LANES), np.float32)


def _pair_scores(left: np.ndarray, right: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each sentence's `left @ right.T`, flat and end to end."""
    sizes = np.diff(edges)
    scores = np.empty((sizes**2).sum(), np.float32)
    _products(
        scores, left, right, edges, np.zeros((right.shape[1] + LANES) * max(sizes.max(), LANES), np.float32)
    )
    return scores


def _best_trees(scores: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chart's binary tree whose spans' positive scores sum highest (CKY), and its nodes' scores.

    Nodes come from the top down. A row is a node's first item, its second half's first, and its last item.
    """
    nodes = np.zeros((2 * sizes.sum() - len(sizes), 3), np.int64)
    node_scores = np.empty(len(nodes), np.float32)
    _cky(nodes, node_scores, scores, sizes, *_charts(1, sizes))
    return nodes, node_scores


@compiled_kernel
def _products(
    scores: np.ndarray, left: np.ndarray, right: np.ndarray, edges: np.ndarray, room: np.ndarray
) -> None:
    done = 0
    for sentence in range(len(edges) - 1):
        start, end = edges[sentence], edges[sentence + 1]
        size = end - start
        columns = matrix_at(room.ctypes.data, right.shape[1], max(size, LANES))
        transpose(columns, right[start:end])
        if size >= LANES:
            product(matrix_at(scores[done:].ctypes.data, size, size), left[start:end], columns, False)
        else:  # A whole register of columns is far quicker than a few single ones.
            wide = matrix_at(room[columns.size :].ctypes.data, size, LANES)
            product(wide, left[start:end], columns, False)
            for row in range(size):
                for column in range(size):
                    scores[done + row * size + column] = wide[row, column]
        done += size * size


@compiled_kernel
def _unfold(scores: np.ndarray, gains: np.ndarray, sizes: np.ndarray) -> None:
    """Fill the upper triangle of each chart's square of scores."""
    done = taken = 0
    for size in sizes:
        for j in range(size):
            for i in range(j):
                scores[done + i * size + j] = gains[taken]
                taken += 1
        done += size * size


@kernel
def _fill(out: np.ndarray, lefts: np.ndarray, rights: np.ndarray, length: int, spans: int, cuts: Any) -> None:
    """Set `out[length, i]` for the first `spans` values of i to the total of its `_best_cut`."""
    first, end, gap = cuts
    for i in range(0, spans, LANES):
        best = load(lefts, first, i) + load(rights, length - first - gap, i + first + gap)
        for k in range(first + 1, end):
            best = larger(load(lefts, k, i) + load(rights, length - k - gap, i + k + gap), best)
        store(out, length, i, best)


@kernel
def _best_cut(lefts: np.ndarray, rights: np.ndarray, i: int, j: int, cuts: Any) -> int:
    """The first item at which a span of `lefts` best ends, if one of `rights` goes on from there to j.

    `cuts` has the range of that item's distance from i, and 1 if the right span starts after it, or else 0.
    """
    first, end, gap = cuts
    best = np.float32(-np.inf)
    cut = i + first
    for k in range(first, end):
        total = lefts[k, i] + rights[j - i - k - gap, i + k + gap]
        if total > best:
            best = total
            cut = i + k
    return cut


@compiled_kernel
def _cky(
    nodes: np.ndarray, node_scores: np.ndarray, scores: np.ndarray, sizes: np.ndarray, best: np.ndarray
) -> None:
    done = base = found = 0
    for size in sizes:
        for length in range(size):
            if length:
                _fill(best, best, best, length, size - length, (0, length, 1))
            for i in range(size - length):
                score = scores[done + i * size + i + length]
                inside = best[length, i] if length else np.float32(0)
                best[length, i] = inside + score if score > 0 else inside
        nodes[found, 0], nodes[found, 2] = base, base + size - 1
        root = found
        found += 1
        for node in range(root, root + 2 * size - 1):
            i, j = nodes[node, 0] - base, nodes[node, 2] - base
            node_scores[node] = scores[done + i * size + j]
            if i < j:
                second = nodes[node, 1] = base + _best_cut(best, best, i, j, (0, j - i, 1)) + 1
                nodes[found, 0], nodes[found, 2] = base + i, second - 1
                nodes[found + 1, 0], nodes[found + 1, 2] = second, base + j
                found += 2
        done += size * size
        base += size


@compiled_kernel
def _eisner(
    heads: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    rightward: np.ndarray,
    leftward: np.ndarray,
    right_arc: np.ndarray,
    left_arc: np.ndarray,
    pending: np.ndarray,
) -> None:
    """In `rightward` a span's first word governs all of it, and in `leftward` its last word does.

    In the two arc charts, the word at the span's other end is moreover that word's direct dependent.
    """
    done = base = 0
    for size in sizes:
        score = matrix_at(scores[done:].ctypes.data, size, size)
        for length in range(1, size):
            spans = size - length
            _fill(right_arc, rightward, leftward, length, spans, (0, length, 1))
            for i in range(spans):
                left_arc[length, i] = right_arc[length, i] + score[i, i + length]
                right_arc[length, i] += score[i + length, i]
            _fill(rightward, right_arc, rightward, length, spans, (1, length + 1, 0))
            _fill(leftward, leftward, left_arc, length, spans, (0, length, 0))
        root = 0
        best = -np.inf
        for word in range(size):
            total = leftward[word, 0] + rightward[size - 1 - word, word] + score[word, word]
            if total > best:
                best = total
                root = word
        heads[base + root] = base + root

        # Each row of `pending` is a word, and the far end of a span that it governs.
        pending[0, 0], pending[0, 1] = root, 0
        pending[1, 0], pending[1, 1] = root, size - 1
        count = 2
        while count:
            count -= 1
            governor, end = pending[count, 0], pending[count, 1]
            if governor == end:
                continue
            if governor < end:
                child = _best_cut(right_arc, rightward, governor, end, (1, end - governor + 1, 0))
                i, j = governor, child
            else:
                child = _best_cut(leftward, left_arc, end, governor, (0, governor - end, 0))
                i, j = child, governor
            heads[base + child] = base + governor
            cut = _best_cut(rightward, leftward, i, j, (0, j - i, 1))
            pending[count, 0], pending[count, 1] = i, cut
            pending[count + 1, 0], pending[count + 1, 1] = j, cut + 1
            pending[count + 2, 0], pending[count + 2, 1] = child, end
            count += 3
        done += size * size
        base += size
