import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

import herogeo
from data_pipeline.errors import InputError
from data_pipeline.preprocess import preprocess
from data_pipeline.readers import read_input
from data_pipeline.tree import NodeType
from herogeo.engines.reference import aggregate

TREES = "(NS-cause (EDU (NP (DT The) (NN dam)) (VBD broke)) (EDU (NN rain)))\n()\n(EDU (UH Oh))\n"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a.brackets").write_text(TREES)
    preprocess(read_input(tmp_path / "a.brackets"), tmp_path / "corpus")
    return herogeo.TreeDataset(tmp_path / "corpus")


def distinct_encoder(variant, labels, **options):
    torch.manual_seed(0)
    encoder = herogeo.HeroEncoder(8, variant, labels, **options)
    for gru in encoder.grus.values():
        torch.nn.init.normal_(gru, std=0.5)
    return encoder


def test_a_tree_as_a_graph(data):
    graph = data[0]
    assert graph.validate() and [g.id for g in data] == ["a.brackets:1", "a.brackets:3"]
    assert graph.edge_index.tolist() == [list(range(11)), [1, 4, 3, 4, 7, 6, 7, 11, 9, 10, 11]]
    assert graph.node_type.tolist() == [0, 1, 0, 1, 2, 0, 1, 3, 0, 1, 3, 4]
    assert graph.level.tolist() == [0, 1, 0, 1, 2, 0, 1, 3, 0, 1, 2, 4]
    assert graph.position.tolist() == [0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1, 0]
    assert " ".join(data.labels[i] for i in graph.label_id if i >= 0) == "DT NN NP VBD EDU NN EDU NS-cause"
    assert [data.vocabulary[i] for i in graph.word_id] == ["The", "dam", "broke", "rain"]


@pytest.mark.parametrize("engine", ["reference", "scatter", "fused"])
@pytest.mark.parametrize("variant", ["unified", "level", "attribute"])
def test_each_variant_picks_the_bi_gru_that_the_paper_names(data, variant, engine):
    encoder, words = distinct_encoder(variant, data.labels, engine=engine), torch.randn(4, 8)

    def node(label, *children):
        level = "discourse" if label == "NS-cause" else "syntax"
        name = {"unified": "all", "level": level, "attribute": label}[variant]
        return aggregate(list(children), encoder.grus[f"[{name}]"])

    first = node("EDU", node("NP", node("DT", words[0]), node("NN", words[1])), node("VBD", words[2]))
    nodes = encoder(words, data[0])
    torch.testing.assert_close(nodes[-1], node("NS-cause", first, node("EDU", node("NN", words[3]))))
    assert torch.equal(nodes[data[0].node_type == NodeType.WORD], words)


def test_one_bi_gru_has_the_papers_45000_weights():
    assert sum(weight.numel() for weight in herogeo.HeroEncoder(100, "unified").parameters()) == 45_000


@pytest.mark.parametrize("share_weights", [False, True])
def test_an_unseen_label_gets_the_mean_of_the_known_bi_grus(data, share_weights):
    encoder, word = (
        distinct_encoder("attribute", ["NN", "EDU", "NP"], share_weights=share_weights),
        torch.randn(1, 8),
    )
    shared = encoder.shared if share_weights else 0
    tag = aggregate([word[0]], shared + sum(encoder.grus.values()) / 3)
    torch.testing.assert_close(
        encoder(word, data[1])[1:], torch.stack([tag, aggregate([tag], shared + encoder.grus["[EDU]"])])
    )


def test_a_state_dict_loads_only_under_its_own_labels():
    saved, reordered = distinct_encoder("attribute", [".", "NP"]), herogeo.HeroEncoder(8, labels=["NP", "."])
    reordered.load_state_dict(saved.state_dict())
    assert torch.equal(reordered.grus["[NP]"], saved.grus["[NP]"])
    with pytest.raises(RuntimeError, match="VP"):
        herogeo.HeroEncoder(8, labels=[".", "VP"]).load_state_dict(saved.state_dict())


def test_adam_does_not_move_a_label_that_a_step_lacks(data):
    encoder = distinct_encoder("attribute", data.labels)
    optimizer = torch.optim.Adam(encoder.parameters())
    for graph in data:
        before = [gru.detach().clone() for gru in encoder.grus.values()]
        optimizer.zero_grad()
        encoder(torch.randn(len(graph.word_id), 8), graph)[-1].sum().backward()
        optimizer.step()
    moved = [
        label
        for label, old, new in zip(data.labels, before, encoder.grus.values(), strict=True)
        if not torch.equal(old, new)
    ]
    assert moved == ["EDU", "UH"]


def test_pygs_loader_batches_graphs_without_changing_a_vector(corpus):
    data = herogeo.TreeDataset(corpus, split="test").shuffle()
    encoder, table = distinct_encoder("attribute", data.labels), torch.nn.Embedding(len(data.vocabulary), 8)
    batch = next(iter(DataLoader(data, batch_size=5)))
    together = encoder(table(batch.word_id), batch)
    assert torch.equal(
        together, torch.cat([encoder(table(graph.word_id), graph) for graph in batch.to_data_list()])
    )
    assert [data.classes[y] for y in batch.y] == data.rows["label"][:5].tolist()
    together[batch.ptr[1:] - 1].sum().backward()
    assert table.weight.grad[batch.word_id].any(dim=1).all()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("edge_index", lambda edges: edges.flip(0), "parent must come after"),
        ("edge_index", lambda edges: edges + 5, "parent must come after"),
        ("position", lambda position: 1 - position, "order of their `position`"),
        ("node_type", lambda kinds: kinds.roll(1), "nodes without children"),
        ("label_id", lambda labels: labels + 50, "label_id"),
    ],
)
def test_a_malformed_graph_is_refused(data, name, damage, message):
    batch = Batch.from_data_list(list(data))
    batch[name] = damage(batch[name])
    with pytest.raises(InputError, match=message):
        herogeo.HeroEncoder(8, "attribute", data.labels)(torch.zeros(5, 8), batch)


def test_the_aggregation_reads_each_group_at_its_true_length():
    aggregation, x, index = herogeo.BiGRUAggregation(6), torch.randn(6, 6), torch.tensor([0, 2, 2, 2, 3, 3])
    expected = [
        aggregate(list(x[index == group]), aggregation.weight) if group != 1 else torch.zeros(6)
        for group in range(4)
    ]
    np.testing.assert_allclose(aggregation(x, index).detach(), torch.stack(expected).detach(), atol=1e-6)
