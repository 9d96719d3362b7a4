from itertools import count

import numpy as np
import pytest
import torch

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning import adam, checkpoints
from herogeo.model.training import train_into

QUICK = herogeo.recipe(dim=8, epochs=3, variant="level")


def test_adam_is_pytorchs_and_moves_only_the_rows_that_a_step_used():
    torch.manual_seed(0)
    ours = {"dense": torch.nn.Parameter(torch.randn(5)), "table": torch.nn.Parameter(torch.randn(3, 2))}
    dense, table = (torch.nn.Parameter(weight.detach().clone()) for weight in ours.values())
    optimizer = adam.Adam(ours, clip=0.5, lr_scale={"dense": 1, "table": 4}.get)
    theirs = [torch.optim.Adam([dense], 0.1), torch.optim.SparseAdam([table], 0.4)]
    for rows in ([0, 1], [1], [0]):
        for first, second in (ours.values(), (dense, table)):
            picked = torch.nn.functional.embedding(torch.tensor(rows), second, sparse=True)
            (first.square().sum() + picked.square().sum()).backward()
        optimizer.step(0.1)
        torch.nn.utils.clip_grad_norm_(dense, 0.5)
        for other in theirs:
            other.step()
            other.zero_grad()
    torch.testing.assert_close(list(ours.values()), [dense, table], atol=1e-5, rtol=0)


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
