import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Batch, InMemoryDataset
from torch_geometric.loader import DataLoader

from data_pipeline.corpus import read_corpus
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from herogeo import InputError, TreeDataset, to_graphs

TABLE = "id,body,label\na,The dam broke.,real\nb,,real\nc,Cats rule us all.,fake\nd,Rain fell.,\n"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "news.csv").write_text(TABLE.replace("body", "text"))
    return tmp_path / "news.csv"


def plain(graph):
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in graph}


def written(data):
    return {file: file.stat().st_mtime_ns for file in Path(data.processed_dir).rglob("*.*")}


def test_graphs_are_the_corpus_trees(corpus):
    data, documents = TreeDataset(corpus), read_corpus(corpus)
    for graph, expected, name in zip(data, to_graphs(documents.trees), documents.rows["id"], strict=True):
        assert plain(graph) == plain(expected) | {"id": name, "y": graph.y.tolist()}
    assert [data.classes[y] for y in data.y] == documents.rows["label"].tolist()


def test_slices_and_splits(corpus):
    data = TreeDataset(corpus, "test")
    ids, mask = data.rows["id"].tolist(), data.y == 1
    assert set(data.rows["split"]) == {"test"} and data[-1].id == ids[-1] and data.num_classes == 2
    assert [graph.id for graph in data[1:7][::2]] == ids[1:7:2] == data[[1, 3, 5]].rows["id"].tolist()
    assert [int(graph.y) for graph in data[mask]] == [1] * mask.sum() and len(data[:0].rows) == 0
    shuffled, order = data.shuffle(return_perm=True)
    assert torch.equal(shuffled.y, data.y[order])
    with pytest.raises(IndexError):
        data[len(data)]
    with pytest.raises(InputError, match="no dev part; it has test, train, validation"):
        TreeDataset(corpus, "dev")


def test_workers_unbatching_and_devices(corpus):
    data = TreeDataset(corpus, "validation")
    batches = DataLoader(data, batch_size=5, num_workers=1)
    assert [plain(graph) for batch in batches for graph in batch.to_data_list()] == list(map(plain, data))
    # As a worker that is spawned gets it.
    assert plain(pickle.loads(pickle.dumps(data[3:]))[0]) == plain(data[3])
    assert Batch.from_data_list(data[:2]).to("meta").word_id.is_meta and data.to("meta")[0].level.is_meta


def test_a_transform_cannot_change_the_stored_graph(table):
    def in_place(graph):
        graph.label_id += 1
        return graph

    data = TreeDataset(table, transform=in_place)
    assert data[0].label_id.min() == data[0].label_id.min() == 0


def test_pygs_transforms_leave_the_names_alone():
    (graph,) = to_graphs([["S", "a", "b"]])  # as many words as edges
    assert list(T.ToUndirected()(graph).words) == ["a", "b"]


def test_pre_transform_and_pre_filter_run_once_for_each_opening(table):
    calls = []

    def marked(graph):
        calls.append(graph.id)
        graph.x = graph.level[:, None].half().expand(-1, 2)
        return graph

    data = TreeDataset(table, pre_transform=marked, pre_filter=lambda graph: graph.id != "c")
    data[1].level.zero_()
    assert data.num_node_features == 2 and calls == ["a", "d"] == data.rows["id"].tolist()
    assert plain(data[1]) == plain(marked(TreeDataset(table)[2])) == plain(data[1:][0])
    with pytest.raises(InputError, match="as `transform`"):
        TreeDataset(table, pre_transform=lambda graph: graph.level)


@pytest.mark.parametrize("kind", [list, set, np.array, pd.Index, dict.fromkeys])
def test_a_filter_or_transform_never_gets_the_results_of_another(table, kind):
    held = SimpleNamespace()

    def keep(graph):
        return graph.id in held.ids

    def mark(graph):
        return graph.update({"y": int(keep(graph))})

    for ids in (["a"], ["c", "d"], ["none"]):
        held.ids = kind(ids)
        expected = [name for name in "acd" if name in ids]
        kept = TreeDataset(table, pre_filter=keep)
        assert [graph.id for graph in kept] == kept.rows["id"].tolist() == expected
        assert [graph.id for graph in TreeDataset(table, pre_transform=mark) if graph.y] == expected


