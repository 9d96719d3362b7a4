"""A user's own PyG aggregation inside the encoder."""

import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from safetensors.torch import load, save
from torch_geometric.data import Batch
from torch_geometric.nn import Linear, aggr

import herogeo
from data_pipeline.errors import InputError
from tests.herogeo.forests import NESTED

EXAMPLE = runpy.run_path(Path(__file__).parents[3] / "examples/tree_lstm.py")
TreeLSTM = EXAMPLE["TreeLSTM"]
FACTORIES = {
    "max": lambda dim: aggr.MaxAggregation(),
    "lstm": lambda dim: aggr.LSTMAggregation(dim, dim),
    "lazy": lambda dim: aggr.AttentionalAggregation(Linear(-1, 1), Linear(-1, dim)),
    "tree lstm": TreeLSTM,
}
GRAPHS = herogeo.to_graphs([["S", ["N", "a"], ["N", "b", "a"], ["V", "c"]], ["S", ["N", "b"], "a"]])
BATCH = Batch.from_data_list(GRAPHS)


def encoder_with(factory, variant="attribute", labels=("N", "S", "V"), **options):
    """Its sets have different weights, as after training."""
    torch.manual_seed(0)
    encoder = herogeo.HeroEncoder(6, variant, labels, aggregator=factory, **options)
    for weight in encoder.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return encoder


def vectors(encoder):
    return encoder(torch.linspace(-1, 1, 18).view(3, 6), BATCH, BATCH.word_id)


@pytest.mark.parametrize("name", FACTORIES)
@settings(max_examples=8)
@given(NESTED, NESTED)
def test_each_parent_gets_what_its_labels_aggregation_gives_for_it_alone(name, first, second):
    graphs = herogeo.to_graphs([first, second])
    encoder, batch = encoder_with(FACTORIES[name], labels=["A", "B"]), Batch.from_data_list(graphs)
    table, expected = torch.randn(3, 6), []

    def visit(tree):
        if isinstance(tree, str):
            expected.append(table[graphs.vocabulary.index(tree)])
        else:
            children = torch.stack([visit(child) for child in tree[1:]])
            expected.append(encoder.custom.own[f"[{tree[0]}]"](children)[0])
        return expected[-1]

    visit(first), visit(second)
    torch.testing.assert_close(encoder(table, batch, batch.word_id), torch.stack(expected))


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("share_weights", [False, True])
@pytest.mark.parametrize("variant", ["unified", "level", "attribute"])
def test_the_bi_gru_as_a_custom_aggregation_is_the_built_in_one(variant, share_weights, engine):
    """V is unseen, and so takes the mean weights."""
    options = {"variant": variant, "labels": ["N", "S", "unused"], "share_weights": share_weights}
    custom = encoder_with(herogeo.BiGRUAggregation, engine=engine, **options)
    results = []
    for encoder in (custom, encoder_with("bigru", **options)):
        weights = dict(encoder.named_parameters())
        names = sorted(weights, key=lambda name: "shared" in name)
        for number, name in enumerate(names):
            weights[name].data.normal_(0, 0.4, generator=torch.Generator().manual_seed(number))
        vectors(encoder).square().sum().backward()
        results.append([vectors(encoder), *(weights[name].grad for name in names)])
        assert sum(map(encoder.is_difference, names)) == (len(names) - 1) * share_weights
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("factory", ["bigru", FACTORIES["lstm"], TreeLSTM])
@pytest.mark.parametrize("share_weights", [False, True])
def test_weights_are_saved_inherited_and_reset(factory, share_weights):
    encoder = encoder_with(factory, share_weights=share_weights)
    before = vectors(encoder)
    before.sum().backward()
    assert all(weight.grad is not None for weight in encoder.parameters())
    loaded, heir = (
        herogeo.HeroEncoder(6, labels=["V", "S", "N"], aggregator=factory, share_weights=share)
        for share in (share_weights, not share_weights)
    )
    loaded.load_state_dict(load(save(encoder.state_dict())))
    heir.start_from(encoder)
    torch.testing.assert_close([vectors(one) for one in (loaded, heir, copy.deepcopy(encoder))], [before] * 3)

    weights = [(weight, weight.detach().clone()) for weight in encoder.parameters()]
    encoder.reset_parameters()
    assert not any(torch.equal(*pair) for pair in weights)
    unified = herogeo.HeroEncoder(6, "unified", aggregator=factory)
    unified.start_from(encoder)
    torch.testing.assert_close(vectors(unified), vectors(encoder))  # All sets are alike again.


def test_an_encoder_made_from_a_lambda_can_be_pickled():
    encoder = encoder_with(FACTORIES["lstm"])
    assert torch.equal(vectors(pickle.loads(pickle.dumps(encoder))), vectors(encoder))


def test_the_examples_tree_lstm_reads_order():
    layer, x = TreeLSTM(6), torch.randn(3, 6)
    assert not np.allclose(layer(x).detach(), layer(x.flip(0)).detach(), atol=1e-4)


def test_the_example_learns_the_sample_with_both_aggregators(corpus):
    table = EXAMPLE["main"](corpus, dim=16, epochs=6)
    assert len(table) == 2 and (table["macro_f1"] > 0.7).all()


def test_a_model_with_a_custom_aggregator_opens_only_with_its_factory(corpus, tmp_path):
    model = herogeo.train(corpus, herogeo.recipe(aggregator=TreeLSTM, variant="level", dim=8, epochs=1))
    model.save(tmp_path / "model")
    loaded, texts = herogeo.load(tmp_path / "model", aggregator=TreeLSTM), ["The dam broke, so we left."]
    assert np.array_equal(loaded.embed(texts), model.embed(texts))
    with pytest.raises(InputError, match="TreeLSTM"):
        herogeo.load(tmp_path / "model")


ONE_LSTM = aggr.LSTMAggregation(6, 6)


@pytest.mark.parametrize(
    ("factory", "engine", "message"),
    [
        (ONE_LSTM, "auto", "a function that makes"),
        (lambda dim: ONE_LSTM, "auto", "new weights"),
        (aggr.LSTMAggregation, "auto", "the width alone"),
        (lambda dim: torch.nn.Linear(dim, dim), "auto", "PyG Aggregation; got Linear"),
        (lambda dim: aggr.MultiAggregation(["min", "max"]), "auto", r"as wide as.* 12\)"),
        (TreeLSTM, "fused", "use scatter"),
    ],
)
def test_an_unfit_aggregator_is_refused(factory, engine, message):
    with pytest.raises(InputError, match=message):
        vectors(encoder_with(factory, engine=engine))


def test_an_encoder_starts_only_from_its_own_kind():
    with pytest.raises(InputError, match="same aggregator"):
        encoder_with(TreeLSTM).start_from(encoder_with("bigru"))
