import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from data_pipeline.errors import InputError
from data_pipeline.storage.table_files import write_tables
from herogeo.embedding_files import read_embeddings

NEWS = pd.DataFrame(
    {"id": ["007", "NA", "=1+1", 'é,"x'], "text": ["It rained.", "", "Share this NOW!", "Why?"]}
)
SUFFIXES = ["csv", "jsonl", "parquet", "npy", "safetensors"]


@pytest.fixture
def embed(cli, tmp_path, model_folder):
    NEWS.to_csv(tmp_path / "news.csv", index=False)
    return lambda *more, status=0: cli("embed", "news.csv", "--model", model_folder, *more, status=status)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_reads_back_and_replaces_its_own(embed, model, suffix):
    Path(out := f"v.{suffix}").touch()
    for _ in range(2):
        embed("--out", out)
        ids, vectors = read_embeddings(out)
        assert ids == NEWS["id"].tolist() and vectors.dtype == np.float32
        assert np.array_equal(vectors, model.embed(NEWS["text"]), equal_nan=True)


def test_numpy_and_safetensors_open_them_as_documented(embed, model):
    embed("--out", "v.npy")
    embed("--out", "v.safetensors")
    tensors = load_file("v.safetensors")
    assert np.array_equal(np.load("v.npy", mmap_mode="r"), tensors["embeddings"], equal_nan=True)
    assert (
        json.loads(Path("v.ids.json").read_text())["ids"]
        == json.loads(bytes(tensors["ids"]))
        == [*NEWS["id"]]
    )


@pytest.mark.parametrize("suffix", [*SUFFIXES, "ids.json"])
def test_someone_elses_file_is_kept(embed, suffix):
    path, mine = Path(f"v.{suffix}"), NEWS.assign(status="ok")
    if suffix == "npy":  # saved over ours, and so beside our ids
        embed("--out", path)
        np.save(path, np.ones(3))
        with pytest.raises(InputError, match="is not that of"):
            read_embeddings(path)
    elif suffix == "safetensors":
        save_file({"embeddings": np.ones(3)}, path)
    else:
        {"csv": mine.to_csv, "parquet": mine.to_parquet}.get(suffix, mine.to_json)(path)
    before = path.read_bytes()
    assert f"{path} exists" in embed("--out", "v.npy" if suffix == "ids.json" else path, status=1).err
    assert path.read_bytes() == before


@pytest.mark.parametrize("command", ["predict", "embed", "parse"])
def test_a_corrected_file_is_replaced_only_by_force(cli, embed, model_folder, command):
    arguments = [command, "news.csv", *["--model", model_folder] * (command != "parse"), "--out"]
    cli(*arguments, out := Path("out.jsonl"))
    written = out.read_text()
    out.write_text(corrected := written.replace('"ok"', '"OK"'))
    assert "has been changed" in cli(*arguments, out, status=1).err and out.read_text() == corrected
    cli(*arguments, out, "--force")
    assert out.read_text() == written
    assert "would overwrite the input" in cli(*arguments, "news.csv", "--force", status=1).err


def test_a_matrix_is_for_documents_only(embed):
    assert "must end in .csv, .jsonl or .parquet" in embed("--level", "edu", "--out", "v.npy", status=1).err
    embed("--level", "edu", "--out", "v.parquet")
    with pytest.raises(InputError, match="--level document"):
        read_embeddings("v.parquet")


def test_predict_says_once_what_it_judges_and_can_be_typed_twice(cli, embed, model_folder):
    for _ in range(2):
        result = cli("predict", "news.csv", "--model", model_folder, "--out", "scores.csv")
        assert result.err.count("checks no facts") == 1 and result.out == ""


@pytest.mark.parametrize("suffix", ["brackets", "jsonl", "conllu", "rs3", "dis"])
def test_parse_replaces_only_its_own_file(cli, suffix):
    Path("a.txt").write_text("The dam broke because it rained.")
    for _ in range(2):
        cli("parse", "a.txt", "--out", f"t.{suffix}")
    Path(f"t.{suffix}").write_text("(S (NP (NN gold)))\n")
    assert "exists" in cli("parse", "a.txt", "--out", f"t.{suffix}", status=1).err
    assert "gold" in Path(f"t.{suffix}").read_text()


@given(
    st.lists(st.text("'=-+@ \t\n\",1a.é", min_size=1), min_size=1),
    st.floats(width=32, allow_nan=False, allow_infinity=False),
)
def test_any_id_and_number_come_back_from_text_formats(tmp_path_factory, ids, number):
    vectors = pa.array([[number]] * len(ids), pa.list_(pa.float32()))
    for suffix in ("csv", "jsonl"):
        path = tmp_path_factory.getbasetemp() / f"ids.{suffix}"
        write_tables([pa.table({"id": ids, "embedding": vectors})], path, "")
        found, matrix = read_embeddings(path)
        assert found == ids and matrix.tolist() == [[number]] * len(ids)
