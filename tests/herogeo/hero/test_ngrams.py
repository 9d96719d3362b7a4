from collections import Counter
from dataclasses import replace
from itertools import repeat
from unicodedata import normalize
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from data_pipeline import tree as trees_module
from data_pipeline.arrays import strings
from data_pipeline.corpus import read_corpus
from data_pipeline.parser.pieces import shape
from data_pipeline.parsing import Parsing
from herogeo.engines import threads
from herogeo.hero.ngrams import SHARES, fitting, svm, vocabulary
from herogeo.hero.ngrams.features import (
    HASH_BITS,
    LETTERS,
    LOOKS,
    STYLE,
    SYNTAX,
    WORDS,
    count_ngrams,
    occurrences,
)
from herogeo.learning import records
from herogeo.learning.records import Records


@pytest.fixture(scope="module")
def trees(corpus):
    return list(read_corpus(corpus).trees[:36])


def fit(trees, classes=2, dense=None):
    numbers = np.arange(len(trees))
    dense = np.zeros((len(trees), 0)) if dense is None else dense
    return fitting.fit_ngrams([trees[:5], trees[5:]], iter(dense), numbers % classes, numbers % 5, 0)


@pytest.fixture(scope="module")
def ngrams(trees):
    return fit(trees)[0]


@pytest.fixture(scope="module")
def template():
    return Parsing().parse(["Old dams broke.\n\nThe road  shut."])[0]


def plain_keys(tree, widest_space):
    """The definition of the keys that saved models hold, one n-gram at a time."""

    def hashed(text):
        return crc32(normalize("NFC", text).encode(errors="replace"))

    def key(view, hashes):
        state = 0
        for one in hashes:
            state = (state ^ one) * 0x9E3779B97F4A7C15 % 2**64
            state ^= state >> 32
        return view << 23 | state >> 41

    def runs(items, sizes):
        return [items[start : start + size] for size in sizes for start in range(len(items) - size + 1)]

    def with_breaks(hashes):
        return [*np.insert(hashes, tree.paragraph_starts, 1).tolist(), 1]

    words = [hashed(word) for word in tree.words]
    style = [
        hashed(f"{tag} {shape(word)[:2]}" if tag[:2] in ("NN", "VB", "JJ") else word)
        for word, tag in zip(tree.words, tree.tags(), strict=True)
    ]
    found = [key(WORDS, run) for run in runs(with_breaks(words), (1, 2))]
    found += [key(STYLE, run) for run in runs(with_breaks(style), (1, 2, 3))]
    looks = []
    for place, (word, head) in enumerate(zip(tree.words, tree.heads, strict=True)):
        relation = hashed(tree.dependencies[place])
        found.append(key(SYNTAX, [relation, words[place]]))
        found.append(key(SYNTAX, [relation, style[place], style[place if head < 0 else head]]))
        found += [
            key(LETTERS, [hashed(run)]) for run in runs(f" {normalize('NFC', word)[:24]} ", range(2, 6))
        ]
        space = tree.offsets[place, 0] - tree.offsets[place - 1, 1] if place else 0
        looks.append(hashed(" " * min(space, widest_space) + shape(word)))
    return Counter(found + [key(LOOKS, run) for run in runs(looks, (1, 2, 3))])


WORD = st.text("aeQ7-é\u0301\u0307\0\ud800語😀", max_size=30) | st.sampled_from(["the", "The"])


@given(st.lists(st.lists(WORD, min_size=8, max_size=8), min_size=1, max_size=3), st.sampled_from([1, 2]))
def test_the_counts_are_those_of_the_plain_definition(template, texts, widest_space):
    trees = [replace(template, words=strings(words)) for words in texts]
    counts = count_ngrams(trees, widest_space)
    every_key = np.repeat(counts.keys, counts.frequencies)
    for number, tree in enumerate(trees):
        own = counts.document == number
        assert dict(zip(every_key[own], counts.repeats[own], strict=True)) == plain_keys(tree, widest_space)


def test_the_vocabulary_keeps_the_commonest_ngrams(trees, monkeypatch):
    monkeypatch.setattr(vocabulary, "_MOST_NGRAMS", 300)
    monkeypatch.setattr(trees_module, "_WORDS_AT_ONCE", 500)
    frequencies = Counter(key for tree in trees for key in set(occurrences([tree]).key.tolist()))
    expected = sorted(sorted(frequencies, key=lambda key: (-frequencies[key], key))[:300])
    term, _ = vocabulary.vectorise(trees, repeat(np.zeros(0)))
    assert term.keys.tolist() == expected
    assert term.rarity == pytest.approx([1 + np.log(37 / (1 + frequencies[key])) for key in expected])


def test_threads_chunks_and_the_disk_change_nothing(trees, monkeypatch):
    dense = np.random.default_rng(0).normal(size=(len(trees), 4))
    term, held_out = fit(trees, 3, dense)
    logits = term.logits(trees, dense)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    monkeypatch.setattr(trees_module, "_WORDS_AT_ONCE", 500)
    monkeypatch.setattr(records, "_IN_MEMORY", 1)
    again, held_out_again = fit(trees, 3, dense)
    np.testing.assert_array_equal(held_out_again, held_out)
    np.testing.assert_array_equal(again.logits(trees, dense), logits)


