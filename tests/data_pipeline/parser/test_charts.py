"""Each decoder against enumeration."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.parser.charts import best_binary_trees, best_heads, best_phrases
from data_pipeline.parser.span_odds import span_probabilities

sizes, seeds = st.integers(1, 5), st.integers(0, 10_000)


def binary_trees(first, last):
    if first == last:
        yield []
    for cut in range(first, last):
        for left, right in product(binary_trees(first, cut), binary_trees(cut + 1, last)):
            yield [(first, last), *left, *right]


def factors(size, seed):
    left, right = np.random.default_rng(seed).normal(size=(2, size, 3)).astype(np.float32)
    return left, right, left @ right.T


def is_projective_tree(heads):
    def ancestors(word):
        return {word := heads[word] for _ in heads}

    roots = [word for word, head in enumerate(heads) if word == head]
    return len(roots) == 1 and all(
        roots[0] in ancestors(word)
        and all(head in ancestors(k) for k in range(min(word, head) + 1, max(word, head)))
        for word, head in enumerate(heads)
    )


@given(sizes, seeds)
def test_phrases_are_the_best_nested_spans(size, seed):
    left, right, scores = factors(size, seed)
    words = [(i, i) for i in range(size)]
    best = max(sum(max(scores[span], 0) for span in tree + words) for tree in binary_trees(0, size - 1))
    found = best_phrases(left, right, np.array([0, size])).tolist()
    assert [0, size - 1] in found
    assert sum(max(scores[i, j], 0) for i, j in found) == pytest.approx(best, abs=1e-4)


@given(sizes, seeds)
def test_heads_are_the_best_projective_tree(size, seed):
    left, right, scores = factors(size, seed)
    trees = filter(is_projective_tree, product(range(size), repeat=size))
    best = max(trees, key=lambda heads: scores[range(size), heads].sum())
    assert tuple(best_heads(left, right, np.array([0, size]))) == best


@given(st.integers(2, 7), seeds)
def test_span_probabilities_and_the_tree_that_gains_most(size, seed):
    spans = [(i, j) for j in range(size) for i in range(j)]
    scores = dict(
        zip(spans, np.random.default_rng(seed).normal(0, 3, len(spans)).astype(np.float32), strict=True)
    )
    trees = list(binary_trees(0, size - 1))
    odds = np.exp([sum(float(scores[span]) for span in tree) for tree in trees])
    expected = {span: odds[[span in tree for tree in trees]].sum() / odds.sum() for span in spans}
    found = span_probabilities(np.array([*scores.values()]), np.array([1, size]))
    np.testing.assert_allclose(found, [*expected.values()], atol=1e-5)
    chosen = best_binary_trees(found, np.array([1, size])) - 1
    best = max(sum(expected[span] for span in tree) for tree in trees)
    assert sum(expected[i, j] for i, _, j in chosen.tolist()) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("level", [-30, 30])
def test_a_large_chart_with_extreme_scores_does_not_overflow(level):
    scores = np.random.default_rng(0).normal(level, 5, 256 * 255 // 2).astype(np.float32)
    assert span_probabilities(scores, np.array([256])).sum() == pytest.approx(255, rel=1e-3)
