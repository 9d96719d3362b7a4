import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import herogeo
from data_pipeline.corpus import read_corpus
from herogeo.learning.metrics import score, softmax, temperature
from herogeo.model.giveaways import report_giveaways
from herogeo.scoring import comparison
from herogeo.scoring.intervals import Bootstrap


def test_the_temperature_undoes_overconfidence():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(20_000, 3))
    gold = (logits + generator.gumbel(size=logits.shape)).argmax(axis=1)
    assert temperature(gold, 5 * logits) == pytest.approx(5, rel=0.05)
    assert score(gold, softmax(logits))["calibration_error"] < 0.02


def test_a_few_easy_documents_do_not_make_a_model_certain():
    gold = np.arange(8) % 2
    assert softmax(np.eye(2)[gold] / temperature(gold, np.eye(2)[gold])).max() == pytest.approx(0.9, 1e-3)


@given(st.integers(0, 999), st.integers(2, 4))
def test_a_gain_is_the_difference_of_the_scores(seed, classes):
    generator = np.random.default_rng(seed)
    gold, (first, second) = generator.integers(classes, size=12), generator.random((2, 12, classes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("herogeo.scoring.intervals._DRAWS", 5)
        found = Bootstrap(gold, pd.DataFrame(index=gold), by_group=True).summary([first], [second])
    assert found["gain"] == pytest.approx(score(gold, first)["macro_f1"] - score(gold, second)["macro_f1"])


def test_intervals_are_as_wide_as_theory_says_and_wider_over_groups():
    gold, group = np.arange(1000) % 2, np.arange(1000) // 100
    flawed, rows = np.eye(2)[gold ^ (group < 2)], pd.DataFrame({"group": group.astype(str)})
    documents, groups = (
        Bootstrap(gold, rows, by).summary([flawed], [np.eye(2)[gold]]) for by in (False, True)
    )
    error = 1.96 * (0.8 * 0.2 / 1000) ** 0.5
    assert documents["macro_f1_interval"] == pytest.approx([0.8 - error, 0.8 + error], abs=0.004)
    assert documents["p"] < 0.01 < 0.1 < groups["p"] and groups["resampled"] == "groups"
    assert Bootstrap(gold, rows, False).summary([flawed], [flawed])["p"] == 1


def test_a_column_that_gives_the_label_away_is_named(caplog):
    number = np.arange(200)
    columns = {
        "site": number % 10,
        "url": number,
        "weekday": number % 7,
        "note": np.where(number % 2, "x", None),
    }
    report_giveaways(pd.DataFrame({"label": (number % 2).astype(str), "split": "train", **columns}))
    assert [message.split()[2] for message in caplog.messages] == ["note", "site"]


def test_folds_score_each_document_once_by_a_model_that_never_saw_its_group(corpus, monkeypatch):
    documents = read_corpus(corpus)
    documents = replace(documents, rows=documents.rows.assign(group=[f"g{n % 13}" for n in range(168)]))
    trained_on = []

    def train(part, recipe, **options):
        trained_on.append(set(part.rows["group"]))
        return herogeo.train(part, recipe)

    monkeypatch.setattr(comparison, "train", train)
    (row,) = comparison.compare(documents, {"tfidf": herogeo.recipe(method="tfidf")}, folds=3)
    left_out = [group for groups in trained_on for group in set(documents.rows["group"]) - groups]
    assert len(left_out) == len(set(left_out)) == 13
    assert (row["n"], row["resampled"]) == (168, "groups") and row["macro_f1"] > 0.7


def test_compare_gives_the_scores_of_train_and_evaluate(cli, corpus):
    table = json.loads(cli("compare", corpus, "--methods", "tfidf,unified", "--epochs", 1, "--json").out)
    cli("train", corpus, "--method", "tfidf")
    cli("train", corpus, "--variant", "unified", "--epochs", 1)
    paired = json.loads(cli("evaluate", "runs/unified", corpus, "--against", "runs/tfidf", "--json").out)
    assert {
        key: table["methods"][1][key] for key in paired.keys() - {"split", "left_out"}
    }.items() < paired.items()
    assert json.loads(cli("evaluate", "runs/tfidf", corpus, "--folds", 2, "--json").out)["n"] == 168
    assert "macro-F1" in cli("compare", corpus, "--methods", "tfidf,lexical").out
    assert "the method is one of" in cli("compare", corpus, "--methods", "bert", status=1).err


def test_a_model_of_english_judges_nothing_else(model, cli, model_folder, tmp_path):
    texts = ["The river rose overnight.", "El gobierno anunció nuevas medidas para el próximo año.", "!!! 42"]
    assert np.isnan(model.predict_proba(texts)[:, 0]).tolist() == [False, True, True]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "a.csv")
    printed = cli("predict", "a.csv", "--model", model_folder).out.splitlines()
    assert printed[2:] == ["2,,,,not English", "3,,,,no words"]
    assert np.isfinite(replace(model, english=False).predict_proba(texts)).all()