def test_dense_features_are_learned_for_each_class(trees):
    gold = np.arange(len(trees)) % 3
    term, held_out = fit(trees, 3, 4 * np.eye(3)[gold])
    assert held_out.argmax(axis=1).tolist() == gold.tolist()
    assert term.dense.argmax(axis=1).tolist() == [0, 1, 2]


def test_a_term_with_no_vocabulary_gives_its_bias(trees, monkeypatch):
    monkeypatch.setattr(vocabulary, "_MOST_NGRAMS", 0)
    term, _ = fit(trees)
    np.testing.assert_array_equal(term.logits(trees[:2], repeat(np.zeros(0))), [term.bias] * 2)
    assert not term.word_effects(trees[0], np.array([1, -1])).any()


def test_the_words_effects_add_up_to_the_logits(ngrams, trees):
    direction = np.array([1, -1])
    logits = ngrams.logits(trees[:1], repeat(np.zeros(0)))[0] - ngrams.bias
    assert ngrams.word_effects(trees[0], direction).sum() == pytest.approx(logits @ direction)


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


def test_a_repeat_counts_only_in_an_older_model(ngrams):
    trees = Parsing().parse(["The the the dam broke."])
    for repetition, expected in ((ngrams.repetition, 1), (np.ones(1), 1 + np.log(2))):
        term = replace(ngrams, rarity=np.ones_like(ngrams.rarity), repetition=repetition)
        _, column, value = term.vectors(count_ngrams(trees))
        words = value[ngrams.keys[column] >> HASH_BITS == WORDS]
        assert words.max() / words.min() == pytest.approx(expected)


def test_no_svm_knows_the_labels_of_the_fold_that_it_leaves_out(trees, monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 0)
    monkeypatch.setattr(fitting, "_calibrate", lambda margins, gold: (np.ones(margins.shape[2]), 0))
    folds = np.arange(36) % 3
    gold = np.arange(36) % 2
    given, swapped = (
        fitting.fit_ngrams([trees], repeat(np.zeros(0)), labels, folds, 0)[1]
        for labels in (gold, gold ^ (folds == 0))
    )
    np.testing.assert_allclose(given[folds == 0], swapped[folds == 0], atol=1e-5)
    assert np.abs(given - swapped)[folds != 0].mean() > 0.05


def test_calibration_finds_the_svm_that_knows_and_lifts_a_rare_class_threefold():
    generator = np.random.default_rng(0)
    gold = (generator.random(40_000) < 0.02).astype(int)
    # Unit normals two apart: the log likelihood ratio is twice the distance from the middle.
    knows, noise = generator.normal(2 * gold - 1), generator.normal(size=len(gold))
    margins = np.stack([knows, noise, -knows], axis=1)[:, None] * np.array([-0.5, 0.5])[:, None]
    scales, (common, rare) = fitting._calibrate(margins, gold)
    assert scales == pytest.approx([2, 0, 0], abs=0.15)
    assert rare - common == pytest.approx(np.log(3 * 0.02 / 0.98), abs=0.15)


def test_no_ngram_runs_from_one_text_into_the_next(trees):
    trees = trees[:3]
    assert sorted(occurrences(trees).key) == sorted(key for tree in trees for key in occurrences([tree]).key)


def test_each_view_has_its_share_of_a_unit_vector(ngrams, trees):
    trees = trees[:1]
    _, column, value = ngrams.vectors(count_ngrams(trees))
    assert np.bincount(ngrams.keys[column] >> HASH_BITS, value**2) == pytest.approx(SHARES)


def test_the_svms_are_liblinears(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-6)
    monkeypatch.setattr(svm, "_MOST_EPOCHS", 500)
    monkeypatch.setattr(svm, "_ENTRIES_AT_ONCE", 100)
    generator = np.random.default_rng(0)
    x = generator.normal(size=(60, 12)) / 3
    positive, kept = x[:, 0] + generator.normal(size=60) / 3 > 0, np.arange(60) % 3 > 0
    rows = Records((np.array(list(enumerate(row)), svm.ENTRY) for row in x), svm.ENTRY)
    costs = np.stack([np.full(60, 0.5), 2 * kept], axis=1).astype(np.float32)
    scales = np.stack([np.ones(12), np.arange(12) / 6], axis=1).astype(np.float32)
    weights, margins = svm.fit_svms(rows, positive, costs, scales**2, seed=0)
    for number, (cost, own) in enumerate([(0.5, slice(None)), (2, kept)]):
        scale = scales[:, number]
        expected = LinearSVC(C=cost, fit_intercept=False, tol=1e-8).fit(x[own] * scale, positive[own])
        np.testing.assert_allclose(weights[:, number], expected.coef_[0] * scale, atol=1e-3)
    np.testing.assert_allclose(margins, x @ weights, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 99), max_size=9), min_size=1, max_size=9), st.sampled_from([1, 999]))
def test_records_come_back_in_any_order_from_memory_or_disk(lists, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_IN_MEMORY", room)
        store = Records((np.array(own, np.int32) for own in lists), np.dtype(np.int32))
    joined, edges = store.read(np.arange(len(lists))[::-1])
    assert [own.tolist() for own in np.split(joined, edges[1:-1])] == lists[::-1]
