import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader

import herogeo
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.readers import read_input
from data_pipeline.tree import NodeType
from herogeo.engines.reference import aggregate
from herogeo.nn.leaves import leaf_rows
from tests.herogeo.forests import NESTED

TREES = "(NS-cause (EDU (NP (DT The) (NN dam)) (VBD broke)) (EDU (NN rain)))\n()\n(EDU (UH Oh))\n"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a.brackets").write_text(TREES)
    preprocess(read_input(tmp_path / "a.brackets"), tmp_path / "corpus")
    return herogeo.TreeDataset(tmp_path / "corpus", cache=tmp_path)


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


def test_pygs_loader_batches_graphs_without_changing_a_vector(corpus, tmp_path):
    data = herogeo.TreeDataset(corpus, split="test", cache=tmp_path).shuffle()
    encoder, table = distinct_encoder("attribute", data.labels), torch.nn.Embedding(len(data.vocabulary), 8)
    batch = next(iter(DataLoader(data, batch_size=5)))
    together = encoder(table(batch.word_id), batch)
    assert torch.equal(
        together, torch.cat([encoder(table(graph.word_id), graph) for graph in batch.to_data_list()])
    )
    assert [data.classes[y] for y in batch.y] == data.rows["label"][:5].tolist()
    together[batch.ptr[1:] - 1].sum().backward()
    assert table.weight.grad[batch.word_id].any(dim=1).all()


def changed(tensor, place, value):
    tensor = tensor.clone()
    tensor[place] = value
    return tensor


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("edge_index", lambda edges: edges.flip(0), "node 4 has more than one parent.*flip"),
        ("edge_index", lambda edges: torch.cat([edges, edges[:, :1]], 1), "node 0 has more than one"),
        ("edge_index", lambda edges: torch.cat([edges, torch.tensor([[11], [7]])], 1), "cycle"),
        ("edge_index", lambda edges: changed(edges, (1, 4), 4), "cycle"),
        ("edge_index", lambda edges: edges + 5, "holds 15, which is not one of the 15 nodes"),
        ("edge_index", lambda edges: edges - 1, "holds -1"),
        ("edge_index", lambda edges: edges.float(), "integers; got torch.float32"),
        ("edge_index", lambda edges: edges.T, r"shape \(2, n\)"),
        ("edge_index", lambda edges: None, "integers; got NoneType"),
        ("num_nodes", lambda count: 10**12, "at least 999999999987 leaves"),
        ("num_nodes", lambda count: 0, "at least one node"),
        ("position", lambda position: position * 0, "siblings 1 and 3 have the same"),
        ("position", lambda position: position - 1, "negative"),
        ("position", lambda position: position[1:], "`position` must have the shape"),
        ("node_type", lambda kinds: kinds.roll(1), "nodes without children"),
        ("label_id", lambda labels: labels + 50, "label_id"),
        ("label_id", lambda labels: labels > 0, "integers; got torch.bool"),
        ("label_id", lambda labels: None, "use `unified`"),
    ],
)
def test_a_malformed_graph_is_refused(data, name, damage, message):
    batch = Batch.from_data_list(list(data))
    batch[name] = damage(batch[name])
    with pytest.raises(InputError, match=message):
        herogeo.HeroEncoder(8, "attribute", data.labels)(torch.zeros(5, 8), batch)


@pytest.mark.parametrize(
    ("vectors", "ids", "message"),
    [
        (torch.zeros(5, 8), None, "4 leaves, but 5"),
        (torch.zeros(4, 6), None, r"\(n, 8\)"),
        (torch.zeros(4, 8, dtype=torch.long), None, "floats"),
        (np.zeros((4, 8)), None, "ndarray"),
        (torch.zeros(4, 8).double(), None, "float64 on cpu, but the encoder"),
        (torch.zeros(2, 8), torch.tensor([0, 1, 2, 0]), "holds 2, which is not one of the 2 rows"),
        (torch.zeros(2, 8), torch.zeros(4), "`ids` must be"),
    ],
)
def test_unfit_leaf_vectors_are_refused(data, vectors, ids, message):
    with pytest.raises(InputError, match=message):
        herogeo.HeroEncoder(8, "unified")(vectors, data[0], ids)


@given(st.lists(NESTED, min_size=1, max_size=3), st.randoms(), st.sampled_from(["fused", "scatter"]))
def test_any_tree_in_any_numbering_gets_the_vectors_of_the_equations(trees, random, engine):
    graphs = herogeo.to_graphs(trees)
    encoder, batch = distinct_encoder("attribute", graphs.labels, engine=engine), Batch.from_data_list(graphs)
    table, expected = torch.randn(3, 8), []

    def visit(tree):
        if isinstance(tree, str):
            expected.append(table[graphs.vocabulary.index(tree)])
        else:
            expected.append(aggregate([visit(child) for child in tree[1:]], encoder.grus[f"[{tree[0]}]"]))
        return expected[-1]

    for tree in trees:
        visit(tree)
    expected = torch.stack(expected).detach()
    old = torch.tensor(random.sample(range(batch.num_nodes), batch.num_nodes))
    edges = old.argsort()[batch.edge_index][:, torch.randperm(batch.num_edges)]
    # Positions need only rise, and a graph need not say how many nodes it has.
    graph = Data(edge_index=edges.int(), position=batch.position[old] * 40_000, label_id=batch.label_id[old])
    torch.testing.assert_close(encoder(expected[old][batch.level[old] == 0], graph), expected[old])


