from dataclasses import replace
from xml.etree import ElementTree

import networkx as nx
import nltk
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData

from data_pipeline.arrays import strings
from data_pipeline.drawing import svg
from data_pipeline.parsing import Parsing
from herogeo import InputError, attach_embeddings, from_networkx, to_dgl, to_graphs, to_networkx

EMBEDDINGS = ["7", "b", "007", "blank"], np.array([[1, 2], [3, 4], [5, 6], [np.nan, np.nan]])


@pytest.fixture(scope="module")
def tree():
    return Parsing().parse(["Schools closed because it snowed.\n\nNobody <b>minded</b> & all went home."])[0]


def test_a_tree_comes_back_from_networkx_and_graphml(tree):
    graph = to_networkx(tree)
    assert nx.is_arborescence(graph) and graph.nodes[0]["label"] == "Schools"
    assert (
        from_networkx(graph) == tree == from_networkx(nx.parse_graphml("\n".join(nx.generate_graphml(graph))))
    )
    backwards = nx.DiGraph(list(graph.edges)[::-1])
    backwards.add_nodes_from(graph.nodes(data=True))
    assert from_networkx(backwards) == tree
    without = replace(tree, heads=tree.heads[:0], dependencies=tree.dependencies[:0])
    assert from_networkx(to_networkx(without)) == without


def test_what_is_no_documents_tree_is_refused(tree):
    with pytest.raises(InputError, match="to_graphs"):
        from_networkx(nx.DiGraph([(0, 1)]))
    for graph in (to_networkx(tree).reverse(), nx.path_graph(2), nx.DiGraph([(0, 1), (1, 0)]), nx.DiGraph()):
        with pytest.raises(InputError, match="from parent to child"):
            from_networkx(graph)


@given(st.data())
def test_a_tree_with_a_wrong_parent_is_not_walked(tree, data):
    parent = tree.parent.copy()
    node = data.draw(st.integers(0, len(tree) - 2))
    parent[node] = data.draw(st.integers(-(2**31), node) | st.integers(len(tree), 2**31 - 1))
    for convert in (to_networkx, lambda damaged: to_graphs([damaged])):
        with pytest.raises(InputError, match="expected relations over EDUs"):
            convert(replace(tree, parent=parent))


def test_a_blank_texts_missing_tree_is_refused():
    with pytest.raises(InputError, match="one Tree"):
        to_networkx(None)


def test_every_kind_of_tree_gives_the_same_graph():
    own = nx.DiGraph([("+", 1), ("+", "product"), ("product", "y"), ("product", 2)])
    own.nodes["product"]["label"] = "*"
    graphs = to_graphs([["+", 1, ("*", ["y"], 2)], nltk.Tree.fromstring("(+ 1 (* y 2))"), own])
    assert graphs.labels == ["*", "+"] and graphs.vocabulary == ["1", "2", "y"]
    for graph in graphs:
        assert graph.edge_index.tolist() == [[0, 1, 2, 3], [4, 3, 3, 4]] and graph.validate()
        assert graph.label_id.tolist() == [-1, -1, -1, 0, 1] and graph.position.tolist() == [0, 0, 1, 1, 0]
        assert graph.word_id.tolist() == [0, 2, 1] and list(graph.words) == ["1", "y", "2"]
    assert list(graphs[2].origin) == [1, "y", 2, "product", "+"]


def test_nested_lists_may_be_deep_and_share_parts_but_not_hold_themselves():
    deep = shared = ["N", "x"]
    for _ in range(5000):
        deep = ["S", shared, deep]
    assert to_graphs([deep])[0].level[-1] == 5001
    shared.append(deep)
    for wrong, message in [(deep, "contains itself"), ([["a"], "b"], "start with a label"), ("a", "list of")]:
        with pytest.raises(InputError, match=message):
            to_graphs([wrong])


def test_dgl_passes_messages_up_a_batch(tree, monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    dgl = pytest.importorskip("dgl")
    batch = Batch.from_data_list(to_graphs([tree, tree]))
    graph = to_dgl(batch)
    assert graph.batch_num_nodes().tolist() == [len(tree)] * 2 == [to_dgl(tree).num_nodes()] * 2
    for level, nodes in enumerate(dgl.topological_nodes_generator(graph)):
        assert set(graph.ndata["level"][nodes].tolist()) == {level}
    assert torch.equal(graph.ndata["word_id"][batch.level == 0], batch.word_id)
    assert torch.equal(graph.ndata["label_id"], batch.label_id)


def test_embeddings_are_attached_by_id():
    graph = attach_embeddings(Data(id=["007", "b", "7", "b"]), EMBEDDINGS)
    assert graph.x.tolist() == [[5, 6], [3, 4], [1, 2], [3, 4]] and graph.x.dtype == torch.float32
    mixed = HeteroData(post={"key": torch.tensor([7, 8])}, user={"num_nodes": 3})
    attach_embeddings(mixed, EMBEDDINGS, "key", node_type="post", name="style", missing="zeros")
    assert mixed["post"].style.tolist() == [[1, 2], [0, 0]] and "style" not in mixed["user"]


@pytest.mark.parametrize(
    ("graph", "embeddings", "message"),
    [
        (Data(id=["b", "lost", "blank"]), EMBEDDINGS, "2 of 3 nodes: lost, blank"),
        (Data(id=["b"], num_nodes=2), EMBEDDINGS, "2 nodes, but 1 ids"),
        (Data(num_nodes=2), EMBEDDINGS, "no attribute 'id'"),
        (HeteroData(post={"id": ["b"]}), EMBEDDINGS, "node_type is one of post"),
        (Data(id=["b"]), (["b", "b"], torch.ones(2, 2)), "several embeddings have the id b"),
        (Data(id=["b"]), (["b"], np.ones((2, 2))), "as many vectors"),
    ],
)
def test_a_failed_attachment_names_its_cause(graph, embeddings, message):
    with pytest.raises(InputError, match=message):
        attach_embeddings(graph, embeddings)
    assert all("x" not in store for store in graph.stores)


def test_embeddings_are_attached_from_the_file_that_embed_wrote(cli, model, model_folder, tmp_path):
    (tmp_path / "posts.csv").write_text("id,text\n01,Snow fell.\n1,Cats rule us all.\n")
    cli("embed", "posts.csv", "--model", model_folder, "--out", "posts.parquet")
    graph = attach_embeddings(Data(), "posts.parquet", ["1", "01"])
    np.testing.assert_allclose(graph.x, model.embed(["Cats rule us all.", "Snow fell."]), atol=1e-6)


def drawn(picture):
    return [element.text for element in ElementTree.fromstring(picture) if element.tag.endswith("text")]


def test_a_drawing_shows_every_node_as_text(tree):
    odd = replace(tree, words=strings(['</text><i a="&">', "a\x00\ud800", *tree.words[2:]]))
    words = iter([odd.words[0], r"a\x00\ud800", *tree.words[2:]])
    assert drawn(odd._repr_svg_()) == [label or next(words) for label in tree.node_label]


def test_a_long_drawing_says_what_it_leaves_out(tree):
    names = drawn(svg(tree, 2))
    assert "closed" in names and "because" not in names
    assert names[-2:] == [tree.node_label[-1], f"… and {len(tree.words) - 2} more words"]
