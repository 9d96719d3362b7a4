import gzip
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from data_pipeline import datasets
from data_pipeline.datasets import read_dataset
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import write_brackets


def test_the_sample_is_marked_and_varied():
    rows = read_dataset("sample").rows
    assert rows["text"].nunique() == len(rows) >= 150
    assert set(rows["origin"]) == {"model-written, model-labelled"}


def test_recovery_has_the_authors_split(real_data):
    rows = read_dataset("recovery").rows
    assert rows["split"].value_counts().to_dict() == {
        "train": 1437,
        "test": 382,
        "validation": 181,
        "unused": 29,
    }
    assert rows["label"].value_counts().to_dict() == {"real": 1364, "fake": 665}
    assert rows["group"].nunique() == 55
    assert all(text.startswith(title) for text, title in zip(rows["text"], rows["title"], strict=True))


def test_the_authors_trees_match_their_articles(real_data):
    documents = read_dataset("recovery-trees")
    assert len(documents) == 2000
    assert len({label for tree in documents.trees for label in tree.check("a tree").node_label} - {""}) == 104
    (tree,) = documents.where(documents.rows["id"] == "1365").trees
    assert write_brackets(tree).startswith(
        "(NS-Elaboration (EDU (S (VB Watch) (: :) (S (NP (NNP California))"
    )


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A folder that stands in for the publisher's site."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(datasets, "_RECOVERY_URL", f"http://127.0.0.1:{server.server_port}/news.csv")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("HEROGEO_DATA", raising=False)
    yield tmp_path
    server.shutdown()
    server.server_close()


def test_a_download_is_read_and_kept(real_data, publisher):
    with (
        gzip.open(real_data / "news/recovery/recovery-news-data.csv.gz") as packed,
        (publisher / "news.csv").open("wb") as plain,
    ):
        shutil.copyfileobj(packed, plain)
    assert len(read_dataset("recovery")) == 2029
    (publisher / "news.csv").unlink()
    assert len(read_dataset("recovery")) == 2029


def test_a_download_that_is_not_the_published_file_is_refused(publisher):
    (publisher / "news.csv").write_text("news_id\n1\n")
    with pytest.raises(InputError, match=r"could not download .*HEROGEO_DATA"):
        read_dataset("recovery")
