"""Data sets known by name: read from the folder `HEROGEO_DATA`, or downloaded and checked."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from data_pipeline.datasets.news import coaid, constraint, fakenewsnet, liar
from data_pipeline.datasets.recovery import recovery, recovery_trees
from data_pipeline.documents import Documents


def read_dataset(name: str) -> Documents:
    return DATASETS[name]()


def _sample() -> Documents:
    file = Path(__file__).parents[1] / "sample/articles.csv"
    return Documents("the bundled sample", pd.read_csv(file, dtype=str))


DATASETS: dict[str, Callable[[], Documents]] = {
    "sample": _sample,
    "recovery": recovery,
    "recovery-trees": recovery_trees,
    "constraint": constraint,
    "liar": liar,
    "coaid": coaid,
    "fakenewsnet": fakenewsnet,
}
