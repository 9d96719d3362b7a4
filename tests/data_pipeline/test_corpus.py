import json
import multiprocessing
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline import corpus as storage
from data_pipeline.corpus import MANIFEST, corpus_digest, read_corpus, read_manifest
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs import preprocess as preprocessing
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.parsing import Parsing
from data_pipeline.splits.copies import signatures, signatures_of
from data_pipeline.storage.stored_trees import Shard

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


def test_a_run_that_stops_leaves_the_earlier_corpus_whole(folder, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(preprocessing, "publish", stop)
    with pytest.raises(KeyboardInterrupt):
        preprocess(Documents("rows", ROWS[2:]), folder, workers=1)
    assert read_corpus(folder).rows["id"].tolist() == list("abcd")


@pytest.mark.parametrize("last", ["part-00002.parquet", MANIFEST])
def test_a_stop_while_the_shards_are_moved_is_mended_by_the_next_run(folder, monkeypatch, last):
    before = corpus_digest(folder)

    def move(source, target):
        if target.name == last:
            raise KeyboardInterrupt
        source.replace(target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "move", move)
        preprocess(Documents("rows", ROWS), folder, workers=1)
    assert not storage.is_corpus(folder)
    preprocess(Documents("rows", ROWS), folder, workers=1)
    assert corpus_digest(folder) == before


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


def test_a_flipped_byte_is_noticed(folder):
    trees, shard = read_corpus(folder).trees, folder / "part-00002.parquet"
    content = bytearray(shard.read_bytes())
    content[content.rindex(b"Nobody")] ^= 1
    shard.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        trees[2]


@pytest.mark.parametrize("name", ["../part-00000.parquet", "/part-00000.parquet", "..", 7])
def test_a_manifest_cannot_point_outside_its_folder(folder, name):
    (folder / MANIFEST).write_text(json.dumps(read_manifest(folder) | {"shards": [name]}))
    with pytest.raises(InputError, match="damaged"):
        read_corpus(folder)


def test_a_corpus_that_is_replaced_while_in_use_says_so(folder):
    trees = read_corpus(folder).trees
    preprocess(Documents("rows", ROWS[2:]), folder)
    with pytest.raises(InputError, match="replaced while in use"):
        trees[0]


def test_only_the_trees_that_are_used_are_read(folder, monkeypatch):
    read, names = Shard.read_group, []
    monkeypatch.setattr(
        Shard, "read_group", lambda shard, at: names.append(shard.path.name) or read(shard, at)
    )
    trees = read_corpus(folder).labelled().parsed_trees()[::-1]
    assert len(trees) == 2 and not names
    assert trees[0] == trees[0] and trees[0].words[0] == "Nobody" and names == ["part-00002.parquet"]


@pytest.fixture(scope="module")
def stored(corpus, tmp_path_factory):
    """The sample in shards of several row groups, and its trees as a list."""
    documents, out = read_corpus(corpus), tmp_path_factory.mktemp("groups") / "corpus"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preprocessing, "_PART_CHARACTERS", 1000)
        assert len(preprocess(documents, out)["shards"]) < 65
    return read_corpus(out).trees, list(documents.trees)


@given(st.lists(st.integers(-168, 167), max_size=8), st.slices(8))
def test_stored_trees_behave_as_a_list(stored, places, run):
    trees, listed = stored
    expected = [listed[place] for place in places]
    assert [trees[place] for place in places] == expected
    assert list(pickle.loads(pickle.dumps(trees.take(places)[run]))) == expected[run]
    assert [tree for piece in trees.take(places).pieces() for tree in piece] == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_them_too(stored):
    trees, listed = stored
    context = multiprocessing.get_context("fork")
    assert trees[5] == listed[5]
    child = context.Process(target=lambda: np.testing.assert_(trees == listed))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_without_texts_there_are_signatures(folder):
    rows = read_corpus(folder, texts=False).rows
    assert "text" not in rows and signatures_of(rows) == signatures(ROWS["text"])


def test_a_corpus_without_stored_signatures_gets_them():
    old = Path(__file__).parents[1] / "stored/format-3/corpus"
    assert signatures_of(read_corpus(old, texts=False).rows) == signatures(read_corpus(old).rows["text"])


def test_a_digest_follows_the_content_and_not_the_place(folder, tmp_path):
    documents, same, other = read_corpus(folder), tmp_path / "same", tmp_path / "other"
    preprocess(Documents("rows", ROWS), same, workers=1)
    preprocess(Documents("rows", ROWS.replace("Why?", "How?")), other, workers=1)
    assert corpus_digest(folder) == corpus_digest(same) != corpus_digest(other)
    assert documents.digest() == read_corpus(same, texts=False).digest()
    changed = [
        read_corpus(other),
        documents.labelled(),
        replace(documents, rows=documents.rows.assign(label="z")),
    ]
    assert len({one.digest() for one in (documents, *changed)}) == 4


def test_a_finished_run_leaves_only_the_corpus(folder):
    assert {path.name for path in folder.iterdir()} == {MANIFEST, *read_manifest(folder)["shards"]}
