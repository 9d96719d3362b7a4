import runpy
from pathlib import Path

import pandas as pd
import pytest
import torch

from data_pipeline.corpus import read_corpus

pytestmark = pytest.mark.usefixtures("own_cache")


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py"))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_the_gnn_learns_from_links_what_a_text_does_not_say(corpus, model_folder, tmp_path, capsys):
    seen = read_corpus(corpus).rows.query("split == 'train'")["text"].iloc[0]
    rows = [(seen, "true", "", "", "test")]
    for number in range(12):
        label, speaker = ("false", "true")[number % 2], f"speaker {number}"
        text = ("WOW! They hide it all!", "The council met in May.")[number % 2]
        rows += [(text, label, speaker, "tax,jobs", "train")] * 3
        rows.append(("Taxes rose.", label, speaker, "", ("train", "validation", "test")[number % 3]))
    table = pd.DataFrame(rows, columns=["text", "label", "speaker", "subjects", "split"])
    table.to_csv(tmp_path / "liar.csv", index=False)
    results = example("liar_gnn")["main"](tmp_path / "liar.csv", model_folder, epochs=25)
    assert "1 of 5 test statements are left out" in capsys.readouterr().out
    assert list(results) == ["HERO", "averaged word vectors", "TF-IDF and SVD"]
    for scores in results.values():
        accuracy_alone, _, accuracy_linked, _ = scores.mean(axis=0)
        assert accuracy_alone == 0.5 and accuracy_linked > 0.7


def test_the_gnn_refuses_a_model_that_saw_its_test_part(corpus, model_folder, tmp_path):
    rows = read_corpus(corpus).rows.query("split == 'train'")[:2].assign(split="test")
    rows[["text", "label", "split"]].to_csv(tmp_path / "seen.csv", index=False)
    with pytest.raises(SystemExit, match="trained on all 2 test"):
        example("liar_gnn")["main"](tmp_path / "seen.csv", model_folder, epochs=1)


def test_a_transformers_features_keep_the_order_of_the_texts(tmp_path):
    transformers = pytest.importorskip("transformers")
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntaxes\nrose\nfell\n")
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(tmp_path)
    features = example("liar_gnn")["hub_features"]
    texts = pd.Series(["taxes rose", "fell", "taxes fell"])
    apart = torch.cat([features(pd.Series([text]), str(tmp_path)) for text in texts])
    assert len(apart.unique(dim=0)) == 3
    torch.testing.assert_close(features(texts, str(tmp_path)), apart, atol=0.02, rtol=0)


def test_training_through_the_encoder(corpus, model_folder):
    assert example("train_through")["main"](corpus, model_folder) > 0.75


def test_threads_are_classified_by_their_texts_and_links(model_folder):
    assert example("classify_threads")["main"](model_folder, threads=64, epochs=6) > 0.85


def test_the_encoder_tells_modules_apart_by_their_syntax_trees():
    accuracy, commonest = example("syntax_trees")["main"](["operator", "_pydecimal"], epochs=5)
    assert accuracy > commonest
