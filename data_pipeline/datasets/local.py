"""Data sets that are never downloaded."""

import os
from pathlib import Path

import pandas as pd

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError

_MMCOVID_URL = "https://drive.google.com/drive/folders/1gd4AvT6BxPRtymmNd9Z7ukyaVhae5s7U"


def sample() -> Documents:
    """The bundled articles, which are invented, model-written and model-labelled."""
    file = Path(__file__).parents[1] / "sample/articles.csv"
    return Documents("the bundled sample", pd.read_csv(file, dtype=str))


def mmcovid_file() -> Path:
    """The largest export of MM-COVID under the folder `HEROGEO_DATA`."""
    folder = os.environ.get("HEROGEO_DATA")
    if not (files := list(Path(folder, "news/mmcovid").glob("news_collection*.json*")) if folder else []):
        raise InputError(
            f"MM-COVID cannot be fetched for you. Download news_collection.json from {_MMCOVID_URL}, "
            "and name that file as the input, or put it in news/mmcovid under the folder HEROGEO_DATA."
        )
    return max(files, key=lambda file: file.stat().st_size)
