from pathlib import Path

import numpy as np
import pytest

import herogeo
from data_pipeline.parsing import Parsing
from herogeo import InputError


@pytest.mark.parametrize(
    ("setting", "given", "expected"),
    [
        ("ngrams", "False", False),
        ("ngrams", np.True_, True),
        ("epochs", "3", 3),
        ("epochs", np.int64(3), 3),
        ("epochs", 3.0, 3),
        ("lr", "1e-3", 0.001),
        ("clip", 0, 0.0),
        ("vectors", Path("a.txt"), "a.txt"),
    ],
)
def test_a_setting_becomes_its_own_plain_type(setting, given, expected):
    found = getattr(herogeo.recipe(**{setting: given}), setting)
    assert found == expected and type(found) is type(expected)


@pytest.mark.parametrize(
    ("setting", "given"),
    [
        ("ngrams", "perhaps"),
        ("ngrams", 2),
        ("epochs", 2.9),
        ("epochs", "2.9"),
        ("epochs", True),
        ("lr", "nan"),
        ("clip", -1),
        ("word_dropout", 1),
        ("vectors", 3),
    ],
)
def test_a_setting_is_never_guessed(setting, given):
    with pytest.raises(InputError, match=setting.replace("_", ".")):
        herogeo.recipe(**{setting: given})


@pytest.mark.parametrize("settings", [{"parser": "spacy"}, {"units": "sentences"}])
def test_an_unknown_way_of_parsing_is_refused(settings):
    with pytest.raises(InputError, match="is one of"):
        Parsing(**settings)


@pytest.mark.parametrize("settings", [{"dim": 32}, {"aggregator": "attention"}, {"vectors": "glove"}])
def test_a_setting_that_the_pretrained_encoder_lacks_trains_from_scratch(settings):
    assert herogeo.recipe(**settings) == herogeo.recipe(pretrained=False, **settings)
    assert herogeo.recipe(variant="level").pretrained and not herogeo.recipe("paper").pretrained
