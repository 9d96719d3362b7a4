import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import herogeo
from benchmarks.faithfulness import AS_LONG, RANDOM, TOP, removals, without
from data_pipeline.errors import InputError
from data_pipeline.readers import read_input
from herogeo.explanation import Explanation, explain
from tests.herogeo.report_inputs import tree_of

TEXT = "Share this NOW, because they will delete it! The council said that the road would reopen."
DAM = tree_of(
    "(NS-causal (EDU (S (NP (DT the) (NN dam)) (VBD broke))) (EDU (IN in) (NP (DT the) (NN rain))))"
)


def made_up(effects):
    return Explanation("dam", DAM.text(), "ok", {"a": 0.8, "b": 0.05, "c": 0.15}, "a", DAM, np.array(effects))


@pytest.fixture
def news(cli):
    texts = [TEXT, "", "The [red]dam[/red] broke \x1b[2J today."]
    pd.DataFrame({"id": ["007", "blank", "[b]\x1b[0m"], "text": texts}).to_csv("news.csv", index=False)
    return "news.csv"


@given(st.lists(st.floats(-9, 9), min_size=6, max_size=6))
def test_a_nodes_effect_is_the_sum_of_its_childrens(effects):
    nodes = made_up(effects).nodes
    sums = nodes.groupby("parent")["effect"].sum().drop(-1)
    np.testing.assert_allclose(nodes["effect"][sums.index], sums, atol=1e-9)
    np.testing.assert_allclose(nodes["effect"][nodes["type"] == "word"], effects, atol=1e-9)


def test_the_strongest_parts_do_not_repeat_each_other():
    explanation = made_up([1, 2, 0.5, -0.25, -3, -1.5])
    listed = {
        kind: explanation.strongest(kind, 3)[["text", "effect"]].values.tolist()
        for kind in ("edu", "phrase", "word")
    }
    assert listed["edu"] == [["in the rain", -4.75], ["the dam broke", 3.5]]
    assert listed["phrase"] == [["the rain", -4.5], ["the dam", 3]]
    assert listed["word"] == [["the", -3], ["dam", 2], ["rain", -1.5]]
    assert explanation.log_odds == pytest.approx(np.log(0.8 / (0.05 * 0.15) ** 0.5))
    assert explanation.rest == pytest.approx(explanation.log_odds + 1.25)


@given(st.lists(st.floats(-9, 9), min_size=6, max_size=6), st.sampled_from(["edu", "phrase", "word"]))
def test_each_side_lists_only_its_own_parts_and_the_strongest_first(effects, kind):
    explanation = made_up(effects)
    for side, sign in (("for", 1), ("against", -1)):
        listed = (sign * explanation.strongest(kind, 9, side)["effect"]).tolist()
        assert listed == sorted(listed, reverse=True) and all(effect > 0 for effect in listed)
        if kind != "phrase":
            assert max(listed, default=0) == max(0, (sign * explanation.ranked(kind)["effect"]).max())


def test_a_verdict_that_its_words_do_not_bear_out_says_so():
    assert "do not add up to a" in repr(made_up([1, 2, 0.5, -0.25, -3, -1.5]))
    clear = made_up([1, 2, 0.5, -0.25, 0, 0])
    assert "do not add up" not in repr(clear) and "toss-up" not in repr(clear)
    assert "toss-up" in repr(replace(clear, probabilities={"a": 0.53, "b": 0.47}))


def test_it_explains_the_models_own_verdict_or_the_class_asked_for(model):
    explanation = explain(model, TEXT)
    np.testing.assert_allclose(list(explanation.probabilities.values()), model.predict_proba([TEXT])[0])
    assert explanation.toward == explanation.label == model.predict([TEXT])[0]
    (other,) = set(model.classes) - {explanation.label}
    opposite = explain(model, TEXT, other.upper())
    assert (opposite.label, opposite.toward) == (explanation.label, other)
    np.testing.assert_allclose(opposite.word_effects, -explanation.word_effects, atol=1e-4)
    assert np.abs(explanation.word_effects).sum() > 0
    with pytest.raises(InputError, match=r"no class 'odd'.*fake, real"):
        explain(model, TEXT, "odd")


