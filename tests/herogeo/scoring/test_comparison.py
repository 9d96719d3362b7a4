import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import FixedThresholdClassifier, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import preprocess
from herogeo.scoring import contenders
from herogeo.scoring.comparison import compare
from herogeo.scoring.kept_runs import method_key
from herogeo.scoring.specifications import parse_method

TFIDF = herogeo.recipe(method="tfidf")


def words(classifier=None):
    return make_pipeline(
        TfidfVectorizer(max_features=30), LogisticRegression() if classifier is None else classifier
    )


class Broken(BaseEstimator):
    def fit(self, texts, labels):
        raise MemoryError("no room")

    def predict(self, texts):
        return []


def with_columns(corpus, **columns):
    documents = read_corpus(corpus)
    return replace(documents, rows=documents.rows.assign(**columns))


@pytest.fixture
def trainings(monkeypatch, tmp_path):
    """The parts of each training of a recipe, which starts with an empty cache."""
    seen, fit = [], contenders.fit
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(
        contenders, "fit", lambda parts, *more, **options: seen.append(parts) or fit(parts, *more, **options)
    )
    return seen


def test_folds_score_each_document_once_by_a_model_that_never_saw_its_publisher(corpus, trainings):
    documents = with_columns(corpus, site=lambda rows: rows["label"] + (rows.index % 7).astype(str))
    (row,) = compare(documents, {"tfidf": TFIDF}, folds=3).records
    seen = [{*parts.train.rows["site"], *parts.validation.rows["site"]} for parts in trainings]
    left_out = [site for sites in seen for site in set(documents.rows["site"]) - sites]
    assert len(left_out) == len(set(left_out)) == 14
    assert (row["n"], row["resampled"]) == (168, "groups") and row["macro_f1"] > 0.7
    assert (
        compare(documents, {}, 3, auto_group=False)
        .folds.groupby(documents.rows["site"])["fold"]
        .nunique()
        .max()
        == 3
    )


@pytest.mark.parametrize(
    "classifier",
    [LogisticRegression(), LinearSVC(), FixedThresholdClassifier(LogisticRegression(), threshold=0.6)],
)
def test_an_estimator_gives_what_cross_val_predict_gives_on_the_exported_folds(corpus, classifier):
    rows, found = read_corpus(corpus).rows, compare(corpus, {"own": words(classifier)}, folds=3)
    expected = cross_val_predict(
        words(classifier), rows["text"], rows["label"], cv=PredefinedSplit(found.folds["fold"])
    )
    assert found.predictions["prediction"].tolist() == expected.tolist()
    assert found.predictions[["id", "fold"]].equals(found.folds)
    assert found.table.loc["own", "macro_f1"] == f1_score(rows["label"], expected, average="macro")
    assert ("p_fake" in found.predictions) == hasattr(classifier, "predict_proba")


def test_finished_predictions_are_matched_by_id(corpus, tmp_path):
    first = compare(corpus, {"own": words(SGDClassifier("log_loss"))}, seeds=2)
    both = first.predictions.sample(frac=1, random_state=0)
    one = both.query("seed == 0")
    one[["id", "prediction"]].rename(columns={"prediction": "label"}).to_csv(tmp_path / "a.csv", index=False)
    methods = {
        "frame": both,
        "probabilities": one[["id", "label", "p_fake", "p_real"]],
        "mapping": dict(zip(one["id"], one["prediction"].str.upper(), strict=True)),
        "file": tmp_path / "a.csv",
    }
    table, each_seed = compare(corpus, methods).table, first.records[0]["each_seed"]
    assert table["each_seed"].tolist() == [each_seed, *[each_seed[:1]] * 3] and len(set(each_seed)) == 2
    assert table["auc"].isna().tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: frame[1:], "no prediction for the ids"),
        (lambda frame: pd.concat([frame, frame[:1]]), "more than one prediction"),
        (lambda frame: frame.assign(prediction="satire"), "has the class satire"),
        (lambda frame: frame.assign(prediction=None), "is empty"),
        (lambda frame: frame.rename(columns={"prediction": "guess"}), "need the column prediction"),
        (lambda frame: frame["prediction"].tolist(), "it is a list"),
        (lambda frame: frame.assign(fold=frame.index % 2), "made in other folds"),
        (lambda frame: Broken(), "MemoryError: no room"),
    ],
)
def test_a_method_that_fails_names_its_cause_and_spares_the_others(corpus, caplog, spoil, cause):
    frame = read_corpus(corpus).rows.query("split == 'test'")[["id", "label"]]
    frame = frame.assign(prediction=frame["label"])
    table = compare(corpus, {"bad": spoil(frame), "good": frame}).table
    assert cause in table.loc["bad", "error"] and "bad failed" in caplog.text
    assert np.isnan(table.loc["bad", "macro_f1"]) and table.loc["good", "macro_f1"] == 1
    with pytest.raises(InputError, match=f"bad failed: .*{cause}"):
        compare(corpus, {"bad": spoil(frame)})


