from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.readers import read_input
from herogeo import InputError
from herogeo.learning import checkpoints
from herogeo.learning.adam import Adam
from herogeo.nn.hub_vectors import HubVectors

TEXTS = ["The ferry runs again, since the storm has passed.", "WOW! They hide it!"]


def preprocessed(rows, folder):
    rows.to_csv(folder / "texts.csv", index=False)
    preprocess(read_input(folder / "texts.csv"), folder / "corpus", workers=1)
    return folder / "corpus"


@pytest.fixture(scope="module")
def unlabelled(corpus, tmp_path_factory):
    """The sample's classes stand in for publishers."""
    rows = read_corpus(corpus).rows[:48]
    return preprocessed(
        pd.DataFrame({"text": rows.text, "author": rows.label}), tmp_path_factory.mktemp("plain")
    )


def test_the_command_makes_an_encoder_that_embeds_and_starts_training(cli, unlabelled, corpus, tiny_encoder):
    said = cli(
        "pretrain", unlabelled, "--teacher", tiny_encoder, "--dim", 16, "--epochs", 8, "--out", "encoder"
    )
    encoder = herogeo.load("encoder")
    assert f"width {encoder.dim}, from 48 documents" in said.out and "author" in said.err
    assert encoder.training["losses"][-1] < encoder.training["losses"][0]
    assert encoder.embed(TEXTS).shape == (2, encoder.dim) and encoder.seen == []
    assert "only embeds" in cli("predict", corpus, "--model", "encoder", status=1).err
    cli("train", corpus, "--init", "encoder", "--epochs", 1, "--no-ngrams", "--out", "model")
    assert herogeo.load("model").dim == encoder.dim


def test_a_stopped_run_goes_on_to_the_same_encoder(unlabelled, tiny_encoder, tmp_path, monkeypatch):
    settings = {"teacher": tiny_encoder, "dim": 16, "epochs": 3}
    whole, steps, step = herogeo.pretrain(unlabelled, **settings), [], Adam.step

    def stopping(adam, lr):
        steps.append(lr)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(adam, lr)

    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", lambda _: True)
    monkeypatch.setattr(Adam, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        herogeo.pretrain(unlabelled, tmp_path / "encoder", **settings)
    monkeypatch.setattr(HubVectors, "read", None)  # The teacher's work was kept.
    resumed = herogeo.pretrain(unlabelled, tmp_path / "encoder", **settings)
    assert len(steps) == 3 * 2 + 1
    assert np.array_equal(resumed.embed(TEXTS), whole.embed(TEXTS))
    assert [path.name for path in tmp_path.iterdir()] == ["encoder"]


def test_labels_and_held_out_parts_have_no_say(corpus, tmp_path):
    rows = read_corpus(corpus).rows[["text", "label", "split"]][::3]
    changed = rows.assign(
        label=rows.label.to_numpy()[::-1], text=rows.text.where(rows.split == "train", "Other.")
    )
    encoders = []
    for name, own in {"first": rows, "second": changed}.items():
        (tmp_path / name).mkdir()
        encoders.append(herogeo.pretrain(preprocessed(own, tmp_path / name), dim=16, epochs=1))
    assert np.array_equal(*(encoder.embed(TEXTS) for encoder in encoders))
    assert len(encoders[0].seen) == (rows.split == "train").sum()


def test_going_on_keeps_the_embeddings_axes(unlabelled):
    before = herogeo.load()
    after = herogeo.pretrain(unlabelled, init=before, epochs=1)
    assert before.seen and not after.seen
    old, new = (torch.from_numpy(model.embed(TEXTS)) for model in (before, after))
    assert not torch.equal(old, new) and torch.cosine_similarity(old, new).min() > 0.9


@pytest.mark.parametrize("layer", ["discourse", "both"])
def test_an_ablated_encoder_is_blind_to_that_layer(unlabelled, layer):
    encoder = herogeo.pretrain(unlabelled, ablate=layer, dim=16, epochs=1)
    tree = read_corpus(unlabelled).trees[0]
    labels = np.where(tree.node_type >= (4 if layer == "discourse" else 1), "NN-joint", tree.node_label)
    assert np.array_equal(*encoder.embed_trees([tree, replace(tree, node_label=labels)]))


@pytest.mark.parametrize("column", ["nobody", "label"])
def test_groups_must_be_a_column_and_not_the_label(corpus, column):
    with pytest.raises(InputError, match=f"cannot use the column {column}"):
        herogeo.pretrain(corpus, groups=(column,))


def test_posts_of_one_edu_teach_something_without_a_teacher(tmp_path):
    posts = [
        f"The {thing} is {how}." for thing in ("ferry", "vote", "dam") for how in ("late", "over", "safe")
    ]
    encoder = herogeo.pretrain(preprocessed(pd.DataFrame({"text": posts}), tmp_path), dim=16, epochs="8")
    first, *_, last = encoder.training["losses"]
    assert 0 < last < first


@pytest.mark.parametrize("settings", [{"epochs": 2.5}, {"epoch": 2}, {"lr": 0}])
def test_settings_are_checked_at_once(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        herogeo.pretrain("no corpus is read", **settings)


def test_an_ablated_encoder_brings_its_ablation_and_its_model_can_be_scored_in_folds(unlabelled, corpus):
    few, encoder = (
        read_corpus(corpus).take(np.arange(0, 168, 4)),
        herogeo.pretrain(unlabelled, ablate="both", dim=16, epochs=1),
    )
    model = herogeo.train(few, herogeo.recipe(epochs=1), init=encoder)
    assert (model.recipe.ablate, model.recipe.pretrained) == ("both", False)
    assert herogeo.evaluate(model, few, folds=2)["n"] == len(few)
    assert herogeo.pretrain(unlabelled, init=encoder, epochs=1).recipe.ablate == "both"
