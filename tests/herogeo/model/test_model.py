import io
import json
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from herogeo.model.model import BUNDLED
from herogeo.model.verdicts import probabilities_of

STORED = Path(__file__).parents[2] / "stored"


def test_raw_text_and_its_corpus_give_the_same_vectors_in_any_batch(model, corpus):
    documents = read_corpus(corpus)
    together = model.embed(documents.rows["text"])
    assert together.shape == (len(documents), 32) and together.dtype == np.float32
    assert np.array_equal(together, model.embed_trees(documents.trees))
    assert np.array_equal(
        together[:20], np.concatenate([model.embed([text]) for text in documents.rows["text"][:20]])
    )


def test_a_blank_text_keeps_its_row(model, caplog):
    texts = pd.Series(["It rained.", " ", None, "It rained."], index=[9, 3, 1, 0])
    probabilities = model.predict_proba(texts)
    assert np.isnan(probabilities).all(axis=1).tolist() == [False, True, True, False]
    assert probabilities[0].tolist() == probabilities[3].tolist() and probabilities[0].sum() == pytest.approx(
        1
    )
    assert model.predict(texts).tolist()[1:] == ["", "", model.classes[probabilities[0].argmax()]]
    assert "text 1, text 2" in caplog.text
    assert model.embed([]).shape == (0, 32)


@pytest.mark.parametrize("texts", ["one string", [3], pd.DataFrame({"text": ["a"]})])
def test_only_a_list_of_texts_will_do(model, texts):
    with pytest.raises(InputError, match="text"):
        model.embed(texts)


def test_a_model_is_never_overwritten(model, model_folder):
    with pytest.raises(InputError, match="never overwritten"):
        model.save(model_folder)


def test_a_damaged_or_newer_model_says_so(model_folder, tmp_path):
    copy = Path(shutil.copytree(model_folder, tmp_path / "model"))
    (copy / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        herogeo.load(copy)
    (copy / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer herogeo"):
        herogeo.load(copy)


@pytest.mark.parametrize(
    "name", sorted(model.parent.relative_to(STORED).as_posix() for model in STORED.rglob("model"))
)
def test_files_of_every_released_format_still_give_their_answers(name):
    folder = STORED / name
    model = herogeo.load(folder / "model")
    documents = read_corpus(STORED / Path(name).parts[0] / "corpus")
    expected = pd.read_csv(folder / "predictions.csv")
    assert documents.rows["id"].tolist() == expected["id"].tolist()
    np.testing.assert_allclose(probabilities_of(model, documents), expected[["p_fake", "p_real"]], atol=1e-5)
    if model.recipe.method == "hero":
        embeddings = pd.read_csv(folder / "embeddings.csv", index_col="id")
        np.testing.assert_allclose(model.embed_trees(documents.trees), embeddings, atol=1e-5)


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("app(['--help'], standalone_mode=False)", {"torch", "numba", "pandas"}),
        ("app(['parse', 'a.txt'], standalone_mode=False)", {"torch"}),
        (
            "app(['predict', 'a.txt', '--model', model], standalone_mode=False)",
            {"torch_geometric", "sklearn"},
        ),
        ("app(['embed', 'a.txt', '--model', model], standalone_mode=False)", {"torch_geometric", "sklearn"}),
    ],
)
def test_slow_imports_are_left_until_needed(model_folder, tmp_path, program, unwanted):
    (tmp_path / "a.txt").write_text("It rained.")
    script = f"import sys; from herogeo.cli import app; model = sys.argv[1]; {program}; print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script, model_folder], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    imported = set(printed.stdout.splitlines()[-1].split())
    assert "herogeo.cli" in imported and not imported & unwanted


def test_the_bundled_model_needs_no_folder_and_reads_accents_either_way(cli):
    examples = Path(__file__).parents[3] / "examples/articles"
    assert pd.read_csv(io.StringIO(cli("predict", examples).out))["label"].tolist() == ["real", "fake"]
    text = "Beyoncé and José met the café's owner in São Paulo."
    first, second = herogeo.load().predict_proba([text, unicodedata.normalize("NFD", text)])
    assert first.tolist() == second.tolist()
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) < 25_000_000


def test_one_changed_byte_in_any_file_is_noticed(model_folder, tmp_path):
    for name in ("weights.safetensors", "ngrams.safetensors", "network.json"):
        copy = Path(shutil.copytree(model_folder, tmp_path / name))
        content = bytearray((copy / name).read_bytes())
        content[-9] ^= 1
        (copy / name).write_bytes(content)
        with pytest.raises(InputError, match=f"damaged.*{name}"):
            herogeo.load(copy)


@pytest.mark.parametrize(
    ("text", "is_judged"),
    [
        ("<script>var the = 'english words of this page';</script>Der Rat hat die Brücke gesperrt.", False),
        ("<p>12345 &amp; 678</p>", False),
        ("\u200b".join("The council closed the bridge on Friday."), True),
    ],
)
def test_what_no_reader_sees_decides_no_status(model, text, is_judged):
    assert bool(model.predict([text])[0]) == is_judged


@pytest.mark.parametrize(
    ("edit", "value"), [("classes", ["real", "fake"]), ("temperature", -1), ("temperature", 2)]
)
def test_an_edited_model_is_refused(model_folder, tmp_path, edit, value):
    copy = Path(shutil.copytree(model_folder, tmp_path / "model"))
    (copy / "model.json").write_text(
        json.dumps(json.loads((copy / "model.json").read_text()) | {edit: value})
    )
    with pytest.raises(InputError, match="not as it was saved"):
        herogeo.load(copy)


def test_a_mapping_is_not_taken_for_texts(model):
    with pytest.raises(InputError, match="list of texts"):
        model.embed({"a": "text"})


def test_the_bundled_verdict_is_near_even_on_one_plain_sentence_with_or_without_a_link():
    texts = ["Vaccines do not cause autism.", "Vaccines do not cause autism. https://t.co/Ab3"]
    plain, linked = herogeo.load().predict_proba(texts)[:, 0]
    assert abs(plain - 0.5) < 0.1 and abs(plain - linked) < 0.04
