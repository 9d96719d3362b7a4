from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from herogeo.engines import passes
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning import adam, checkpoints, minibatch
from herogeo.learning.metrics import score, softmax
from herogeo.model.training import train_into

QUICK = herogeo.recipe(dim=8, epochs=3, variant="level")


@pytest.mark.parametrize("breaks", [[3], [8, 9, 19]], ids=str)
def test_a_broken_run_ends_as_an_unbroken_one(corpus, breaks, tmp_path, monkeypatch):
    documents, step, steps = read_corpus(corpus), adam.Adam.step, count()
    train_into(tmp_path / "unbroken", documents, QUICK, None)

    def breaking(self, lr):
        if next(steps) in breaks:
            raise KeyboardInterrupt
        step(self, lr)

    monkeypatch.setattr(adam.Adam, "step", breaking)
    monkeypatch.setattr(checkpoints.Checkpoint, "is_due", lambda _: True)
    for _ in breaks:
        with pytest.raises(KeyboardInterrupt):
            train_into(tmp_path / "broken", documents, QUICK, None)
        assert not (tmp_path / "broken").exists()
    train_into(tmp_path / "broken", documents, QUICK, None)
    assert next(steps) == 3 * 8 + len(breaks)  # no step was taken twice
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "unbroken"]
    for file in (tmp_path / "unbroken").iterdir():
        assert (tmp_path / "broken" / file.name).read_bytes() == file.read_bytes()


def poison_from(monkeypatch, step):
    loss, steps = HeroNetwork.loss, count()
    monkeypatch.setattr(
        HeroNetwork, "loss", lambda *given: loss(*given) * (1 if next(steps) < step else np.nan)
    )


def test_a_nan_stops_the_run_and_keeps_the_last_good_model(corpus, monkeypatch, caplog):
    poison_from(monkeypatch, 10)
    model = herogeo.train(corpus, QUICK)
    assert model.training["best_epoch"] == len(model.training["history"]) == 1 and "NaN" in caplog.text
    assert np.isfinite(model.predict_proba(["It rained all day."])).all()


def test_a_nan_in_the_first_epoch_leaves_no_model(corpus, monkeypatch):
    poison_from(monkeypatch, 2)
    with pytest.raises(InputError, match="lower --lr"):
        herogeo.train(corpus, QUICK)


def test_patience_stops_a_run_that_has_stopped_gaining(corpus):
    training = herogeo.train(corpus, herogeo.recipe(dim=8, lr=0.1, epochs=30, patience=2)).training
    assert len(training["history"]) == training["best_epoch"] + 2 < 30


@pytest.mark.parametrize("variant", ["attribute", "unified"])
def test_a_run_can_start_from_a_model(model, corpus, variant):
    documents = read_corpus(corpus)
    recipe = herogeo.recipe(epochs=1, lr=1e-9, variant=variant)
    again = herogeo.train(documents.where(np.arange(len(documents)) % 2 == 0), recipe, init=model)
    before, after = (one.embed_trees(documents.trees[:5]) for one in (model, again))
    assert again.recipe.dim == 32 and again.seen == model.seen
    # Another variant, or fewer labels, loses the small differences between labels.
    assert np.abs(after - before).mean() < 0.2 * np.abs(before).mean()
    assert torch.allclose(again.network.words.weight, model.network.words.weight, atol=1e-6)
    heads = (one.network.classifier.weight.flatten() for one in (model, again))
    assert torch.cosine_similarity(*heads, dim=0) > 0.999


def test_batches_made_ahead_and_a_shared_optimiser_step_change_no_weight(corpus, monkeypatch):
    """The sample's batches are too small for the engine to share, so its sums keep their order."""
    monkeypatch.setattr(HeroNetwork, "pass_size", 1500)
    recipe, states = herogeo.recipe(dim=8, epochs=1, ngrams=False, pretrained=False), []
    for threads in (1, 3):
        for module in (minibatch, passes):
            monkeypatch.setattr(module, "thread_count", lambda threads=threads: threads)
        states.append(herogeo.train(corpus, recipe).network.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize("ngrams", [False, True])
def test_an_epochs_line_says_when_it_scores_the_tree_alone(corpus, caplog, ngrams):
    with caplog.at_level("INFO"):
        herogeo.train(corpus, herogeo.recipe(dim=8, epochs=1, ngrams=ngrams, pretrained=False))
    (line,) = [message for message in caplog.messages if message.startswith("epoch 1:")]
    assert ("the tree alone" in line) == ngrams


def test_the_best_epochs_weights_are_the_ones_kept(corpus, monkeypatch):
    """After two epochs the network is trained on the wrong classes."""
    loss, steps = HeroNetwork.loss, count()
    monkeypatch.setattr(
        HeroNetwork,
        "loss",
        lambda self, batch, gold, weights: loss(self, batch, gold * (next(steps) < 16), weights),
    )
    recipe = herogeo.recipe(dim=8, lr=0.1, epochs=4, keep_last=False, ngrams=False, pretrained=False)
    model, documents = herogeo.train(corpus, recipe), read_corpus(corpus)
    validation = documents.where(documents.rows["split"] == "validation")
    gold = np.array([model.classes.index(label) for label in validation.rows["label"]])
    kept = model.training["history"][model.training["best_epoch"] - 1]["validation"]
    assert model.training["best_epoch"] < 4
    assert score(gold, softmax(model.network.scores(validation))) == kept


def test_a_checkpoint_holds_the_devices_random_state(tmp_path, monkeypatch):
    card = SimpleNamespace(state=torch.tensor([1, 2], dtype=torch.uint8))
    card.get_rng_state = lambda _: card.state
    card.set_rng_state = lambda state, _: setattr(card, "state", state)
    monkeypatch.setattr(torch, "get_device_module", lambda _: card)
    checkpoint = checkpoints.Checkpoint(tmp_path / "file", {})
    checkpoint._accelerators = {torch.device("cuda", 0)}
    checkpoint.save({"step": 4})
    card.state = None
    assert checkpoint.restore() == {"step": 4} and card.state.tolist() == [1, 2]
