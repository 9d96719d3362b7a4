import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Batch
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


def test_pre_transform_and_pre_filter_run_once(table):
    calls = []

    def marked(graph):
        calls.append(graph.id)
        graph.x, graph.note, graph.array = graph.level[:, None].half().expand(-1, 2), [1, "a"], np.ones(2)
        return graph

    options = {"pre_transform": marked, "pre_filter": lambda graph: graph.id != "c"}
    TreeDataset(table, **options)
    data = TreeDataset(table, **options)
    assert calls == ["a", "d"] == data.rows["id"].tolist() and data.num_node_features == 2
    assert plain(data[1]) == plain(marked(TreeDataset(table)[2])) and data[0].x.dtype == torch.half
    TreeDataset(table, **options, force_reload=True)
    assert calls[3:] == ["a", "d"]


def test_another_filter_or_transform_is_not_mistaken_for_the_stored_one(table):
    def longer_than(words):
        return lambda graph: len(graph.words) > words

    assert [len(TreeDataset(table, pre_filter=longer_than(words))) for words in (3, 4, 5)] == [2, 1, 0]
    for kept in ({"a"}, {"c"}):
        assert {graph.id for graph in TreeDataset(table, pre_filter=lambda graph: graph.id in kept)} == kept  # noqa: B023
    assert [TreeDataset(table, pre_transform=T.Constant(value))[0].x[0] for value in (1, 2)] == [1, 2]


def test_what_cannot_be_stored_is_refused_and_leaves_nothing(table):
    before = written(data := TreeDataset(table))
    with pytest.raises(InputError, match="as `transform`"):
        TreeDataset(table, pre_transform=lambda graph: graph.update({"odd": object()}))
    assert {file for file in written(data) if file.suffix != ".lock"} <= set(before)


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


def test_a_list_of_texts_and_a_corpus_of_the_first_format():
    assert [graph.id for graph in TreeDataset(["Snow fell.", " ", "Oh."])] == ["text 0", "text 2"]
    old = Path(__file__).parents[2] / "stored/format-1/corpus"
    assert list(TreeDataset(old)[0].words) == list(read_corpus(old).parsed_trees()[0].words)


def test_a_damaged_cache_is_made_anew_or_says_so(table):
    data = TreeDataset(table)
    file, expected = Path(data.processed_dir, "trees.arrow"), plain(data[0])
    content, first = file.read_bytes(), data._store[0].content
    del data
    file.write_bytes(content[:-50])
    assert plain(TreeDataset(table)[0]) == expected
    file.write_bytes(content.replace(first, b"\x7f" * len(first)))
    with pytest.raises(InputError, match=r"damaged.*force_reload"):
        TreeDataset(table)[0]
    assert plain(TreeDataset(table, force_reload=True)[0]) == expected
    with pytest.raises(InputError, match="cache="):
        TreeDataset(table, cache=table)
