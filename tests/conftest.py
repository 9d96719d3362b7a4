import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.readers import read_input
from herogeo.cli import main

UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, max_examples=40, database=None, **UNTIMED)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("HEROGEO_LEAVES", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HEROGEO_DATA"):
        pytest.skip("HEROGEO_DATA is not set")
    return Path(os.environ["HEROGEO_DATA"])


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """The bundled sample, parsed."""
    folder = tmp_path_factory.mktemp("sample") / "corpus"
    preprocess(read_input("sample"), folder, workers=1)
    return folder


@pytest.fixture(scope="session")
def model_folder(corpus):
    herogeo.train(corpus, herogeo.recipe(dim=32, epochs=8)).save(corpus.parent / "model")
    return corpus.parent / "model"


@pytest.fixture(scope="session")
def model(model_folder):
    return herogeo.load(model_folder)


@pytest.fixture(scope="session")
def tiny_encoder(corpus, tmp_path_factory):
    """A random transformer, in a folder as the hub lays it out."""
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    cutter, folder = Tokenizer(models.BPE(unk_token="?")), tmp_path_factory.mktemp("encoder")
    cutter.pre_tokenizer = pre_tokenizers.Whitespace()
    cutter.train_from_iterator(
        read_corpus(corpus).rows["text"][::8], trainers.BpeTrainer(vocab_size=300, special_tokens=["_", "?"])
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=cutter, pad_token="_").save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 6, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.set_seed(0)
    transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=300, **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs a command in a scratch folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["herogeo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run
