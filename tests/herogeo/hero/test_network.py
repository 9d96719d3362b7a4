import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType
from herogeo.engines import choice
from herogeo.engines.reference import aggregate
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Task
from herogeo.model.inputs import as_documents, parsed
from herogeo.model.verdicts import probabilities_of, word_effects
from herogeo.nn import context
from herogeo.nn.hub import HubModel
from herogeo.nn.hub_vectors import HubVectors

PLAIN = herogeo.recipe("paper", vectors="builtin", dim=10, variant="unified")


@pytest.fixture(scope="module")
def few(corpus):
    return read_corpus(corpus).take(np.arange(0, 168, 8))


def untrained(documents, recipe):
    torch.manual_seed(0)
    return HeroNetwork.untrained(Task(documents, documents, ["fake", "real"], recipe)).eval()


@pytest.mark.parametrize("name", ["default", "paper"])
def test_only_the_default_recipes_training_is_rounded(few, monkeypatch, name):
    network = untrained(few, herogeo.recipe(name, vectors="builtin", word_dropout=0))
    (batch,), found = network.batches(few.trees[:2]), {}
    for has_it in (False, True):
        monkeypatch.setattr(choice, "HAS_BFLOAT16", has_it)
        found[has_it] = [network.train(mode).embed(batch) for mode in (False, True)]
    assert torch.equal(found[True][0], found[False][0])
    assert torch.equal(found[True][1], found[False][1]) == (name == "paper")


@torch.no_grad()
def test_each_ablation_is_the_mean_that_the_paper_names(few):
    trees = list(few.trees[:3])
    whole = untrained(few, PLAIN)
    found = {}
    for layer in ("discourse", "syntax", "both"):
        network = untrained(few, replace(PLAIN, ablate=layer))
        found[layer] = network.embed(*network.batches(trees))
    for place, tree in enumerate(trees):
        nodes, kinds = whole.nodes(*whole.batches([tree])).of(), tree.node_type
        words, above = nodes[kinds == NodeType.WORD], {}
        for node, (start, end) in enumerate(tree.word_spans()):
            if kinds[node] == NodeType.EDU:
                above[node] = words[start:end].mean(0)
            elif kinds[node] == NodeType.RELATION:
                children = [above[child] for child in np.flatnonzero(tree.parent == node)]
                above[node] = aggregate(children, whole.encoder.grus["[all]"])
        torch.testing.assert_close(found["discourse"][place], nodes[kinds == NodeType.EDU].mean(0))
        torch.testing.assert_close(found["syntax"][place], above[len(tree) - 1])
        torch.testing.assert_close(found["both"][place], words.mean(0))


@pytest.mark.parametrize(
    "settings",
    [
        {"variant": "unified", "aggregator": "attention"},
        {"variant": "level", "ablate": "discourse"},
        {"variant": "attribute", "ablate": "syntax", "aggregator": "attention"},
        {"variant": "attribute", "ablate": "both"},
    ],
    ids=str,
)
def test_every_setting_trains_saves_and_ignores_its_batch(corpus, few, settings, tmp_path):
    trained = herogeo.train(corpus, herogeo.recipe(dim=10, epochs=2, **settings))
    losses = [epoch["loss"] for epoch in trained.training["history"]]
    trained.save(tmp_path / "model")
    alone = [probabilities_of(herogeo.load(tmp_path / "model"), few.take([place]))[0] for place in (0, 20)]
    assert losses[1] < losses[0] and trained.recipe.ngrams == ("ablate" not in settings)
    np.testing.assert_allclose(alone, probabilities_of(trained, few)[[0, 20]], atol=1e-5)