def test_given_folds_stay_as_given_and_their_leaks_are_counted(corpus):
    rows = read_corpus(corpus).rows[["text", "label"]]
    rows = pd.concat([rows, rows[:4].assign(text="Again: " + rows["text"][:4])], ignore_index=True)
    rows["part"] = [*np.tile(["b", "a"], 84), "a", "b", "a", ""]
    found = compare(rows, {"own": words()}, folds="part")
    assert found.predictions["fold"].tolist() == rows["part"][:-1].tolist()
    assert np.flatnonzero(found.predictions["leaked"]).tolist() == [0, 1, 2, 168, 169, 170]
    clean = found.predictions.query("not leaked")
    assert found.records[0]["macro_f1_without_leaks"] == f1_score(
        clean["label"], clean["prediction"], average="macro"
    )
    assert compare(rows, {"own": words()}, folds=3).records[0]["leaked"] == 0


def test_finished_runs_are_kept_until_something_changes(corpus, trainings, tmp_path):
    first = compare(corpus, {"tfidf": TFIDF}, folds=2)
    again = compare(corpus, {"own": words(), "renamed": TFIDF}, folds=2)
    assert len(trainings) == 2 and again.records[1]["auc"] == first.records[0]["auc"]
    for file in (tmp_path / "cache").rglob("*.npz"):
        file.write_bytes(file.read_bytes()[:100])
    compare(corpus, {"tfidf": TFIDF}, folds=2)
    compare(corpus, {"tfidf": TFIDF}, folds=2, fresh=True)
    compare(corpus, {"tfidf": TFIDF}, folds=2, labels="fake=real,real=fake")
    assert len(trainings) == 8


def test_only_what_can_be_vouched_for_has_a_key(tmp_path):
    (vectors := tmp_path / "vectors.txt").write_text("a 1 2\n")
    recipe = herogeo.recipe(vectors=vectors)
    methods = [recipe, replace(recipe, seed=1), words(), words(LogisticRegression(C=2))]
    keys = list(map(method_key, methods))
    assert len(set(keys)) == 4 and None not in keys and method_key(words()) == keys[2]
    vectors.write_text("a 1 2.5\n")
    assert method_key(recipe) != keys[0]
    assert method_key(words(Broken())) is method_key(TfidfVectorizer(tokenizer=lambda text: [text])) is None


def test_a_method_takes_any_setting():
    assert parse_method("level:dim=50:batch-size=4:ngrams=false", epochs=3, dim=8) == herogeo.recipe(
        variant="level", dim=50, batch_size=4, ngrams=False, epochs=3
    )
    assert parse_method("hero:recipe=paper:vectors=C:/v.txt") == herogeo.recipe("paper", vectors="C:/v.txt")
    assert [parse_method(name, leaves="an/encoder").leaves for name in ("frozen", "tfidf")] == [
        "an/encoder",
        "",
    ]
    with pytest.raises(InputError, match=r"'hero:width=3'.*the setting is one of"):
        parse_method("hero:width=3")