@given(
    st.lists(st.tuples(st.integers(-1, 5), st.integers(-1, 5)), max_size=5, unique_by=lambda edge: edge[0])
)
def test_exactly_the_forests_are_accepted(edges):
    own = nx.DiGraph([edge[::-1] for edge in edges])
    own.add_nodes_from(range(5))
    leaves = torch.randn(sum(not degree for _, degree in own.out_degree), 8)
    graph = Data(edge_index=torch.tensor(edges, dtype=torch.long).view(-1, 2).T, num_nodes=5)
    encoder = herogeo.HeroEncoder(8, "level")
    if len(own) == 5 and nx.is_branching(own):
        assert torch.equal(encoder(leaves, graph)[[not own[node] for node in range(5)]], leaves)
    else:
        with pytest.raises(InputError):
            encoder(leaves, graph)


def test_edges_alone_will_do_and_a_tree_may_be_very_deep():
    encoder, word, below = distinct_encoder("unified", []), torch.randn(1, 8), torch.arange(1, 50_000)
    downwards = encoder(word, Data(edge_index=torch.stack([below, below - 1])))
    assert torch.equal(downwards.flip(0), encoder(word, Data(edge_index=torch.stack([below - 1, below]))))
    torch.testing.assert_close(downwards[-2], aggregate([word[0]], encoder.grus["[all]"]))


@pytest.mark.parametrize("engine", ["scatter", "fused"])
def test_a_table_and_ids_give_what_the_rows_give(engine):
    graphs = herogeo.to_graphs([["S", ["N", "a"], ["N", "a"], ["N", "b"]], ["S", ["N", "b"], "a"]])
    encoder, batch = distinct_encoder("attribute", graphs.labels, engine=engine), Batch.from_data_list(graphs)
    table = torch.randn(9, 8, requires_grad=True)
    rows = table[batch.word_id]
    results = [encoder(rows, batch), encoder(table, batch, batch.word_id), encoder(rows.detach(), batch)]
    torch.testing.assert_close(results[1:], results[:1] * 2)
    (own, *_) = torch.autograd.grad(results[0][6].sum(), rows, retain_graph=True)
    assert not torch.equal(own[0], own[1]), "equal rows that need gradients each get their own"
    apart, shared = (torch.autograd.grad(nodes.sum(), [table, encoder.grus["[N]"]]) for nodes in results[:2])
    torch.testing.assert_close(apart, shared)


def test_only_rows_with_the_same_bits_count_as_one():
    table = torch.randn(300, 8)[torch.randint(300, [3000])]
    table[::7, -1] = table[::7, -1].nextafter(torch.tensor(9.0))
    rows = leaf_rows(table, None, table, 8)
    assert torch.equal(table[rows], table) and len(set(rows)) < 1.2 * len(table.unique(dim=0))


def test_graphs_of_two_sources_in_one_batch_keep_their_labels():
    graphs = [herogeo.to_graphs([tree])[0] for tree in (["B", "x"], ["B", ["A", "x"]])]
    encoder, words = distinct_encoder("attribute", ["B", "A"]), torch.randn(2, 8)
    apart = torch.cat([encoder(word[None], graph) for word, graph in zip(words, graphs, strict=True)])
    assert torch.equal(encoder(words, Batch.from_data_list(graphs)), apart)
    torch.testing.assert_close(apart[1], aggregate([words[0]], encoder.grus["[B]"]))


@pytest.mark.parametrize("engine", ["scatter", "fused"])
def test_the_encoder_trains_under_autocast(data, engine):
    encoder, below = distinct_encoder("level", [], engine=engine), torch.nn.Linear(3, 8)
    with torch.autocast("cpu"):
        leaves = below(torch.randn(4, 3))
        nodes = encoder(leaves, data[0])
    torch.testing.assert_close(nodes.float(), encoder(leaves.float(), data[0]), atol=0.05, rtol=0)
    nodes[-1].sum().backward()
    assert leaves.dtype == torch.bfloat16 and below.weight.grad.all()


def test_the_aggregation_reads_each_group_at_its_true_length():
    aggregation, x, index = herogeo.BiGRUAggregation(6), torch.randn(6, 6), torch.tensor([0, 2, 2, 2, 3, 3])
    expected = [
        aggregate(list(x[index == group]), aggregation.weight) if group != 1 else torch.zeros(6)
        for group in range(4)
    ]
    np.testing.assert_allclose(aggregation(x, index).detach(), torch.stack(expected).detach(), atol=1e-6)
