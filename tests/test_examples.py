import runpy
from pathlib import Path

import pandas as pd
import pytest

from data_pipeline.corpus import read_corpus

pytestmark = pytest.mark.usefixtures("own_cache")


def example(name):
    return runpy.run_path(Path(__file__).parents[1] / f"examples/{name}.py")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_the_gnn_learns_from_links_what_a_text_does_not_say(model_folder, tmp_path):
    rows = []
    for number in range(12):
        label, speaker = ("false", "true")[number % 2], f"speaker {number}"
        text = ("WOW! They hide it all!", "The council met in May.")[number % 2]
        rows += [(text, label, speaker, "tax,jobs", "train")] * 3
        rows.append(("Taxes rose.", label, speaker, "", ("train", "validation", "test")[number % 3]))
    table = pd.DataFrame(rows, columns=["text", "label", "speaker", "subjects", "split"])
    table.to_csv(tmp_path / "liar.csv", index=False)
    results = example("liar_gnn")["main"](tmp_path / "liar.csv", model_folder, epochs=25)
    assert results["HERO, no links"][:, 0].tolist() == [0.5] * 3
    assert results["HERO, linked"][:, 0].mean() > 0.7


def test_the_gnn_refuses_a_model_that_saw_its_test_part(corpus, model_folder, tmp_path):
    rows = read_corpus(corpus).rows.query("split == 'train'")[:2].assign(split="test")
    rows[["text", "label", "split"]].to_csv(tmp_path / "seen.csv", index=False)
    with pytest.raises(SystemExit, match="trained on 2 of the test"):
        example("liar_gnn")["main"](tmp_path / "seen.csv", model_folder, epochs=1)


def test_training_through_the_encoder(corpus, model_folder):
    assert example("train_through")["main"](corpus, model_folder) > 0.75


def test_the_encoder_tells_modules_apart_by_their_syntax_trees():
    accuracy, commonest = example("syntax_trees")["main"](["operator", "_pydecimal"], epochs=5)
    assert accuracy > commonest
