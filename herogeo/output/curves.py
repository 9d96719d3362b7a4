"""A trained model's learning curves, as a table and as a plot."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from data_pipeline.errors import InputError
from data_pipeline.storage.outputs import writing
from data_pipeline.storage.table_files import checked_suffix
from herogeo.output.result_tables import RESULT_SUFFIXES, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from herogeo.model.model import Model

CURVE_SUFFIXES = (*RESULT_SUFFIXES, ".png", ".svg", ".pdf")
#: The validation scores that are plotted, each with its name in the legend and its marker.
_PLOTTED = {"validation_macro_f1": ("macro-F1", "o"), "validation_auc": ("ROC AUC", "s")}
_SCORES = ("macro_f1", "micro_f1", "balanced_accuracy", "auc")


def learning_curves(model: "Model") -> pd.DataFrame:
    """A row for each epoch of the model's training.

    The columns are `epoch`, `training_loss`, the validation scores (such as `validation_macro_f1`) and
    `kept`, which is true for the epoch whose weights the model has. The scores are the network's own:
    HERO's n-gram term is fitted after the last epoch, and is not in them.
    """
    if not (history := model.training.get("history")):
        raise InputError(f"this {model.recipe.method} model has no epochs on record, so it has no curves.")
    rows = [
        {"epoch": epoch["epoch"], "training_loss": epoch["loss"]}
        | {f"validation_{name}": epoch.get("validation", {}).get(name) for name in _SCORES}
        | {"kept": epoch["epoch"] == model.training.get("best_epoch", len(history))}
        for epoch in history
    ]
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def plot_curves(curves: pd.DataFrame) -> "Figure":
    """What `learning_curves` gave, as a matplotlib figure: the loss beside the validation scores."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(8, 3), layout="constrained")
    loss, scores = figure.subplots(1, 2, sharex=True)
    loss.plot("epoch", "training_loss", data=curves, marker="o", markersize=3, color="0.2")
    for column in curves.columns.intersection(list(_PLOTTED)):
        label, marker = _PLOTTED[column]
        scores.plot("epoch", column, data=curves, marker=marker, markersize=3, label=label)
    for axes, title in ((loss, "training loss"), (scores, "validation score")):
        for epoch in curves["epoch"][curves["kept"]]:
            axes.axvline(epoch, color="0.6", linestyle=":", label="kept epoch", zorder=0)
        axes.set(xlabel="epoch", ylabel=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    scores.legend(frameon=False)
    return figure


def write_curves(curves: pd.DataFrame, path: Path, force: bool = False) -> None:
    """Write a table (`.csv`, `.md`, `.tex`) or a plot (`.png`, `.svg`, `.pdf`), as the name says."""
    suffix = checked_suffix(path, CURVE_SUFFIXES)
    if suffix in RESULT_SUFFIXES:
        return write_table(curves, path, force)
    with writing(path, force) as staged:
        plot_curves(curves).savefig(staged, format=suffix[1:], dpi=200)
