from dataclasses import replace

import numpy as np
import pytest
import pyttb
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer

from data_pipeline.arrays import strings
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from data_pipeline.parsing import Parsing
from data_pipeline.tree import Tree
from herogeo.baselines.cp_apr import SparseTensor, cp_apr
from herogeo.baselines.dependencies import DependencyWeights, word_depths
from herogeo.baselines.features import (
    Frequencies,
    LexicalFeatures,
    NewsFeatures,
    hclf_features,
    production_rules,
    syntactic_features,
)
from herogeo.baselines.topics import TensorFeatures, nmf_features


def tree_of(text, heads=None):
    (tree,) = Parsing().parse([text])
    return tree if heads is None else replace(tree, heads=np.array(heads, np.int32))


def named(transformer, trees):
    row = transformer.fit_transform(trees)[0]
    return dict(zip(transformer.get_feature_names_out(), np.ravel(row.toarray()), strict=True))


def test_lexical_and_news_features():
    tree = tree_of('Officials said "go home" , said Al .\n\nSee https://a.org')
    np.testing.assert_allclose(LexicalFeatures().fit_transform([tree]), [[8, 41 / 8, 2 / 8, 7]])
    np.testing.assert_allclose(NewsFeatures().fit_transform([tree]), [[2, 1, 2, 4]])


def test_frequencies_are_shares_of_the_words():
    trees = [tree_of("The cat saw the dog.")]
    assert named(Frequencies("function words"), trees) == pytest.approx({"the": 2 / 6})
    assert named(Frequencies("punctuation"), trees) == pytest.approx({".": 1 / 6})
    assert named(Frequencies("tags"), trees)["NN"] == pytest.approx(2 / 6)
    with pytest.raises(InputError, match="word pairs"):
        Frequencies("pairs").fit(trees)


def test_production_rules():
    labels = strings(["", "DT", "", "NN", "NP", "", "VBD", "EDU"])
    parent, kinds = np.array([1, 4, 3, 4, 7, 6, 7, -1]), np.array([0, 1, 0, 1, 2, 0, 1, 3])
    assert production_rules(Tree(parent, kinds, labels, *[np.zeros(0)] * 6)) == ["NP → DT NN", "EDU → NP VBD"]


def test_dgw_on_the_papers_example():
    trees = [tree_of("Little mouse awakened the strong lion", [1, 2, -1, 5, 5, 2])]
    expected = {"awakened": 1, "mouse": 2 / 3, "lion": 2 / 3, "little": 1 / 3, "the": 1 / 3, "strong": 1 / 3}
    assert named(DependencyWeights("dgw"), trees) == pytest.approx(expected)


def test_dgw_averages_depths_clamps_them_and_multiplies_tfidf():
    texts = ["dogs chase cats", "cats eat fish"]
    trees, deep = [tree_of(text, [1, -1, 1]) for text in texts], [tree_of("cats cats fish", [-1, 0, 1])]
    tfidf, dgw, both = (DependencyWeights(name).fit(trees) for name in ("tfidf", "dgw", "multiple-dgw"))
    names = list(tfidf.get_feature_names_out())
    plain = TfidfVectorizer(vocabulary=names).fit(texts).transform(["cats cats fish"]).toarray()
    weights = [[{"cats": 0.75, "fish": 0.5}.get(name, 0) for name in names]]
    for transformer, expected in ((tfidf, plain), (dgw, weights), (both, plain * weights)):
        np.testing.assert_allclose(transformer.transform(deep).toarray(), expected)
    with pytest.raises(InputError, match="needs dependency trees"):
        dgw.transform([tree_of("cats", [])])


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40))
def test_depths_count_the_steps_to_the_root(steps):
    heads = np.array([max(word - step, -1) if step else -1 for word, step in enumerate(steps)])
    expected = []
    for head in heads:
        expected.append(0 if head < 0 else expected[head] + 1)
    assert word_depths(Tree(*[np.zeros(0)] * 7, heads, heads)).tolist() == expected


def test_the_tensor_counts_near_words():
    trees = [tree_of("cats and dogs chase cats")]
    features = TensorFeatures(rank=2, window=1).fit(trees * 2)
    names, (places, counts) = list(features.vocabulary_.columns), features.tensor(trees)
    found = {f"{names[i]} {names[j]}": n for (_, i, j), n in zip(places.T, counts, strict=True)}
    pairs = "cats dogs", "dogs cats", "dogs chase", "chase dogs", "chase cats", "cats chase"
    assert found == dict.fromkeys(pairs, 1)


def test_cp_apr_gives_what_pyttb_gives():
    random = np.random.default_rng(0)
    dense, start = random.poisson(0.6, (6, 5, 4)).astype(float), [random.random((n, 3)) for n in (6, 5, 4)]
    weights, factors = cp_apr(SparseTensor(np.stack(dense.nonzero()), dense[dense > 0]), start, rounds=8)
    options = {"maxiters": 8, "stoptol": 0, "kappa": 0, "printitn": 0, "init": pyttb.ktensor(start)}
    expected, *_ = pyttb.cp_apr(pyttb.tensor(dense).to_sptensor(), 3, algorithm="mu", **options)
    np.testing.assert_allclose(np.einsum("r,nr,ir,jr->nij", weights, *factors), expected.double(), atol=1e-8)
    np.testing.assert_allclose([factor.sum(axis=0) for factor in factors], 1)


@pytest.mark.parametrize(
    "make", [hclf_features, syntactic_features, nmf_features, TensorFeatures, DependencyWeights]
)
def test_a_clone_gives_the_same_features(make, corpus):
    trees = list(read_corpus(corpus).parsed_trees()[:8])
    first, second = make().fit(trees).transform(trees), clone(make()).fit(trees).transform(trees)
    assert first.sum() > 0 and abs(first - second).max() == 0
