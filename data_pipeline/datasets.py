"""Data sets known by name: read from the folder `HEROGEO_DATA`, or downloaded and checked."""

import hashlib
import json
import os
import re
import tarfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import read_brackets
from data_pipeline.parsing import ParserInfo
from data_pipeline.tree import EDU_LABEL, Tree

_HERE = Path(__file__).parent
_RECOVERY_URL = (
    "https://raw.githubusercontent.com/apurvamulay/ReCOVery/"
    "f0ddb61a7c02523975dca65db0f1a89e72478a85/dataset/recovery-news-data.csv"
)
_RECOVERY_SHA256 = "9b63044e77d4a8d9b8e1d283daf63a338ef3dd4c28bd2ac10121759aabc74982"
_TREES_COMMIT = "914b549984c2018645b540264a8d87a5a998e7e0"
_TREES_URL = f"https://github.com/Code4Graph/HERO/archive/{_TREES_COMMIT}.tar.gz"
# Of the tree files themselves: GitHub does not promise the same bytes for an archive twice.
_TREES_SHA256 = "e303abb7e8f1346be839af1b88aa59957ab4c00deecaa51dc49c74c018f205bf"


def read_dataset(name: str) -> Documents:
    return DATASETS[name]()


def _sample() -> Documents:
    return Documents("the bundled sample", pd.read_csv(_HERE / "sample/articles.csv", dtype=str))


def _recovery() -> Documents:
    file = _locate("news/recovery/recovery-news-data.csv.gz", _RECOVERY_URL, _RECOVERY_SHA256)
    news = pd.read_csv(file, dtype=str, keep_default_na=False)
    listed = json.loads((_HERE / "recovery_split.json").read_text())
    splits = {str(number): split for split, numbers in listed.items() for number in numbers}
    rows = pd.DataFrame(
        {
            "id": news.news_id,
            "text": news.title + "\n\n" + news.body_text,
            "label": news.reliability.map({"0": "fake", "1": "real"}),
            "group": news.publisher,
            "split": [splits.get(number, "train") for number in news.news_id],
        }
    )
    others = ["url", "publish_date", "author", "title", "image", "political_bias", "country"]
    return Documents("recovery", rows.join(news[others]))


def _recovery_trees() -> Documents:
    rows = _recovery().rows.query("split != 'unused'").reset_index(drop=True)
    files = _authors_tree_files()
    trees = [_join(files["RST", int(number) + 1], files["CGF", int(number) + 1]) for number in rows["id"]]
    rows["text"] = [" ".join(tree.words) for tree in trees]
    return Documents(
        "recovery-trees", rows, list(trees), ParserInfo("hero-authors", _TREES_COMMIT[:12], "sentence")
    )


def _authors_tree_files() -> dict[tuple[str, int], str]:
    """The HERO authors' discourse (RST) and phrase structure (CGF) files, by kind and number."""
    archive = _locate("news/recovery/hero-trees.tar.gz", _TREES_URL, None)
    with tarfile.open(archive) as tar:
        files = {
            (match[1], int(match[2])): file.read()
            for member in tar
            if (match := re.search(r"strtree_(RST|CGF)/(?:\w+/)?news_(\d+)\.txt$", member.name))
            and (file := tar.extractfile(member))
        }
    if hashlib.sha256(b"".join(files[key] for key in sorted(files))).hexdigest() != _TREES_SHA256:
        raise InputError(f"{archive} does not hold the authors' trees as published. Delete it and try again.")
    return {key: data.decode("latin-1") for key, data in files.items()}


def _join(discourse: str, syntax: str) -> Tree:
    # By printed number, the last one winning: one file lists six stray EDUs before its own.
    units = dict(re.findall(r"^(\d+): \(ROOT(.*)$", syntax, re.MULTILINE))
    (tree,) = read_brackets(re.sub(r"\( EDU (\d+) \)", lambda edu: f"({EDU_LABEL}{units[edu[1]]}", discourse))
    assert tree is not None
    return tree


def _locate(relative: str, url: str, sha256: str | None) -> Path:
    if folder := os.environ.get("HEROGEO_DATA"):
        if not (file := Path(folder, relative)).is_file():
            raise InputError(f"{file} is missing. Put it there, or unset HEROGEO_DATA to download it.")
        return file
    import pooch

    try:
        return Path(pooch.retrieve(url, sha256, path=pooch.os_cache("herogeo"), progressbar=True))
    except (OSError, ValueError) as error:
        raise InputError(
            f"could not download {url} ({type(error).__name__}). "
            f"Check the connection, or set HEROGEO_DATA to a folder that holds {relative}."
        ) from error


DATASETS: dict[str, Callable[[], Documents]] = {
    "sample": _sample,
    "recovery": _recovery,
    "recovery-trees": _recovery_trees,
}
