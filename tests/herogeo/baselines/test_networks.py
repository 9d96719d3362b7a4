"""Each fast layer against its equations, written plainly."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.tree import NodeType, Tree
from herogeo.baselines import recurrent
from herogeo.baselines.convolutional import Filters
from herogeo.baselines.drnn import discourse_dependencies
from herogeo.baselines.recurrent import Recurrent
from herogeo.baselines.text_gcn import word_associations
from herogeo.baselines.transformer import Layer
from herogeo.baselines.vocabulary import Vocabulary
from herogeo.learning.method import Task
from herogeo.model.methods import method_of

LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=7).map(np.array)


def inputs(lengths, dim):
    torch.manual_seed(0)
    return torch.randn(6, dim, requires_grad=True), np.random.default_rng(0).integers(6, size=lengths.sum())


def assert_same_with_gradients(ours, plain, tensors):
    assert_close(ours, plain, atol=2e-5, rtol=1e-4)
    upstream = torch.randn_like(ours)
    found, expected = (torch.autograd.grad(out, tensors, upstream) for out in (ours, plain))
    assert_close(found, expected, atol=1e-4, rtol=1e-3)


def both_ways(layer, sequence):
    onward, back = layer.cells
    return torch.cat([onward(sequence)[0], back(sequence.flip(0))[0].flip(0)], dim=1)


@pytest.fixture(scope="module")
def untrained(corpus):
    documents = read_corpus(corpus).take(np.arange(0, 168, 30))

    def make(method):
        torch.manual_seed(0)
        recipe = herogeo.recipe(method=method, dim=6, learn_words=False)
        network = method_of(recipe).untrained(Task(documents, documents, ["fake", "real"], recipe)).eval()
        return network, network.examples(documents).batch(np.arange(len(documents))), documents.parsed_trees()

    return make


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@settings(max_examples=15)
@given(LENGTHS, st.sampled_from([3, 20, 100]))
def test_the_compiled_sweep_is_pytorchs_cell(kind, lengths, dim):
    table, rows = inputs(lengths, dim)
    layer = Recurrent(kind, dim)
    plain = torch.cat([both_ways(layer, part) for part in table[rows].split(lengths.tolist())])
    assert_same_with_gradients(layer(table, rows, lengths), plain, [table, *layer.parameters()])


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@settings(max_examples=15)
@given(LENGTHS, st.integers(1, 9))
def test_other_devices_get_the_same_within_cudnns_limit(kind, lengths, limit):
    table, rows = inputs(lengths, 4)
    layer = Recurrent(kind, 4)
    compiled = layer(table, rows, lengths)
    steps = []
    for cell in layer.cells:
        cell.register_forward_pre_hook(lambda _, given: steps.append(len(given[0])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        patch.setattr(recurrent, "_MAX_STEPS", limit)
        in_blocks = layer(table, rows, lengths)
    assert max(steps) <= limit and sum(steps) == 2 * lengths.max()
    assert_same_with_gradients(in_blocks, compiled, [table, *layer.parameters()])


@settings(max_examples=15)
@given(LENGTHS)
def test_filters_are_convolutions_and_their_maxima(lengths):
    table, rows = inputs(lengths, 4)
    filters = Filters(4, (1, 3), 5)

    def highest(text, width, bank):
        text = functional.pad(text.T, (0, max(0, width - len(text))))
        return functional.conv1d(text, bank.weight.view(5, width, 4).mT, bank.bias).relu().amax(1)

    plain = [
        torch.cat([highest(text, *bank) for bank in zip((1, 3), filters.banks, strict=True)])
        for text in table[rows].split(lengths.tolist())
    ]
    assert_same_with_gradients(
        filters(table, rows, lengths), torch.stack(plain), [table, *filters.parameters()]
    )


def test_the_transformers_layer_is_pytorchs():
    lengths, layer = np.array([3, 7, 1]), Layer(20).eval()
    plain = nn.TransformerEncoderLayer(20, 10, 80, dropout=0)
    plain.load_state_dict(dict(zip(plain.state_dict(), layer.state_dict().values(), strict=True)))
    vectors = torch.randn(11, 20)
    assert_close(layer(vectors, lengths), torch.cat([plain(part) for part in vectors.split([3, 7, 1])]))


def test_han_follows_its_equations(untrained):
    network, batch, trees = untrained("han")

    def attend(block, sequence):
        states = both_ways(block.reader, sequence)
        return (block.relevance(states).softmax(0) * states).sum(0)

    def embed(tree):
        words = network.words(network.words.lexicon.bags(tree.words))
        sentences = [attend(network.sentence, words[start:end]) for start, end in tree.sentences()]
        return attend(network.document, torch.stack(sentences))

    assert_close(network(batch), network.classifier(torch.stack([embed(tree) for tree in trees])))


def test_the_nucleus_governs():
    kinds = [NodeType.EDU, NodeType.EDU, NodeType.RELATION] * 2 + [NodeType.RELATION]
    labels = np.array(["", "", "SN-cause", "", "", "NN-joint", "NS-elaboration"], object)
    tree = Tree(np.array([2, 2, 6, 5, 5, 6, -1]), np.array(kinds), labels, *[np.zeros(0)] * 6)
    governor, depth, relation = discourse_dependencies(tree)
    assert governor.tolist() == [1, -1, 1, 2] and depth.tolist() == [1, 0, 1, 2]
    assert relation == ["cause", "", "elaboration", "joint"]


def test_drnn_follows_its_equations(untrained):
    network, batch, trees = untrained("drnn")
    matrices = nn.init.normal_(network.relations, std=0.5).view(-1, 6, 6)

    def embed(tree):
        words = network.words(network.words.lexicon.bags(tree.words))
        lengths, governor, depth, relation = network.units(tree).T
        states = [both_ways(network.reader, edu) for edu in words.split(lengths.tolist())]
        own = [torch.cat([edu[-1, :3], edu[0, 3:]]) for edu in states]
        vectors = list(own)
        for i in np.argsort(-depth):
            if len(dependents := np.flatnonzero(governor == i)):
                query = network.attention(own[i])
                terms = [
                    (query @ vectors[j]).sigmoid() * matrices[relation[j]] @ vectors[j] for j in dependents
                ]
                vectors[i] = (own[i] + sum(terms)).tanh()
        return vectors[depth.argmin()]

    assert_close(network(batch), network.classifier(torch.stack([embed(tree) for tree in trees])))


def test_eanns_features_work_against_the_adversary(untrained):
    network, batch, _ = untrained("eann")
    gold, features = torch.tensor([0, 1] * 3), network.features(batch)
    verdicts = functional.cross_entropy(network.classifier(features), gold, reduction="sum")
    events = functional.cross_entropy(
        network.adversary(features), torch.tensor(network.events), reduction="sum"
    )
    network.loss(batch, gold, torch.ones(6)).backward()
    for weight, aim in ((network.hidden.weight, verdicts - events), (network.adversary[0].weight, events)):
        assert_close(weight.grad, torch.autograd.grad(aim, weight, retain_graph=True)[0])


@given(st.lists(st.lists(st.integers(0, 4), max_size=8), min_size=1, max_size=4))
def test_word_edges_are_the_positive_pmi_of_windows(texts):
    windows = [set(text[start : start + 3]) for text in texts for start in range(max(1, len(text) - 2))]
    expected = np.zeros((5, 5))
    for i, j in combinations(range(5), 2):
        both, first, second = (sum(words <= window for window in windows) for words in ({i, j}, {i}, {j}))
        if both:
            expected[i, j] = expected[j, i] = max(0, np.log(both * len(windows) / (first * second)))
    found = word_associations(Vocabulary("abcde"), [np.array(text, np.int32) for text in texts], window=3)
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-6)


def test_text_gcn_follows_its_equation_inside_the_graph_and_beside_it(untrained):
    network, batch, _ = untrained("text-gcn")
    words, graph = len(network.vocabulary), network.graph.to_dense()
    scale = graph.diagonal().sqrt()
    weights = (graph / scale / scale[:, None]).fill_diagonal_(0)
    assert_close(weights[words:, :words], torch.tensor(batch[1].toarray()).float() * network.idf)
    assert_close(gcn_norm(weights.to_sparse())[0].to_dense(), graph)

    def plain():
        return (graph @ network.second.lin((graph @ network.nodes).relu()))[words:]

    network.train().dropout.eval()
    assert_same_with_gradients(network(batch), plain(), list(network.parameters()))
    # A new document has no vector of its own, and is otherwise treated as one in the graph.
    network.nodes.data[words:] = 0
    network._store_word_logits()
    assert_close(network.eval()(batch), plain())
