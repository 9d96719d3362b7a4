import random
import shutil

import numpy as np
import pytest
import torch

from data_pipeline.parser.layers import CompiledLayers
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.pieces import FILE, SHIPPED
from data_pipeline.parser_training import scores, train_parser, treebanks
from data_pipeline.parser_training.layers import TrainableLayers


def test_compiled_layers_compute_what_was_trained():
    generator = np.random.default_rng(0)
    x, ids = generator.normal(size=(150, 10)).astype(np.float32), generator.integers(9, size=(150, 2))
    lengths, pairs = np.array([1, 120, 4, 25]), generator.integers(150, size=(2, 500))

    def network(net):
        states = net.bilstm(
            "reader", net.linear("in", x, 14, relu=True) + net.embed("ids", ids, 9, 14), lengths, 32
        )
        return net.dots(net.linear("out", net.join([states, net.dropout(states, 0.5)]), 32), states, *pairs)

    torch.manual_seed(0)
    trained = TrainableLayers().eval()
    expected = network(trained).detach().numpy()
    error = network(CompiledLayers(trained.export())) - expected
    assert np.linalg.norm(error) < 0.06 * np.linalg.norm(expected)  # three layers, each rounded to bytes


def test_the_shipped_parser_holds_its_scores_on_dev(real_data):
    found = scores.score_parser(Parser(), real_data / "treebanks", "dev")
    floors = {
        "GUM tags": 97,
        "GUM sentences F1": 92.5,
        "GUM EDUs F1": 91,
        "MASC brackets F1": 87,
        "EWT LAS": 86,
    }
    floors |= {"ReCOVery brackets F1": 88, "RST span": 64, "RST nuclearity": 49, "RST relation": 40}
    assert {name: found[name] for name, floor in floors.items() if found[name] < floor} == {}
    assert found["RST span"] > found["right-branching span"] + 30


def test_training_learns_from_a_few_documents(real_data, tmp_path, monkeypatch):
    folder = real_data / "treebanks"
    few = {
        name: random.Random(0).sample(getattr(treebanks, name)(folder, "dev"), 12)
        for name in ("gum", "ewt", "masc")
    }
    for name, documents in few.items():
        monkeypatch.setattr(treebanks, name, lambda *_, documents=documents: documents)
    monkeypatch.setattr(treebanks, "news", lambda _: [])
    shutil.copy(SHIPPED / FILE, tmp_path)
    train_parser(folder, tmp_path, epochs=3)
    parser = Parser(tmp_path)
    assert scores.syntax_scores(parser, *few.values())["GUM tags"] > 80
    assert scores.discourse_scores(parser, few["gum"], scores.gold_units(parser, few["gum"]))["RST span"] > 40
    assert parser.version != Parser().version


@pytest.mark.parametrize(("name", "sentences", "words"), [("gum", 1575, 28119), ("ewt", 2001, 25147)])
def test_treebanks_have_their_published_sizes(real_data, name, sentences, words):
    found = [
        s for document in getattr(treebanks, name)(real_data / "treebanks", "dev") for s in document.sentences
    ]
    assert (len(found), sum(len(sentence.words) for sentence in found)) == (sentences, words)
