import copy
import logging
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader

from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from data_pipeline.tree import NodeType
from herogeo import InputError, PretrainedEncoder, TreeDataset, load, to_graphs
from herogeo.pretraining.training import pretrain

TEXTS = ["", "The dam broke.", "Oh", " ", "Nobody minded, because it snowed. All went home.", ""]


@pytest.fixture(scope="module")
def texts():
    return TreeDataset(TEXTS)


@pytest.fixture(scope="module", params=["trained", "pretrained"])
def model(request, model_folder, tmp_path_factory):
    """A classifier, and an encoder whose embeddings are wider than its nodes' vectors."""
    if request.param == "trained":
        return load(model_folder)
    folder = tmp_path_factory.mktemp("pretrained")
    preprocess(read_input("sample").take(slice(24)), folder / "corpus", workers=1)
    pretrain(folder / "corpus", folder / "model", dim=16, epochs=1)
    return load(folder / "model")


@pytest.fixture(scope="module")
def hero(model):
    return copy.deepcopy(PretrainedEncoder(model).eval())


@pytest.fixture(scope="module")
def expected(model):
    """Each text's vector, and then the zeros that -1 stands for."""
    return torch.from_numpy(np.nan_to_num(model.embed([*TEXTS, ""])))


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_it_gives_the_models_vectors(model, hero, texts, expected):
    for batch_size in (1, 2, 6):
        assert_close(torch.cat([hero(batch) for batch in DataLoader(texts, batch_size)]), expected[:-1])
    assert_close(hero(texts), expected[:-1])
    assert hero.dim == expected.shape[1]
    edus = np.concatenate(model.embed_edus(Parsing().parse(TEXTS)))
    assert_close(hero.edus(Batch.from_data_list(list(texts))), torch.from_numpy(edus))
    assert hero.edus(texts[0]).shape == (0, hero.dim)
    (nodes,) = model.embed_nodes(Parsing().parse([TEXTS[4]]))
    assert_close(hero.nodes(Batch.from_data_list(texts[3:])), torch.from_numpy(nodes))
    assert torch.equal(hero.encoder(hero.leaves(texts[4]), texts[4]), hero.nodes(texts[4]))


def test_it_reads_a_tree_without_types_as_one_unit(hero):
    bare, typed = to_graphs([["EDU", ["UH", "Oh"]]] * 2)
    typed.node_type = torch.tensor([NodeType.WORD, NodeType.PHRASE, NodeType.EDU])
    assert torch.equal(hero(bare), hero(typed))


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(-1, len(TEXTS) - 1), min_size=1, max_size=4), min_size=1, max_size=3))
def test_each_node_keeps_its_text(hero, texts, expected, threads):
    def attributes(text_id):
        return {"text_id": torch.tensor(text_id), "x": expected[text_id]}

    edge_index = torch.zeros(2, 1, dtype=torch.long)
    (batch,) = DataLoader([Data(edge_index=edge_index, **attributes(ids)) for ids in threads], len(threads))
    (mixed,) = DataLoader([HeteroData(post=attributes(ids)) for ids in threads], len(threads))
    some = torch.arange(batch.num_nodes).flip(0)[::2]
    for nodes in (batch, batch.subgraph(some), mixed["post"], mixed.subgraph({"post": some})["post"]):
        assert_close(hero(texts, nodes.text_id), nodes.x)


def test_many_texts_are_encoded_in_parts(model, texts, expected):
    hero = PretrainedEncoder(model).eval()
    hero.network.pass_size = 10
    assert_close(hero(texts), expected[:-1])


def test_gradients_reach_only_the_words_of_the_texts_that_are_named(model, texts):
    hero = PretrainedEncoder(model).eval()
    by_place = torch.autograd.grad(hero(texts, torch.tensor([1, 0, -1, 1])).sum(), hero.words.weight)
    assert_close(by_place, torch.autograd.grad(2 * hero(texts[1]).sum(), hero.words.weight))


def test_what_it_cannot_read_is_refused(model, hero, texts):
    for arguments, message in [
        ((texts, torch.tensor([6])), "not one of the 6 texts"),
        ((texts, torch.tensor([-2])), "not one of the 6 texts"),
        ((texts, torch.tensor([True])), "tensor of integers"),
        ((texts[1], torch.tensor([0])), "places in a TreeDataset"),
        ((Data(text_id=torch.tensor([0])),), "a text at each node"),
    ]:
        with pytest.raises(InputError, match=message):
            hero(*arguments)
    with pytest.raises(InputError, match="needs texts"):
        PretrainedEncoder(replace(model, recipe=replace(model.recipe, leaves="roberta-base")))


def test_adam_trains_its_words_and_leaves_the_model_alone(model, texts, expected):
    hero = PretrainedEncoder(model).eval()
    words = hero.leaves(texts[1]).detach()
    nodes = hero.encoder(words, texts[1])
    hero(texts[1]).square().sum().backward()
    torch.optim.Adam(hero.parameters(), 0.01).step()
    assert not torch.equal(hero.leaves(texts[1]), words)
    assert not torch.equal(hero.encoder(words, texts[1]), nodes)
    assert_close(torch.from_numpy(model.embed(TEXTS[1:2])), expected[1:2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_fine_tuned_encoder_is_saved_as_a_model_without_verdicts(model, texts, expected, tmp_path, dtype):
    hero = PretrainedEncoder(model).to(dtype)
    hero(texts)[:, 0].sum().backward()
    torch.optim.Adam(hero.parameters(), 0.01).step()
    hero.save(tmp_path / "tuned")
    tuned = load(tmp_path / "tuned")
    found = torch.from_numpy(np.nan_to_num(tuned.embed(TEXTS)))
    assert_close(found.to(dtype), hero.eval()(texts))
    assert_close(found, PretrainedEncoder(tmp_path / "tuned").eval()(texts))
    assert not torch.allclose(found, expected[:-1], atol=1e-2)
    assert (tuned.classes, tuned.seen, tuned.parser) == ([], model.seen, model.parser)
    with pytest.raises(InputError, match="only embeds"):
        tuned.predict(TEXTS[1:2])


def test_it_runs_under_autocast(hero, texts, expected):
    for with_gradients in (True, False):
        with torch.autocast("cpu"), torch.set_grad_enabled(with_gradients):
            found = hero(texts).float()
        assert (found - expected[:-1]).norm() < 0.05 * expected.norm()


def test_it_runs_in_float64_and_refuses_half_precision(model, texts, expected):
    hero = PretrainedEncoder(model).double().eval()
    vectors = hero(texts)
    assert_close(vectors, expected[:-1].double())
    vectors[:, 0].sum().backward()
    assert hero.words.weight.grad.any()
    with pytest.raises(InputError, match=r"float32 or float64.*autocast"):
        hero.bfloat16()(texts)


def test_it_trains_under_torch_compile(model, texts, caplog, monkeypatch):
    hero = PretrainedEncoder(model).eval()
    network = torch.nn.Sequential(hero, torch.nn.Linear(hero.dim, 1))
    batch = Batch.from_data_list(list(texts))
    expected = torch.autograd.grad(network(batch).sum(), hero.words.weight)
    monkeypatch.setattr(logging.getLogger("torch._dynamo"), "handlers", [caplog.handler])
    # This backend traces as the default one does, and needs no C++ compiler.
    compiled = torch.compile(network, backend="aot_eager")
    with warnings.catch_warnings(record=True) as shown:
        found = torch.autograd.grad(compiled(batch).sum(), hero.words.weight)
    assert_close(found, expected)
    assert not shown and not [record for record in caplog.records if record.levelno >= logging.WARNING]
