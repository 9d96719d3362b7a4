from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from data_pipeline.corpus import read_corpus
from data_pipeline.parsing import Parsing
from herogeo.hero.ngrams import SHARES, fitting, svm
from herogeo.hero.ngrams.features import HASH_BITS, LOOKS, STYLE, SYNTAX, WORDS, occurrences
from herogeo.learning import records
from herogeo.learning.records import Records


def keys(tree, view):
    found = occurrences([tree]).key
    return sorted(found[found >> HASH_BITS == view])


def test_the_style_view_keeps_function_words_and_forgets_the_topic():
    dam, road, other = Parsing().parse(["The dam broke.", "The road closed.", "A dam broke."])
    assert keys(dam, STYLE) == keys(road, STYLE) != keys(other, STYLE)
    # Four words between two breaks: six single ones and five pairs.
    assert len(keys(dam, WORDS)) == 11 and keys(dam, WORDS) != keys(road, WORDS)


def test_the_syntax_view_links_a_word_to_a_distant_head_and_needs_no_heads():
    near, far = Parsing().parse(["The dam broke.", "The very old dam broke."])
    assert set(keys(near, SYNTAX)) < set(keys(far, SYNTAX))
    bare = replace(near, heads=near.heads[:0], dependencies=near.dependencies[:0])
    found = occurrences([bare, far])
    own = found.key >> HASH_BITS == SYNTAX
    assert sorted(found.key[own]) == keys(far, SYNTAX) and keys(bare, SYNTAX) == []
    assert found.last[own][-6:].tolist() == (4 + np.where(far.heads < 0, np.arange(6), far.heads)).tolist()


def test_the_looks_view_sees_case_and_spacing_and_no_letters():
    plain, *others = Parsing().parse(
        ["The dam broke.", "Our road shut.", "The DAM broke.", "The dam broke ."]
    )
    assert [keys(tree, LOOKS) == keys(plain, LOOKS) for tree in others] == [True, False, False]


def test_a_repeat_counts_only_in_an_older_model(model):
    ngrams, trees = model.method.ngrams, Parsing().parse(["The the the dam broke."])
    for repetition, expected in ((ngrams.repetition, 1), (np.ones(1), 1 + np.log(2))):
        term = replace(ngrams, rarity=np.ones_like(ngrams.rarity), repetition=repetition)
        _, column, value, _ = term.entries(trees, occurrences(trees))
        words = value[ngrams.keys[column] >> HASH_BITS == WORDS]
        assert words.max() / words.min() == pytest.approx(expected)


def test_no_machine_knows_the_labels_of_the_fold_that_it_leaves_out(corpus, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 0)
    monkeypatch.setattr(fitting, "_calibrate", lambda margins, gold: (np.ones(margins.shape[2]), 0))
    trees, folds, gold = list(read_corpus(corpus).trees[:36]), np.arange(36) % 3, np.arange(36) % 2
    given, swapped = (
        fitting.fit_ngrams([trees], repeat(np.zeros(0)), labels, folds, 0)[1]
        for labels in (gold, gold ^ (folds == 0))
    )
    np.testing.assert_allclose(given[folds == 0], swapped[folds == 0], atol=1e-5)
    assert np.abs(given - swapped)[folds != 0].mean() > 0.05


def test_calibration_finds_the_machine_that_knows_and_lifts_a_rare_class_threefold():
    generator = np.random.default_rng(0)
    gold = (generator.random(40_000) < 0.02).astype(int)
    # Unit normals two apart: the log likelihood ratio is twice the distance from the middle.
    knows, noise = generator.normal(2 * gold - 1), generator.normal(size=len(gold))
    margins = np.stack([knows, noise, -knows], axis=1)[:, None] * np.array([-0.5, 0.5])[:, None]
    scales, (common, rare) = fitting._calibrate(margins, gold)
    assert scales == pytest.approx([2, 0, 0], abs=0.15)
    assert rare - common == pytest.approx(np.log(3 * 0.02 / 0.98), abs=0.15)


def test_no_ngram_runs_from_one_text_into_the_next(corpus):
    trees = list(read_corpus(corpus).trees[:3])
    assert sorted(occurrences(trees).key) == sorted(key for tree in trees for key in occurrences([tree]).key)


def test_each_view_has_its_share_of_a_unit_vector(model, corpus):
    ngrams, trees = model.method.ngrams, list(read_corpus(corpus).trees[:1])
    _, column, value, _ = ngrams.entries(trees, occurrences(trees))
    assert np.bincount(ngrams.keys[column] >> HASH_BITS, value**2) == pytest.approx(SHARES)


def test_the_machines_are_liblinears(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-6)
    monkeypatch.setattr(svm, "_PASSES", 500)
    monkeypatch.setattr(svm, "_ENTRIES_AT_ONCE", 100)
    generator = np.random.default_rng(0)
    x = generator.normal(size=(60, 12)) / 3
    positive, kept = x[:, 0] + generator.normal(size=60) / 3 > 0, np.arange(60) % 3 > 0
    rows = Records((np.array(list(enumerate(row)), svm.ENTRY) for row in x), svm.ENTRY)
    costs = np.stack([np.full(60, 0.5), 2 * kept], axis=1).astype(np.float32)
    scales = np.stack([np.ones(12), np.arange(12) / 6], axis=1).astype(np.float32)
    weights, margins = svm.fit_svms(rows, positive, costs, scales**2, seed=0)
    for machine, (cost, own) in enumerate([(0.5, slice(None)), (2, kept)]):
        scale = scales[:, machine]
        expected = LinearSVC(C=cost, fit_intercept=False, tol=1e-8).fit(x[own] * scale, positive[own])
        np.testing.assert_allclose(weights[:, machine], expected.coef_[0] * scale, atol=1e-3)
    np.testing.assert_allclose(margins, x @ weights, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 99), max_size=9), min_size=1, max_size=9), st.sampled_from([1, 999]))
def test_records_come_back_in_any_order_from_memory_or_disk(lists, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_IN_MEMORY", room)
        store = Records((np.array(own, np.int32) for own in lists), np.dtype(np.int32))
    joined, edges = store.read(np.arange(len(lists))[::-1])
    assert [own.tolist() for own in np.split(joined, edges[1:-1])] == lists[::-1]
