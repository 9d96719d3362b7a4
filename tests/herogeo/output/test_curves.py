from pathlib import Path

import pandas as pd
import pytest

import herogeo
from data_pipeline.errors import InputError
from herogeo.cli.curves import curves
from herogeo.output.curves import learning_curves, plot_curves

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("folder", ["format-1/model", "format-3/model", "format-3/lstm/model"])
def test_the_table_and_the_plot_hold_each_epochs_record(folder):
    model = herogeo.load(STORED / folder)
    table, history = learning_curves(model), model.training["history"]
    assert table["training_loss"].tolist() == [epoch["loss"] for epoch in history]
    assert table["validation_macro_f1"].tolist() == [epoch["validation"]["macro_f1"] for epoch in history]
    assert table["epoch"][table["kept"]].tolist() == [model.training["best_epoch"]]
    loss, scores = plot_curves(table).axes
    assert list(loss.lines[0].get_ydata()) == table["training_loss"].tolist()
    assert list(scores.lines[0].get_ydata()) == table["validation_macro_f1"].tolist()


def test_the_command_prints_and_writes(tmp_path, capsys):
    folder = STORED / "format-3/lstm/model"
    curves(str(folder), [tmp_path / "curves.csv", tmp_path / "curves.svg"])
    assert "validation_macro_f1" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "curves.csv"), learning_curves(herogeo.load(folder)))
    assert "<svg" in (tmp_path / "curves.svg").read_text()
    with pytest.raises(InputError, match=r"\.svg or \.pdf"):
        curves(str(folder), [tmp_path / "first.csv", tmp_path / "curves.gif"])
    assert not (tmp_path / "first.csv").exists()


def test_a_model_without_epochs_says_so():
    with pytest.raises(InputError, match="tfidf model has no epochs"):
        learning_curves(herogeo.load(STORED / "format-3/tfidf/model"))
