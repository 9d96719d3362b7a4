import errno
import zipfile
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors import SafetensorError

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.metrics import score
from herogeo.model.verdicts import probabilities_of
from herogeo.nn.vector_files import load_vectors
from herogeo.scoring.evaluation import evaluate

QUICK = herogeo.recipe(dim=16, epochs=2)
TFIDF = herogeo.recipe(method="tfidf")
VECTORS = "the 1 0 0 0\n. 0 1 0 0\nsaid 0 0 1 0\n! 0 0 0 1\n"


def with_columns(corpus, **columns):
    documents = read_corpus(corpus)
    return replace(documents, rows=documents.rows.assign(**columns))


def test_it_learns_the_sample_and_records_the_score_of_what_it_saved(model, corpus):
    documents = read_corpus(corpus)
    assert evaluate(model, documents, "validation")["macro_f1"] == model.training["validation"]["macro_f1"]
    assert evaluate(model, documents)["auc"] > 0.9


def test_the_papers_recipe_keeps_its_best_epoch(corpus):
    recipe = herogeo.recipe("paper", vectors="builtin", dim=8, epochs=6, batch_size=16, lr=0.05)
    model = herogeo.train(corpus, recipe)
    best = max(epoch["validation"]["macro_f1"] for epoch in model.training["history"])
    assert evaluate(model, read_corpus(corpus), "validation")["macro_f1"] == best


def test_a_seed_repeats_a_model_and_leaves_the_callers_generator_alone(corpus):
    state = torch.get_rng_state()
    first, again, other = (
        herogeo.train(corpus, replace(QUICK, seed=seed)).network.state_dict() for seed in (1, 1, 2)
    )
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not torch.equal(first["classifier.weight"], other["classifier.weight"])
    assert torch.equal(state, torch.get_rng_state())


def test_the_test_part_has_no_say(corpus):
    documents = read_corpus(corpus)
    rows = documents.rows
    is_test = rows["split"] == "test"
    flipped = rows["label"].mask(is_test, rows["label"].map({"fake": "real", "real": "fake"}))
    first, other = (
        herogeo.train(part, QUICK)
        for part in (documents.where(~is_test), with_columns(corpus, label=flipped))
    )
    # Probabilities depend on the tree, the n-grams, their mix and the temperature.
    assert np.array_equal(*(probabilities_of(model, documents.where(is_test)) for model in (first, other)))
    assert (first.temperature, first.training, first.seen) == (other.temperature, other.training, other.seen)


def test_training_on_the_cpu_seeds_no_accelerator(corpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("CUDA was reseeded"))
    assert herogeo.train(corpus, TFIDF).classes == ["fake", "real"]


def test_python_runs_the_checks_of_the_command(corpus, caplog):
    documents = read_corpus(corpus)
    doubled = documents.take(np.r_[np.arange(168), np.flatnonzero(documents.rows["split"] == "train")[:3]])
    rows = doubled.rows.assign(site=doubled.rows["label"] + ".org")
    rows.loc[168:, "split"] = "validation"
    model = herogeo.train(replace(doubled, rows=rows, split_seed=None), TFIDF, labels="fake=0,real=1")
    assert "3 of 19 validation documents are copies" in caplog.text and "site alone gives" in caplog.text
    assert model.training["validation"]["leaked"] == 3 and model.classes == ["0", "1"]


def test_a_model_that_learned_nothing_is_not_saved_in_silence(corpus, caplog):
    split = read_corpus(corpus).rows["split"]
    rare = split.groupby(split).cumcount() < 1
    model = herogeo.train(with_columns(corpus, label=np.where(rare, "rare", "usual")), TFIDF)
    assert "only 1 of the class rare" in caplog.text and "predicts usual for all 16" in caplog.text
    assert len(model.training["warnings"]) == 2


@pytest.mark.parametrize(
    "error", [SafetensorError("No space left on device"), OSError(errno.ENOSPC, "No space left on device")]
)
def test_a_full_disk_is_named(cli, corpus, tmp_path, monkeypatch, error):
    monkeypatch.setattr(herogeo.Model, "save", Mock(side_effect=error))
    assert "No space left" in cli("train", corpus, "--method", "tfidf", "--out", "model", status=1).err
    assert not (tmp_path / "model").exists()


def test_engines_and_passes_train_the_same_model(corpus, monkeypatch):
    recipe = replace(QUICK, epochs=1, word_dropout=0, variant="level")
    fused, scatter = (herogeo.train(corpus, recipe, engine=engine) for engine in ("fused", "scatter"))
    monkeypatch.setattr(HeroNetwork, "pass_size", 1000)
    for other in (scatter, herogeo.train(corpus, recipe)):
        assert other.training["history"][0]["loss"] == pytest.approx(
            fused.training["history"][0]["loss"], rel=1e-3
        )