def test_several_corpora_give_a_table_of_training_on_one_and_testing_on_another(cli, corpus, trainings):
    documents = read_corpus(corpus)
    opposite = documents.rows["label"].map({"fake": "REAL", "real": "FAKE"})
    preprocess(replace(documents, rows=documents.rows.assign(label=opposite)), "other", workers=1)
    cli(
        "compare", corpus, "other", "--methods", "tfidf", "--out", "table.csv", "--predictions", "all.parquet"
    )
    scores = pd.read_csv("table.csv").set_index(["train", "test"])["micro_f1"]
    assert scores["other", "other"] == pytest.approx(1 - scores[str(corpus), "other"]) and len(scores) == 4
    assert len(trainings) == 2 and len(pd.read_parquet("all.parquet")) == 4 * 34
    assert "Leave out the folds" in cli("compare", corpus, "other", "--folds", 2, status=1).err


def test_outside_code_can_use_the_folds_and_join_the_table(cli, corpus):
    cli("compare", corpus, "--folds", 2, "--export-folds", "folds.csv")
    folds = pd.read_csv("folds.csv")
    folds.assign(prediction="fake").to_csv("theirs.csv", index=False)
    folds[1:].assign(prediction="fake").to_csv("short.csv", index=False)
    command = (
        "compare",
        corpus,
        "--folds",
        2,
        "--methods",
        "tfidf,short.csv,theirs.csv",
        "--out",
        "table.tex",
    )
    printed = cli(*command, "--predictions", "answers.csv", status=1)
    assert "short.csv failed" in printed.err and "168 documents of the classes fake, real" in printed.out
    assert "theirs.csv & 0.333" in Path("table.tex").read_text()
    assert pd.read_csv("answers.csv").query("method == 'tfidf'")["fold"].tolist() == folds["fold"].tolist()
    Path("table.tex").write_text("corrected by hand")
    assert "has been changed" in cli(*command, status=1).err


def test_compare_gives_the_scores_of_train_and_evaluate(cli, corpus):
    table = json.loads(cli("compare", corpus, "--methods", "tfidf,unified", "--epochs", 1, "--json").out)
    cli("train", corpus, "--method", "tfidf")
    cli("train", corpus, "--variant", "unified", "--epochs", 1)
    paired = json.loads(cli("evaluate", "runs/unified", corpus, "--against", "runs/tfidf", "--json").out)
    shared = paired.keys() - {"split", "left_out", "per_class", "confusion"}
    assert {key: table["methods"][1][key] for key in shared} == {key: paired[key] for key in shared}
    assert json.loads(cli("evaluate", "runs/tfidf", corpus, "--folds", 2, "--json").out)["n"] == 168
    assert "the method is one of" in cli("compare", corpus, "--methods", "bert", status=1).err


def test_the_manuals_commands_run(cli, corpus, model_folder):
    documents = with_columns(corpus, publisher=lambda rows: rows.index % 5, fold=lambda rows: rows.index % 2)
    for name in ("corpus", "other"):
        preprocess(documents, name, workers=1)
    shutil.copytree(model_folder, "runs/attribute")
    herogeo.train(corpus, TFIDF).save("runs/tfidf")
    documents.rows[["id"]].assign(prediction="real").to_csv("theirs.csv", index=False)
    page = (Path(__file__).parents[3] / "docs/evaluation.md").read_text("utf-8")
    page = page.replace("--folds 5", "--folds 2").replace("--seeds 3", "--seeds 1")
    commands = [shlex.split(line, comments=True) for line in re.findall("^herogeo (.*)", page, re.MULTILINE)]
    for command in commands:
        assert cli(*command, *(("--epochs", 1) if command[0] == "compare" else ())).out
    assert len(commands) > 6 and "hero:tree=false" in Path("table.tex").read_text()
