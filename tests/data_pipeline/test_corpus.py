import json

import pandas as pd
import pytest
from filelock import FileLock

from data_pipeline import preprocess as preprocessing
from data_pipeline.corpus import MANIFEST, read_corpus, write_corpus
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.parsing import Parsing
from data_pipeline.preprocess import preprocess

ROWS = pd.DataFrame(
    {
        "id": list("abcd"),
        "text": ["  It rained.\r\n", "", "Nobody came, so we left.", "Why?"],
        "label": ["x", "x", "y", ""],
        "year": [1, 2, 3, 4],
    }
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A corpus in several shards."""
    monkeypatch.setattr(preprocessing, "_PART_CHARACTERS", 1)
    preprocess(Documents("rows", ROWS), tmp_path / "corpus", workers=1)
    return tmp_path / "corpus"


def test_rows_and_trees_come_back_as_they_were(folder):
    documents = read_corpus(folder)
    assert documents.rows[ROWS.columns].to_dict("list") == ROWS.to_dict("list")
    assert documents.rows["split"].tolist() == ["train", "unused", "train", "unused"]
    assert documents.trees == Parsing().parse(list(ROWS["text"]))
    assert documents.parser == Parsing().info()


def test_pandas_opens_it(folder):
    table = pd.read_parquet(folder)
    assert [list(words) for words in table["words"]][:2] == [["It", "rained", "."], []]
    assert [list(pair) for pair in table["offsets"][0]] == [[2, 4], [5, 11], [11, 12]]


def test_writing_again_replaces_the_shards_and_nothing_else(folder):
    (folder / "notes.txt").write_text("mine")
    preprocess(Documents("rows", ROWS[:1]), folder)
    assert len(read_corpus(folder)) == len(list(folder.glob("*.parquet"))) == 1
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_run_that_stops_leaves_the_earlier_corpus_whole(folder):
    def parts():
        yield read_corpus(folder).where(ROWS["id"] == "d")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_corpus(parts(), folder)
    assert read_corpus(folder).rows["id"].tolist() == list("abcd")


def test_someone_elses_folder_and_a_busy_one_are_refused(folder):
    with pytest.raises(InputError, match="is not a corpus"):
        preprocess(Documents("rows", ROWS), folder.parent)
    with FileLock(folder / ".herogeo_staging/lock"), pytest.raises(InputError, match="another run"):
        preprocess(Documents("rows", ROWS), folder)


def test_a_damaged_or_newer_corpus_says_so(folder):
    (folder / "part-00001.parquet").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        read_corpus(folder)
    (folder / MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer herogeo"):
        read_corpus(folder)
