import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents
from data_pipeline.splits import fingerprints, make_split
from herogeo.learning.metrics import score, softmax, temperature
from herogeo.scoring.evaluation import evaluate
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
        patch.setattr("herogeo.scoring.intervals._DRAWS", 1)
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


def test_a_model_that_finds_no_rare_positive_has_no_room_for_luck():
    gold = (np.arange(200) < 2).astype(int)
    bootstrap = Bootstrap(gold, pd.DataFrame(index=gold), by_group=False)
    low, high = bootstrap.summary([np.zeros(200, int)])["macro_f1_interval"]
    assert 0.49 < low < high <= 0.5
    assert bootstrap.summary([gold])["macro_f1_interval"] == [1, 1]


@pytest.mark.parametrize(
    ("groups", "by_group", "reason"), [(3, True, "needs 5"), (9, False, "also trained on"), (9, True, "")]
)
def test_the_bootstrap_says_why_it_does_not_draw_groups(groups, by_group, reason):
    rows = pd.DataFrame({"group": (np.arange(18) % groups).astype(str)})
    bootstrap = Bootstrap(np.arange(18) % 2, rows, by_group)
    assert reason in bootstrap.reason and bool(bootstrap.reason) == (bootstrap.draws == "documents")


@pytest.fixture(scope="module")
def tfidf(corpus):
    return herogeo.train(corpus, herogeo.recipe(method="tfidf"))


def with_copies(corpus, split_seed):
    """The sample, where five test texts are edited training texts with the opposite label."""
    documents = read_corpus(corpus)
    rows = documents.rows[["id", "text", "label", "split"]].copy()
    originals, copies = (rows.index[rows["split"] == part][:5] for part in ("train", "test"))
    rows.loc[copies, "text"] = [f"Update: {text[:-20]}" for text in rows["text"][originals]]
    rows.loc[copies, "label"] = rows["label"][originals].map({"fake": "real", "real": "fake"}).to_numpy()
    return Documents("copies", rows, split_seed=split_seed), copies


@pytest.mark.parametrize("is_old", [False, True])
def test_a_given_split_is_scored_as_it_is_and_without_its_leaks(tfidf, corpus, is_old):
    documents, copies = with_copies(corpus, None)
    if is_old:
        tfidf = replace(tfidf, seen=fingerprints(documents.rows.query("split != 'test'")["text"]))
    found, clean = (
        evaluate(tfidf, documents),
        evaluate(tfidf, documents.where(~documents.rows.index.isin(copies))),
    )
    assert (found["n"], found["leaked"], clean["leaked"]) == (34, 5, 0)
    assert found["macro_f1"] < found["macro_f1_without_leaks"] == clean["macro_f1"]
    assert found.predictions.query("leaked")["id"].tolist() == documents.rows["id"][copies].tolist()


def test_near_copies_of_what_a_model_saw_are_left_out_of_new_texts(tfidf, corpus):
    rows = with_copies(corpus, None)[0].rows.query("split == 'test'")[["text", "label"]]
    found = evaluate(tfidf, rows)
    assert (found["n"], found["left_out"], found["leaked"]) == (29, 5, 0)


def test_another_split_of_our_making_does_not_pass_seen_texts_for_new(tfidf, corpus):
    documents = read_corpus(corpus)
    resplit = documents.rows.assign(split=make_split(documents.rows, seed=5))
    new = ((resplit["split"] == "test") & (documents.rows["split"] == "test")).sum()
    assert evaluate(tfidf, replace(documents, rows=resplit))["n"] == new < 34


def test_scores_are_over_the_classes_that_are_present(corpus):
    documents = read_corpus(corpus)
    rows = documents.rows
    labels = rows["label"].mask((rows["split"] != "test") & (rows.index % 3 == 0), "satire")
    model = herogeo.train(replace(documents, rows=rows.assign(label=labels)), herogeo.recipe(method="tfidf"))
    found = evaluate(model, documents)
    gold, predicted = found.predictions["label"], found.predictions["prediction"]
    assert found["classes"] == ["fake", "real"] and "satire" in set(predicted)
    assert found["macro_f1"] == pytest.approx(
        f1_score(gold, predicted, labels=["fake", "real"], average="macro")
    )
    assert found["macro_f1"] == pytest.approx(np.mean([own["f1"] for own in found["per_class"].values()]))
    assert found["macro_f1_interval"][0] < found["macro_f1"] < found["macro_f1_interval"][1]
    assert found["confusion"]["fake"]["satire"] == ((gold == "fake") & (predicted == "satire")).sum()


def test_scores_by_a_column_and_each_documents_answer(cli, tfidf, corpus):
    tfidf.save("model")
    rows = read_corpus(corpus).rows.query("split == 'test'")[["id", "text", "label"]]
    site = np.where(rows["label"] == "fake", "=tabloid", "daily")
    site[::2] = "wire"
    rows.assign(site=site, label=rows["label"].map({"fake": 0, "real": 1})).to_csv("new.csv", index=False)
    command = ("evaluate", "model", "new.csv", "--labels", "0=fake,1=real", "--by", "site")
    found = json.loads(cli(*command, "--predictions", "answers.csv", "--json").out)
    answers = pd.read_csv("answers.csv")
    assert answers["prediction"].tolist() == tfidf.predict(rows["text"]).tolist()
    assert answers["label"].tolist() == rows["label"].tolist() and "'=tabloid" in set(answers["site"])
    wire = answers.query("site == 'wire'")
    assert found["by"]["wire"]["macro_f1"] == f1_score(wire["label"], wire["prediction"], average="macro")
    assert found["by"]["daily"]["macro_f1"] is None and sum(own["n"] for own in found["by"].values()) == 34
    assert found == evaluate("model", "new.csv", by="site", labels={0: "fake", 1: "real"})
    assert {"precision", "predicted", "wire"} <= set(cli(*command).out.split())
    assert "no column 'city'" in cli(*command[:-1], "city", status=1).err
    assert "overwrite the input" in cli(*command, "--predictions", "new.csv", "--force", status=1).err


def test_a_part_that_is_too_small_says_so(tfidf, corpus):
    documents = read_corpus(corpus)
    assert not evaluate(tfidf, documents)["warnings"]
    rare = documents.where((documents.rows["label"] == "real") | (documents.rows.index < 30))
    assert "too few documents" in evaluate(tfidf, rare)["warnings"][0]


def test_a_model_of_english_judges_nothing_else(model, cli, model_folder, tmp_path):
    texts = ["The river rose overnight.", "El gobierno anunció nuevas medidas para el próximo año.", "!!! 42"]
    assert np.isnan(model.predict_proba(texts)[:, 0]).tolist() == [False, True, True]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "a.csv")
    printed = cli("predict", "a.csv", "--model", model_folder).out.splitlines()
    assert printed[2:] == ["2,,,,not English", "3,,,,no words"]
    assert np.isfinite(replace(model, english=False).predict_proba(texts)).all()
