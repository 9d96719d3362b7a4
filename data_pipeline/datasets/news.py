"""Constraint, LIAR, CoAID and FakeNewsNet."""

import csv
import json
import re
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from data_pipeline.datasets.published import headed, published_files, published_table
from data_pipeline.documents import Documents

_CONSTRAINT = "diptamath/covid_fake_news/030deba36d118c124709fd72d7d5f14c7bc69053"
_CONSTRAINT_FILES = {
    "Constraint_Train.csv": "441f3985bb76eb69d1e488cf292f80add96c4dddfa43ba7c060889607837ddce",
    "Constraint_Val.csv": "c610931d0641fe1d9b9495c453f99ae7aa45bf294c7db6333ec84ecebb0b6c3c",
    "english_test_with_labels.csv": "7152fc681884a22013218c5dd9a73c6fd99d4b084705723e1e49d18c97ca8281",
}
_LIAR = "thiagorainmaker77/liar_dataset/b6f55d759d525f7150637fcdbc2c517d049408b7"
_LIAR_FILES = {
    "train.tsv.gz": "23ef8cb7ff57b25c941100d0744039cebc595d65a67ea190f72b330a658d8c36",
    "valid.tsv": "8dd3d7ed1a11e78ed7df090c9eddb0f91147f895850c78d49dd7b4e88fd09a16",
    "test.tsv": "ee41e2c741e0019216952625145af8c4aa8c8d3057ec68284b134267bb845e6f",
}
#: Columns 8 to 12 are left out. They count the speaker's ratings, this statement's among them.
_LIAR_COLUMNS = {
    **dict(enumerate(["id", "label", "text", "subjects", "speaker", "job", "state", "party"])),
    13: "context",
}
_COAID = "cuilimeng/CoAID/d238224346781255e1e7e6ed8bc410c2b2e6329e"
_COAID_FILES = {
    ("05-01-2020", "Fake"): "0f812e011a689c88f1cd215e32b5e586161fab30a3a14d5355de2978b37cc4d8",
    ("05-01-2020", "Real"): "374cc58444688ac696df9c32afc2db9e74a76c611c9723ca76071a68427e11fb",
    ("07-01-2020", "Fake"): "008cfcbe14cc8fc62f204e5794ab6d01db5cd4c058cdf72874b337827629843b",
    ("07-01-2020", "Real"): "84152a5f28c5d9a249ee08a121eec75610d985be76bb1777b8d63d451dd29551",
    ("09-01-2020", "Fake"): "2f991fbdaba994ff1d435c944c69161dd4f146409905c2d77e39d65464bed160",
    ("09-01-2020", "Real"): "a0c4737fb3defe6b70b40a41ee2b831c254873a885ca1fc7234834459fad50e5",
    ("11-01-2020", "Fake"): "48d044a624c6b3fab543f6ccaf5bf053916dca3456c7eaddefca12c73e8fd9e7",
    ("11-01-2020", "Real"): "6ffbfe149c920e131dac8b99034da9409badb32784d1ff691304ce2ba1e6409e",
}
_SPLITS = ("train", "validation", "test")
_SHORT_HOSTS = {"politi.co": "politico", "abcn.ws": "abcnews", "goo.gl": ""}


def constraint() -> Documents:
    """The posts of Constraint@AAAI2021, with the published split."""
    parts = []
    for split, (file, sha256) in zip(_SPLITS, _CONSTRAINT_FILES.items(), strict=True):
        posts = published_table(f"news/constraint/{file}", _CONSTRAINT, f"data/{file}", sha256)
        # Each file numbers its posts from 1.
        parts.append(posts.assign(id=f"{split}-" + posts["id"], split=split))
    return Documents("constraint", pd.concat(parts, ignore_index=True).rename(columns={"tweet": "text"}))


def liar() -> Documents:
    """LIAR's statements in six classes, with the published split, grouped by speaker."""
    parts = []
    for split, (file, sha256) in zip(_SPLITS, _LIAR_FILES.items(), strict=True):
        layout = {"sep": "\t", "header": None, "quoting": csv.QUOTE_NONE}
        table = published_table(f"news/liar/{file}", _LIAR, file.removesuffix(".gz"), sha256, **layout)
        parts.append(table[list(_LIAR_COLUMNS)].rename(columns=_LIAR_COLUMNS).assign(split=split))
    rows = pd.concat(parts, ignore_index=True)
    return Documents("liar", rows.assign(id=rows["id"].str.removesuffix(".json"), group=rows["speaker"]))


def coaid() -> Documents:
    """CoAID's news. It has no groups: most fake items are from Facebook, which is not one publisher."""
    parts = []
    for (release, kind), sha256 in _COAID_FILES.items():
        file = f"{release}/News{kind}COVID-19.csv"
        news = published_table(f"news/coaid/{file}", _COAID, file, sha256)
        # The files' own numbers repeat across classes and releases.
        own = {
            "id": f"{release[:2]}-{kind.lower()}-" + news.iloc[:, 0],
            "text": list(map(headed, news["title"], news["content"])),
            "label": kind.lower(),
            "release": release,
        }
        parts.append(pd.DataFrame(own).join(news[["title", "type", "news_url", "publish_date"]]))
    return Documents("coaid", pd.concat(parts, ignore_index=True))


def fakenewsnet() -> Documents:
    """The articles of FakeNewsNet's first release, grouped by publisher."""
    files = published_files(
        "news/fakenewsnet/fakenewsnet-v1-news-content.tar.gz",
        "KaiDMML/FakeNewsNet/db2f9c0534eb8268df70f9149a4a3730d739d1ca",
        r"Data/(\w+)/(Fake|Real)NewsContent/\w+_(\d+)-Webpage\.json$",
        "ff1850c15d9bdab650fe450084546855805135a62f3b19cfca120ac1fd56b60c",
    )
    rows = [
        {
            "id": f"{checker}_{kind}_{number}",
            "text": headed(page["title"], page["text"]),
            "label": kind.lower(),
            "group": _publisher(page),
            "publisher": _publisher(page),
            "title": page["title"],
            "url": page.get("url", ""),
            "checker": checker,
        }
        for (checker, kind, number), page in zip(files, map(json.loads, files.values()), strict=True)
    ]
    return Documents("fakenewsnet", pd.DataFrame(rows))


def _publisher(page: dict[str, Any]) -> str:
    """One name for all of a publisher's hosts: `cnn` for cnn.it and money.cnn.com. "" if it is unknown."""
    address = page.get("canonical_link") or page.get("url", "")
    host = urlsplit(re.sub(r"^.*/web/\w+/", "", address)).hostname or ""  # past the Wayback Machine
    return _SHORT_HOSTS.get(host, re.sub(r"(\.go|\.co)?\.\w+$", "", host).rpartition(".")[2])
