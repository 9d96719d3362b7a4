"""ReCOVery, and the HERO authors' trees of it."""

import json
import re
from pathlib import Path

import pandas as pd

from data_pipeline.datasets.published import published_files, published_table
from data_pipeline.documents import Documents
from data_pipeline.formats.brackets import read_brackets
from data_pipeline.parsing import ParserInfo
from data_pipeline.tree import EDU_LABEL, Tree

_TREES_COMMIT = "914b549984c2018645b540264a8d87a5a998e7e0"


def recovery() -> Documents:
    """The articles, with the HERO authors' split and five folds that share no publisher."""
    news = published_table(
        "news/recovery/recovery-news-data.csv.gz",
        "apurvamulay/ReCOVery/f0ddb61a7c02523975dca65db0f1a89e72478a85",
        "dataset/recovery-news-data.csv",
        "9b63044e77d4a8d9b8e1d283daf63a338ef3dd4c28bd2ac10121759aabc74982",
    )
    splits, folds = map(_parts_by_id, ("recovery_split.json", "recovery_folds.json"))
    rows = pd.DataFrame(
        {
            "id": news.news_id,
            "text": news.title + "\n\n" + news.body_text,
            "label": news.reliability.map({"0": "fake", "1": "real"}),
            "group": news.publisher,
            "split": [splits.get(number, "train") for number in news.news_id],
            "fold": [folds.get(number, "") for number in news.news_id],
        }
    )
    others = ["publisher", "url", "publish_date", "author", "title", "image", "political_bias", "country"]
    return Documents("recovery", rows.join(news[others]))


def recovery_trees() -> Documents:
    """The articles in the authors' split, as the trees that they published."""
    rows = recovery().rows.query("split != 'unused'").reset_index(drop=True)
    # RST files hold the discourse trees, and CGF files the phrase structure.
    files = published_files(
        "news/recovery/hero-trees.tar.gz",
        f"Code4Graph/HERO/{_TREES_COMMIT}",
        r"strtree_(RST|CGF)/(?:\w+/)?news_(\d+)\.txt$",
        "e303abb7e8f1346be839af1b88aa59957ab4c00deecaa51dc49c74c018f205bf",
    )
    trees = [
        _join(*(files[kind, int(number) + 1].decode("latin-1") for kind in ("RST", "CGF")))
        for number in rows["id"]
    ]
    rows["text"] = [" ".join(tree.words) for tree in trees]
    return Documents(
        "recovery-trees", rows, list(trees), ParserInfo("hero-authors", _TREES_COMMIT[:12], "sentence")
    )


def _parts_by_id(name: str) -> dict[str, str]:
    listed = json.loads(Path(__file__).with_name(name).read_text())
    return {str(number): part for part, numbers in listed.items() for number in numbers}


def _join(discourse: str, syntax: str) -> Tree:
    # Of two EDUs with one number, the later counts: one file lists six stray EDUs before its own.
    units = dict(re.findall(r"^(\d+): \(ROOT(.*)$", syntax, re.MULTILINE))
    (tree,) = read_brackets(re.sub(r"\( EDU (\d+) \)", lambda edu: f"({EDU_LABEL}{units[edu[1]]}", discourse))
    assert tree is not None
    return tree