def test_the_paper_recipe_reads_the_root_over_fixed_glove(corpus, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", VECTORS.replace("\n", " 0" * 46 + "\n"))
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *names: asked.append(names) or tmp_path / "glove.zip"
    )
    recipe = herogeo.recipe("paper")
    assert (recipe.dim, recipe.lr, recipe.epochs, recipe.batch_size, recipe.clip) == (100, 1e-4, 50, 1, 2)
    herogeo.train(corpus, herogeo.recipe("paper", dim=50, epochs=1)).save(tmp_path / "model")
    (tmp_path / "glove.zip").unlink()
    model = herogeo.load(tmp_path / "model")
    assert asked == [("stanfordnlp/glove", "glove.6B.zip")]
    assert torch.equal(model.network.words.weight, torch.eye(4, 50))
    (tree,) = read_corpus(corpus).trees[:1]
    (nodes,) = model.embed_nodes([tree])
    assert np.array_equal(model.embed_trees([tree])[0], nodes[-1])
    known = np.isin([word.lower() for word in tree.words], ["the", ".", "said", "!"])
    assert nodes[tree.node_type == 0].sum(axis=1).tolist() == known.tolist()


def test_three_classes_with_the_users_own_names(corpus):
    documents = read_corpus(corpus)
    sizes = np.array([len(tree.words) for tree in documents.trees])
    labels = np.where(documents.rows["label"] == "fake", "Ω", np.where(sizes > 80, "10", "2"))
    model = herogeo.train(with_columns(corpus, label=labels), QUICK)
    assert model.classes == ["10", "2", "Ω"]
    assert model.predict_proba(["Some text."]).sum(axis=1) == pytest.approx([1])


def test_without_a_validation_part_one_is_held_out_of_training(corpus, caplog):
    caplog.set_level("INFO")
    assert herogeo.train(with_columns(corpus, split="train"), QUICK).training["documents"] in (146, 147, 148)
    assert "no validation part" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": "fake"}, "only one class"),
        ({"label": ""}, "no labels"),
        (
            {"split": lambda rows: np.where(rows["label"] == "fake", "train", "test")},
            "no training document has the class real",
        ),
    ],
)
def test_a_corpus_that_cannot_be_learned_from_is_refused(corpus, columns, message):
    with pytest.raises(InputError, match=message):
        herogeo.train(with_columns(corpus, **columns), QUICK)


def test_vector_files(tmp_path):
    (tmp_path / "v.txt").write_text("3 2\r\nThe 1 2 \r\nat name@example.org 3 4\r\nthe 5 6\r\n")
    lexicon, table = load_vectors(str(tmp_path / "v.txt"), 2)
    bags = lexicon.bags(["The", "THE", "unknown"])
    assert (table[bags.rows].tolist(), bags.edges.tolist()) == ([[1, 2], [5, 6]], [0, 1, 2, 2])
    with pytest.raises(InputError, match="Pass --dim 2"):
        load_vectors(str(tmp_path / "v.txt"), 4)
    (tmp_path / "v.txt").write_text("a 1 2\nb 1 x\n")
    with pytest.raises(InputError, match="line 2"):
        load_vectors(str(tmp_path / "v.txt"), 2)


def test_scores_worked_by_hand():
    second = np.array([0.1, 0.2, 0.6, 0.4, 0.9])
    found = score(np.array([0, 0, 0, 1, 1]), np.stack([1 - second, second], axis=1))
    expected = {
        "n": 5,
        "macro_f1": (2 / 3 + 1 / 2) / 2,
        "micro_f1": 3 / 5,
        "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
        "auc": 5 / 6,
        "calibration_error": (0.2 + 0.2 + 1.2) / 5,
    }
    assert found == pytest.approx(expected)


def test_a_class_that_is_all_one_group_is_still_learned(corpus):
    documents = read_corpus(corpus)
    rows = documents.rows
    groups = np.where(rows["label"] == "fake", "site", rows["id"])
    split = np.where(rows["split"] == "test", "test", "train")
    grouped = with_columns(corpus, group=np.where(split == "test", "", groups), split=split)
    assert evaluate(herogeo.train(grouped, QUICK), grouped)["macro_f1"] > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "han", "variant": "level"}, "--variant is for HERO"),
        ({"leaf_tokens": 9}, "needs --leaves"),
        ({"leaves": "an/encoder", "ablate": "syntax"}, "needs the words"),
        ({"epoch": 3}, "the setting is one of"),
    ],
)
def test_no_setting_is_ignored_in_silence(settings, message):
    with pytest.raises(InputError, match=message):
        herogeo.recipe(**settings)
