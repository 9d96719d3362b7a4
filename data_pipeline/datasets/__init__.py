"""Data sets known by name: read from the folder `HEROGEO_DATA`, or downloaded and checked."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_pipeline.datasets.news import coaid, constraint, fakenewsnet, liar
from data_pipeline.datasets.recovery import recovery, recovery_trees
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError

_MMCOVID_URL = "https://drive.google.com/drive/folders/1gd4AvT6BxPRtymmNd9Z7ukyaVhae5s7U"


def read_dataset(name: str) -> Documents:
    return DATASETS[name]()


def _sample() -> Documents:
    file = Path(__file__).parents[1] / "sample/articles.csv"
    return Documents("the bundled sample", pd.read_csv(file, dtype=str))


def _mmcovid() -> Documents:
    from data_pipeline.readers import read_input  # which imports this module

    folder = os.environ.get("HEROGEO_DATA")
    if not (files := list(Path(folder, "news/mmcovid").glob("news_collection*.json*")) if folder else []):
        raise InputError(
            f"MM-COVID cannot be fetched for you. Download news_collection.json from {_MMCOVID_URL}, "
            "and name that file as the input, or put it in news/mmcovid under the folder HEROGEO_DATA."
        )
    return replace(read_input(max(files, key=lambda file: file.stat().st_size)), name="mmcovid")


DATASETS: dict[str, Callable[[], Documents]] = {
    "sample": _sample,
    "recovery": recovery,
    "recovery-trees": recovery_trees,
    "constraint": constraint,
    "liar": liar,
    "coaid": coaid,
    "fakenewsnet": fakenewsnet,
    "mmcovid": _mmcovid,
}
