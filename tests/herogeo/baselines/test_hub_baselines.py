import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from herogeo.baselines import fine_tuned
from herogeo.baselines.fine_tuned import FineTuned
from herogeo.baselines.frozen import Frozen
from herogeo.baselines.text_encoder import TextEncoder
from herogeo.learning.method import Task
from herogeo.nn.hub import HubModel


@pytest.fixture(scope="module")
def parts(corpus):
    documents = read_corpus(corpus)
    return [documents.take(np.arange(start, 168, 14)) for start in (0, 5)]


def task_of(parts, method, leaves, **settings):
    return Task(
        *parts, ["fake", "real"], herogeo.recipe(method=method, leaves=leaves, leaf_tokens=32, **settings)
    )


@pytest.mark.parametrize(("asked", "read"), [(10, 10), (0, 298), (1000, 298)])
def test_the_encoder_gives_the_mean_of_the_tokens_that_it_can_read(asked, read, tiny_transformer):
    encoder = TextEncoder(HubModel.locate(tiny_transformer), asked, torch.float32)
    tokenized = encoder.tokenize(["long " * 100, "short"])
    assert tokenized.sizes.tolist() == [read, 5]
    for ids, vectors in zip(tokenized.ids, encoder(tokenized.ids), strict=True):
        states = encoder.transformer(torch.tensor(ids)[None].long(), output_hidden_states=True).hidden_states
        torch.testing.assert_close(vectors, torch.cat(states[1:]).mean(dim=1))


@pytest.mark.parametrize("is_spare", [False, True])
def test_frozen_is_scikit_learns_regression(is_spare, parts, tiny_transformer):
    task = replace(task_of(parts, "frozen", tiny_transformer), validation_is_spare=is_spare)
    method, report = Frozen.fit(task)
    train, validation = (method.encode(part)[:, int(report["last_layer"])].astype(float) for part in parts)
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=report["C"], class_weight="balanced"))
    plain.fit(train, task.gold(task.train))
    np.testing.assert_allclose(
        np.diff(report["logits"])[:, 0], plain.decision_function(validation), atol=1e-6
    )
    if is_spare:
        plain.fit(np.concatenate([train, validation]), np.concatenate(list(map(task.gold, parts))))
    scores = np.diff(method.scores(task.validation))[:, 0]
    np.testing.assert_allclose(scores, plain.decision_function(validation), atol=1e-6)


def test_frozen_encodes_no_text_twice(parts, tiny_transformer, monkeypatch):
    first, _ = Frozen.fit(task_of(parts, "frozen", tiny_transformer))
    monkeypatch.delattr(TextEncoder, "forward")
    second, _ = Frozen.fit(task_of(parts, "frozen", tiny_transformer, seed=1))
    np.testing.assert_array_equal(first.scores(parts[1]), second.scores(parts[1]))


def test_a_changed_encoder_cannot_change_a_saved_model(parts, tiny_transformer, tmp_path):
    encoder = shutil.copytree(tiny_transformer, tmp_path / "encoder")
    tasks = {
        kind: task_of(parts, name, encoder, epochs=1)
        for kind, name in ((FineTuned, "fine-tuned"), (Frozen, "frozen"))
    }
    methods = {kind: kind.fit(task)[0] for kind, task in tasks.items()}
    for kind, method in methods.items():
        (tmp_path / kind.__name__).mkdir()
        method.save(tmp_path / kind.__name__)
    (encoder / "model.safetensors").unlink()
    loaded = FineTuned.load(tmp_path / "FineTuned", tasks[FineTuned].recipe)
    np.testing.assert_allclose(loaded.scores(parts[1]), methods[FineTuned].scores(parts[1]), atol=1e-6)
    with pytest.raises(InputError, match="has changed"):
        Frozen.load(tmp_path / "Frozen", tasks[Frozen].recipe)


def test_fine_tuning_trains_the_transformer_in_bfloat16_and_scores_in_float32(
    parts, tiny_transformer, monkeypatch
):
    monkeypatch.setattr(fine_tuned, "fastest_dtype", lambda device: torch.bfloat16)
    network = FineTuned.untrained(task_of(parts, "fine-tuned", tiny_transformer))
    layer = network.encoder.transformer.encoder.layer[0].intermediate.dense
    dtypes = []
    layer.register_forward_hook(lambda module, given, output: dtypes.append(output.dtype))
    network.train()(network.examples(parts[0]).ids).sum().backward()
    network.scores(parts[0])
    assert dtypes == [torch.bfloat16, torch.float32]
    assert layer.weight.dtype == torch.float32 and layer.weight.grad.abs().sum() > 0
