import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.parsing import Parsing
from data_pipeline.tree import NodeType
from herogeo.hero.batches import Numbering, numbered, passages
from herogeo.model.verdicts import word_effects


@pytest.fixture(scope="module")
def bundled():
    return herogeo.load()


@pytest.fixture(scope="module")
def trees(corpus):
    return list(read_corpus(corpus).trees[:12])


@given(st.integers(1, 80), st.integers(0, 11))
def test_passages_hold_every_node_and_no_edu_is_cut(trees, longest, number):
    (nodes,) = numbered([trees[number]], Numbering(), Numbering())
    parts = list(passages(nodes, longest))
    assert np.array_equal(np.concatenate(parts)["key"], nodes["key"])
    for part in parts:
        kinds = part["type"]
        assert (kinds[part["parent"] < 0] >= NodeType.EDU).all() and part["parent"].max() < len(part)
        assert (kinds == NodeType.WORD).sum() <= longest or (kinds == NodeType.EDU).sum() == 1


def test_an_embedding_has_the_same_bits_in_any_batch(bundled, trees):
    assert np.array_equal(bundled.embed_trees(trees)[5], bundled.embed_trees(trees[5:6])[0])
    assert np.array_equal(bundled.embed_edus(trees)[5], bundled.embed_edus([None, trees[5]])[1])


def test_a_text_of_one_edu_has_that_edus_embedding(bundled):
    trees = Parsing().parse(["The council closed the bridge.", "It closed because it was unsafe."])
    (one,), two = bundled.embed_edus(trees)
    assert np.array_equal(one, bundled.embed_trees(trees)[0]) and two.shape == (2, 768)
    assert bundled.embed_nodes(trees)[0].shape == (len(trees[0]), bundled.recipe.dim)


def test_the_words_effects_add_up_to_the_log_odds(bundled, trees):
    for tree in trees[:3]:
        fake, real = bundled.predict_proba([tree.text()])[0]
        (tree,) = Parsing().parse([tree.text()])
        trust = len(tree.words) / (len(tree.words) + bundled.half_trust_words)
        bias = trust * float(bundled.network.classifier.bias.detach() @ torch.tensor([1.0, -1.0]))
        assert word_effects(bundled, tree, 0).sum() + bias == pytest.approx(np.log(fake / real), abs=1e-3)


@pytest.mark.parametrize("variant", ["unified", "level", "attribute"])
def test_each_variant_starts_as_the_pretrained_encoder(bundled, corpus, trees, variant):
    """New words and labels renumber the tables, and that must move no embedding."""
    barely = herogeo.recipe(variant=variant, epochs=1, lr=1e-12, ngrams=False)
    model = herogeo.train(read_corpus(corpus).take(np.arange(0, 168, 3)), barely)
    assert model.network.words.lexicon.size > bundled.network.words.lexicon.size
    np.testing.assert_allclose(model.embed_trees(trees), bundled.embed_trees(trees), atol=1e-3)
    assert not set(model.seen) & set(bundled.seen)