def test_an_embedding_is_the_mean_of_the_normalised_units(model, few):
    tree = few.trees[0]
    units = model.embed_nodes([tree])[0][tree.node_type >= NodeType.EDU]
    units = (units - units.mean(1, keepdims=True)) / np.sqrt(units.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(model.embed_trees([tree])[0], units.mean(0), atol=1e-5)


def assert_effects_add_up(model, documents):
    hero = model.method
    bias = (hero.network.classifier.bias.detach().numpy() + hero.ngrams.bias) @ [1, -1] / model.temperature
    for tree, (first, second) in zip(documents.trees, probabilities_of(model, documents), strict=True):
        assert word_effects(model, tree, 0).sum() + bias == pytest.approx(np.log(first / second), abs=0.02)


def test_the_words_effects_add_up_to_the_log_odds(model, few):
    assert_effects_add_up(model, few.take(slice(3)))


def test_contextual_leaves(corpus, few, tiny_encoder, tmp_path):
    cold, warm = (herogeo.train(corpus, herogeo.recipe(dim=10, epochs=1, leaves=tiny_encoder)) for _ in "12")
    assert cold.training == warm.training
    cold.save(tmp_path / "model")
    model, long = herogeo.load(tmp_path / "model"), " ".join(few.rows["text"])
    assert_effects_add_up(model, few.take(slice(2)))
    np.testing.assert_allclose(
        probabilities_of(model, few)[3], model.predict_proba(few.rows["text"][3:4])[0], 1e-4
    )

    kept = set(Path(context._scratch().name).iterdir())
    ((tree,),) = (part.trees for part in parsed(model, as_documents([long])))
    the = model.embed_nodes([tree])[0][tree.node_type == NodeType.WORD][tree.words == "the"]
    # Within the encoder's reach a word's vector depends on its context. Past that it is the word's own.
    assert not np.allclose(the[0], the[1]) and np.array_equal(the[-1], the[-2])
    assert set(Path(context._scratch().name).iterdir()) == kept
    (everything,) = reader(tiny_encoder).read([tree])
    assert everything.words.shape == (len(tree.words), 16)


def reader(name, dtype=torch.float32, layer=None):
    return HubVectors(HubModel.locate(name), 0, "cpu", dtype, layer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_texts_contextual_vectors_do_not_depend_on_its_company(few, tiny_encoder, dtype):
    source, trees = reader(tiny_encoder, dtype), list(few.trees)
    for tree, together in zip(trees, source.read(trees), strict=True):
        for own, other in zip(*source.read([tree]), together, strict=True):
            np.testing.assert_allclose(own, other, atol=2e-3)


def test_bfloat16_gives_nearly_the_same_vectors_and_keeps_them_apart(few, tiny_encoder):
    readers = [reader(tiny_encoder, dtype) for dtype in (torch.float32, torch.bfloat16)]
    exact, rounded = (next(own.read(few.trees[:1])).words for own in readers)
    assert 0 < np.abs(exact - rounded).max() < 0.05
    assert readers[0].identity != readers[1].identity


@torch.no_grad()
def test_vectors_are_from_the_upper_layers_or_for_older_models_from_below(few, tiny_encoder):
    encoder, ids = pytest.importorskip("transformers").AutoModel.from_pretrained(tiny_encoder), [[5, 9, 7]]
    layers = encoder(torch.tensor(ids), output_hidden_states=True).hidden_states
    for layer, expected in ((4, layers[4]), (None, (layers[5] + layers[6]) / 2)):
        np.testing.assert_allclose(reader(tiny_encoder, layer=layer)._states(ids), expected, atol=2e-3)
    older = context.ContextLayer(herogeo.recipe(leaves=tiny_encoder), 16, revision="", upper=False)
    assert set(older.state_dict()) == {"mean", "spread", "projection.weight"}
    assert next(older.pooled(few.trees[:1])).shape == (16,)


def test_a_changed_encoder_is_refused(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    revision = HubModel.locate(str(folder)).revision
    (folder / "config.json").write_text((folder / "config.json").read_text().replace("gelu", "relu"))
    with pytest.raises(InputError, match="has changed"):
        HubModel.locate(str(folder), revision)


def test_an_encoder_decoder_is_refused(corpus, tmp_path):
    pytest.importorskip("transformers").T5Config().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="encoder-decoder"):
        herogeo.train(corpus, herogeo.recipe(leaves=tmp_path))


def test_an_encoder_that_cannot_be_loaded_is_named(corpus, tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(InputError, match="cannot load the encoder"):
        herogeo.train(corpus, herogeo.recipe(leaves=tmp_path))
