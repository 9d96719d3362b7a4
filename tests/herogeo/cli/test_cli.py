import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import herogeo

CHECKOUT = Path(__file__).parents[3]
NEWS = pd.DataFrame(
    {"id": ["007", "blank", "=1+1"], "text": ["The dam broke because it rained.", "", "Share this NOW!"]}
)


@pytest.fixture
def news(tmp_path):
    NEWS.to_csv(tmp_path / "news.csv", index=False)
    return "news.csv"


def test_the_first_commands_work_as_typed_and_can_be_typed_twice(cli, tmp_path):
    first = subprocess.run(
        [sys.executable, CHECKOUT / "cli.py", "preprocess"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "bundled sample" in first.stderr and first.stdout == cli("preprocess").out
    trained = cli("train", "--variant", "attribute")
    assert "bundled sample" in trained.err and trained.out.startswith("wrote runs/attribute:")
    assert cli("train", "--variant", "attribute", "--epochs", 1, "--dim", 8, "--lr", 0.01).out.startswith(
        "wrote runs/attribute-2:"
    )
    recipe = herogeo.load("runs/attribute-2").network.recipe
    assert (recipe.dim, recipe.lr, recipe.name) == (8, 0.01, "default")
    scores = json.loads(cli("evaluate", "runs/attribute", "corpus", "--json").out)
    assert scores["n"] == 34 and scores["auc"] > 0.8


def test_predict_keeps_every_row_in_order(cli, news, model, model_folder):
    result = cli("predict", news, "--model", model_folder)
    table = pd.read_csv(io.StringIO(result.out), dtype={"id": str})
    assert table.columns.tolist() == ["id", "label", "p_fake", "p_real", "status"]
    assert table["id"].tolist() == ["007", "blank", "'=1+1"]
    assert table["status"].tolist() == ["ok", "blank text", "ok"] and "not parsed: blank" in result.err
    np.testing.assert_allclose(table[["p_fake", "p_real"]], model.predict_proba(NEWS["text"]))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_embed_writes_the_same_numbers_in_each_format(cli, news, model, model_folder, suffix):
    cli("embed", news, "--model", model_folder, "--out", f"out/vectors.{suffix}")
    path = Path(f"out/vectors.{suffix}")
    if suffix == "csv":
        vectors = [
            json.loads(cell or "null") for cell in pd.read_csv(path, keep_default_na=False)["embedding"]
        ]
    elif suffix == "jsonl":
        vectors = [json.loads(line)["embedding"] for line in path.read_text().splitlines()]
    else:
        vectors = list(pd.read_parquet(path)["embedding"])
    assert vectors[1] is None and [child.name for child in Path("out").glob("[!.]*")] == [path.name]
    assert np.array_equal(np.array(vectors[::2], np.float32), model.embed(NEWS["text"][::2]))


def test_embed_below_the_document(cli, news, model_folder):
    edus, nodes = (
        [*map(json.loads, cli("embed", news, "--model", model_folder, "--level", level).out.splitlines())]
        for level in ("edu", "node")
    )
    text = NEWS["text"][0]
    assert [text[row["start"] : row["end"]] for row in edus if row["id"] == "007"] == [
        "The dam broke",
        "because it rained.",
    ]
    assert edus == [row for row in nodes if row["type"] in ("edu", None)]
    assert all(
        text[row["start"] : row["end"]] == row["label"]
        for row in nodes
        if (row["id"], row["type"]) == ("007", "word")
    )
    assert [(row["embedding"], row["status"]) for row in nodes if row["id"] == "blank"] == [
        (None, "blank text")
    ]


@pytest.mark.parametrize("level", ["document", "edu", "node"])
def test_embed_of_nothing_but_a_blank_text(cli, model_folder, level):
    Path("blank.txt").write_text(" ")
    row = json.loads(cli("embed", "blank.txt", "--model", model_folder, "--level", level).out)
    assert (row["id"], row["embedding"]) == ("blank.txt", None)


def test_evaluate_does_not_score_what_the_model_learned_from(cli, model_folder):
    cli("preprocess", "--seed", 7, "--out", "resplit")

    def scored(*arguments):
        return json.loads(cli("evaluate", model_folder, *arguments, "--json").out)

    assert scored("sample")["n"] == 34 and scored("sample", "--split", "all")["n"] == 168
    resplit = scored("resplit")
    assert resplit["n"] < 17 and resplit["n"] + resplit["left_out"] == 34


def test_naming_other_units_parses_a_corpus_anew(cli, corpus):
    assert (
        cli("parse", corpus, "--units", "sentence").out == cli("parse", "sample", "--units", "sentence").out
    )


def test_a_corpus_and_its_text_give_the_same_output(cli, corpus, model_folder):
    for command in (["predict", "--model", model_folder], ["parse", "--format", "json"]):
        assert cli(*command, corpus).out == cli(*command, "sample").out


@pytest.mark.parametrize(
    ("form", "out"),
    [("brackets", "t.brackets"), ("json", "t.jsonl"), ("conllu", "t.conllu"), ("rs3", "t"), ("dis", "t")],
)
def test_parse_reads_back_what_it_writes(cli, news, form, out):
    trees = cli("parse", news).out.splitlines()
    assert trees[1] == "()"
    cli("parse", news, "--out", out, *["--format", form] * ("." not in out))
    assert cli("parse", out).out.splitlines() == (trees if form in ("brackets", "json") else trees[::2])


def test_a_model_takes_only_trees_like_its_own_unless_a_parser_is_named(cli, corpus, news, model_folder):
    cli("parse", corpus, "--format", "json", "--out", "trees.jsonl")
    trees = pd.read_json("trees.jsonl", lines=True).assign(label=pd.read_parquet(corpus)["label"])
    trees.to_json("trees.jsonl", orient="records", lines=True)
    cli("preprocess", "trees.jsonl", "--out", "imported")
    cli("train", "imported", "--epochs", 1, "--dim", 8, "--out", "model")
    assert json.loads(cli("evaluate", "model", "imported", "--json").out)["n"] == 34
    assert "--parser builtin" in cli("predict", news, "--model", "model", status=1).err
    assert "may do worse" in cli("predict", news, "--model", "model", "--parser", "builtin").err
    assert "has trees from imported" in cli("evaluate", model_folder, "imported", status=1).err
    assert (
        cli("evaluate", model_folder, "imported", "--parser", "builtin").out
        == cli("evaluate", model_folder, corpus).out
    )
    cli("preprocess", "--units", "sentence", "--out", "sentences")
    assert "sentence units" in cli("evaluate", model_folder, "sentences", status=1).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("preprocess news.csv --label-column verdict", "no column 'verdict'"),
        ("preprocess absent.csv", "no such file"),
        ("preprocess news.csv --out .", "is not a corpus"),
        ("preprocess news.csv --given words", "--given takes"),
        ("train", "corpus is not a corpus"),
        ("train CORPUS --dim 7", "must be even"),
        ("train CORPUS --epochs 0", "--epochs must be above zero"),
        ("train CORPUS --vectors absent.txt", "no file absent.txt"),
        ("train CORPUS --device abacus", "cannot use the device"),
        ("train CORPUS --out MODEL", "never overwritten"),
        ("train CORPUS --out news.csv/model", "news.csv"),
        ("parse . --out news.csv", "would overwrite the input"),
        ("evaluate . CORPUS", "is not a model"),
        ("evaluate MODEL news.csv", "has no labels"),
        ("evaluate MODEL CORPUS --split holdout", "has no holdout part"),
        ("predict news.csv --model MODEL --out scores.xlsx", "must end in"),
        ("predict news.csv --model MODEL --out news.csv", "would overwrite the input"),
        ("parse news.csv --format rs3", "Name a folder"),
    ],
)
def test_a_mistake_gets_one_message(cli, news, corpus, model_folder, command, message):
    result = cli(
        *({"CORPUS": corpus, "MODEL": model_folder}.get(word, word) for word in command.split()), status=1
    )
    assert result.out == "" and result.err.count("error: ") == 1 and message in result.err.splitlines()[-1]


def test_an_unreadable_file_keeps_its_row(cli):
    Path("news").mkdir()
    Path("news/a.txt").write_text("It rained.")
    Path("news/b.txt").write_bytes(b"It \x81 rained.")
    lines = cli("parse", "news", "--format", "json").out.splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["ok", "unreadable"]


def test_preprocess_names_the_classes_and_says_where_the_split_is_from(cli):
    Path("a.csv").write_text("title,body,label,part\nA,One.,0,train\nB,Two.,1,train\nC,Three.,1,test\n")
    options = ["--text-column", "title,body", "--labels", "0=fake,1=real"]
    assert cli("preprocess", "a.csv", *options, "--split-column", "part").out.splitlines()[1:] == [
        "split (as given): train 2, test 1",
        "classes: real 2, fake 1",
    ]
    assert "split (made from seed 0)" in cli("preprocess", "a.csv", *options).out