@pytest.mark.parametrize("readout", ["root", "units", "bundled"])
def test_the_effects_add_up_to_what_the_words_change(corpus, readout, monkeypatch):
    """The expected sum comes from two predictions, with the words and without, and from no attribution."""
    if readout == "bundled":
        model = herogeo.load()
    else:
        few = read_input(corpus).take(slice(60))
        few.rows["label"] = ["a", "b", "c"] * 20
        settings = {"vectors": "builtin", "dim": 8, "epochs": 2, "batch_size": 16, "lr": 0.02}
        model = herogeo.train(few, herogeo.recipe("paper", readout=readout, **settings))
        model.temperature = 0.1
    explanation = explain(model, TEXT, toward=model.classes[0])

    def log_odds():
        own, *others = np.log(model.predict_proba([TEXT])[0])
        return own - np.mean(others)

    with_words = log_odds()
    # A wide readout also counts a tree's labels, so there the whole embedding is blanked.
    blanked = "embed" if model.network.readout else "leaves"
    vectors_of = getattr(model.network, blanked)
    monkeypatch.setattr(model.network, blanked, lambda batch: 0 * vectors_of(batch))
    if model.method.ngrams:
        model.method.ngrams = replace(model.method.ngrams, weights=0 * model.method.ngrams.weights)
    without_words = log_odds()
    assert abs(with_words - without_words) > 0.05
    assert explanation.nodes["effect"].iloc[-1] == pytest.approx(with_words - without_words, rel=0.02)
    assert explanation.rest == pytest.approx(without_words, abs=0.02)


def test_a_text_without_a_verdict_says_why(model):
    explanation = explain(model, " ")
    assert explanation.label is None and "no verdict (blank text)" in repr(explanation)
    with pytest.raises(InputError, match="blank text"):
        explanation.ranked("edu")


def test_removing_the_top_edus_moves_the_score_far_more_than_removing_random_ones(model, corpus):
    assert without("A b, c d.\n\nE f.", pd.DataFrame({"start": [5], "end": [9]})) == "A b, \n\nE f."
    rows = pd.read_parquet(corpus, columns=["text", "split"])
    texts = rows["text"][rows["split"] == "validation"].head(20)
    fall = removals(model, texts)["fall"].groupby("removed").mean()
    assert fall[TOP] > 2 * max(abs(fall[RANDOM]), abs(fall[AS_LONG])), fall


def test_the_terminal_shows_text_as_text(cli, news, model, model_folder):
    printed = cli("explain", news, "--model", model_folder, "--top", 20).out
    explanation = explain(model, TEXT)
    top = explanation.ranked("edu").nlargest(1, "effect").iloc[0]
    assert f"speaks for {explanation.label}\n  Passages\n{top['effect']:+10.3f}  {top['text']}\n" in printed
    assert f"Model: {model_folder}, a HERO" in printed and "council  · singular noun (NN)" in printed
    assert "elementary discourse unit" in printed and "Details. Log-odds" in printed
    assert "blank: no verdict (blank text)" in printed and "checks no facts" in printed
    assert "\x1b" not in printed and "[b]\\x1b[0m: " in printed and "[red]" in printed


def test_json_has_every_row_and_every_part(cli, news, model, model_folder):
    printed = cli("explain", news, "--model", model_folder, "--json").out
    first, blank, _ = (json.loads(line, parse_constant=pytest.fail) for line in printed.splitlines())
    assert (blank["id"], blank["status"], blank["label"], blank["edus"]) == ("blank", "blank text", None, [])
    assert first["id"] == "007" and "checks no facts" in first["notice"]
    for kind in ("edus", "words"):
        assert all(TEXT[part["start"] : part["end"]] == part["text"] for part in first[kind])
        assert sum(part["effect"] for part in first[kind]) == pytest.approx(
            explain(model, TEXT).word_effects.sum(), abs=1e-4
        )
    cli("explain", news, "--model", model_folder, "--out", "why.jsonl")
    assert Path("why.jsonl").read_text() == printed
    cli("explain", news, "--model", model_folder, "--out", "why.jsonl", "--id", "blank")
    assert json.loads(Path("why.jsonl").read_text()) == blank


def test_mistakes_are_named_and_nothing_foreign_is_replaced(cli, news, model_folder):
    def refused(*options, source=news):
        return cli("explain", source, "--model", model_folder, *options, status=1).err

    assert "no id 7." in refused("--id", "7")
    assert "must end in" in refused("--out", "why.pdf") and "must end in" in refused(
        "--json", "--out", "a.html"
    )
    for name in ("mine.html", "mine.json"):
        Path(name).write_text("mine")
        assert "exists" in refused("--out", name) and Path(name).read_text() == "mine"
    pd.DataFrame({"text": ["word " * 20_000] * 21}).to_csv("many.csv", index=False)
    assert "--id" in refused("--out", "why.html", source="many.csv")
