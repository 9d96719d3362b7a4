import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from data_pipeline.corpus import read_corpus
from data_pipeline.parsing import Parsing
from herogeo import records
from herogeo.ngrams import SHARES, svm
from herogeo.ngrams.features import HASH_BITS, STYLE, WORDS, occurrences
from herogeo.records import Records


def keys(tree, view):
    found = occurrences([tree]).key
    return sorted(found[found >> HASH_BITS == view])


def test_the_style_view_keeps_function_words_and_forgets_the_topic():
    dam, road, other = Parsing().parse(["The dam broke.", "The road closed.", "A dam broke."])
    assert keys(dam, STYLE) == keys(road, STYLE) != keys(other, STYLE)
    # Four words between two breaks: six single ones and five pairs.
    assert len(keys(dam, WORDS)) == 11 and keys(dam, WORDS) != keys(road, WORDS)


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
    weights, margins = svm.fit_svms(rows, 12, positive, costs, seed=0)
    for machine, (cost, own) in enumerate([(0.5, slice(None)), (2, kept)]):
        expected = LinearSVC(C=cost, fit_intercept=False, tol=1e-8).fit(x[own], positive[own]).coef_[0]
        np.testing.assert_allclose(weights[:, machine], expected, atol=1e-3)
    np.testing.assert_allclose(margins, x @ weights, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 99), max_size=9), min_size=1, max_size=9), st.sampled_from([1, 999]))
def test_records_come_back_in_any_order_from_memory_or_disk(lists, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_IN_MEMORY", room)
        store = Records((np.array(own, np.int32) for own in lists), np.dtype(np.int32))
    joined, edges = store.read(np.arange(len(lists))[::-1])
    assert [own.tolist() for own in np.split(joined, edges[1:-1])] == lists[::-1]