def test_graphs_are_loaded_with_weights_only(table, tmp_path):
    def reloaded(value):
        torch.save(value, tmp_path / "graphs.pt")
        return torch.load(tmp_path / "graphs.pt", weights_only=True)

    own = to_graphs([["S", "a", ["N", "b"]], nx.DiGraph([("root", 1)])])
    assert reloaded(own).labels == own.labels and list(map(plain, reloaded(own))) == list(map(plain, own))
    graphs = list(TreeDataset(table))
    assert list(map(plain, reloaded(graphs))) == list(map(plain, graphs))
    # So they also load in a process that has not imported our classes.
    assert b"herogeo" not in pickle.dumps(graphs)
    InMemoryDataset.save(graphs, str(tmp_path / "data.pt"))
    stored = InMemoryDataset()
    with warnings.catch_warnings(action="error"):  # PyG warns when it falls back on an unsafe load
        stored.load(str(tmp_path / "data.pt"))
    assert list(map(plain, stored)) == list(map(plain, graphs))


def test_a_loaded_graph_keeps_its_label_names_through_pygs_transforms():
    graphs = to_graphs([["A", ["B", "x"]], ["C", "x"]])  # the first has as many nodes as there are labels
    graph = pickle.loads(pickle.dumps(graphs[0])).subgraph(torch.tensor([2, 1]))
    assert [sorted(graph.label_names)[label] for label in graph.label_id] == ["A", "B"]


def test_a_table_is_parsed_once_and_again_when_it_changes(table, monkeypatch):
    table.write_text(TABLE)
    parsed, parse = [], Parsing.parse
    monkeypatch.setattr(Parsing, "parse", lambda self, texts: parsed.append(texts) or parse(self, texts))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: TreeDataset(table, columns={"text": "body"}), range(2))
    assert len(parsed) == 1 and first.y.tolist() == second.y.tolist() == [1, 0, -1]
    table.write_text(TABLE.replace("dam", "dyke"))
    assert list(TreeDataset(table, columns={"text": "body"})[0].words) == ["The", "dyke", "broke", "."]
    assert first[0].words[1] == "dam"
    for stale in (lambda: first.rows, lambda: pickle.loads(pickle.dumps(first))):
        with pytest.raises(InputError, match="has changed"):
            stale()


def test_a_corpus_is_only_read_and_its_change_is_noticed(table, tmp_path):
    preprocess(read_input(table), tmp_path / "corpus")
    files = sorted(tmp_path.glob("corpus/*"))
    before = written(TreeDataset(tmp_path / "corpus"))
    assert written(TreeDataset(str(tmp_path / "corpus"))) == before
    assert sorted(tmp_path.glob("corpus/*")) == files
    table.write_text("text\nSnow fell.\n")
    preprocess(read_input(table), tmp_path / "corpus")
    (graph,) = TreeDataset(tmp_path / "corpus")
    assert list(graph.words) == ["Snow", "fell", "."] and graph.y is None


def test_a_blank_text_keeps_its_place_in_a_list():
    data = TreeDataset(["Snow fell.", " ", None, "Oh."])
    assert [list(graph.words) for graph in data] == [["Snow", "fell", "."], [], [], ["Oh", "."]]
    assert data[1].num_nodes == 0 and data[1].validate() and data.rows["text"][3] == "Oh."
    assert list(map(plain, Batch.from_data_list(list(data)).to_data_list())) == list(map(plain, data))


def test_a_corpus_of_the_first_format():
    old = Path(__file__).parents[2] / "stored/format-1/corpus"
    assert list(TreeDataset(old)[0].words) == list(read_corpus(old).parsed_trees()[0].words)


def test_a_damaged_cache_is_made_anew_or_says_so(table):
    data = TreeDataset(table)
    file, expected = Path(data.processed_dir, "trees.arrow"), plain(data[0])
    content, first = file.read_bytes(), data._store.read(0)[2]
    del data
    file.write_bytes(content[:-50])
    assert plain(TreeDataset(table)[0]) == expected
    file.write_bytes(content.replace(first, b"\x7f" * len(first)))
    with pytest.raises(InputError, match=r"damaged.*force_reload"):
        TreeDataset(table)[0]
    assert plain(TreeDataset(table, force_reload=True)[0]) == expected
    with pytest.raises(InputError, match="cache="):
        TreeDataset(table, cache=table)
