"""Score the bundled model. HEROGEO_DATA must name the folder of data that docs/bundled-card.md lists.

python benchmarks/bundled_model/score.py verdict
python benchmarks/bundled_model/score.py probes [MODEL]
    python benchmarks/bundled_model/score.py few-labels
python benchmarks/bundled_model/score.py typography CORPUS [MODEL]
"""

import html
import json
import os
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GroupShuffleSplit, PredefinedSplit, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.parser.draft import Tokens
from data_pipeline.parser_training import treebanks
from data_pipeline.readers import read_input

DATA = Path(os.environ["HEROGEO_DATA"])
LINK = "https://www.healthdaily.info/2021/report?id=7"
CHANGES = {
    "straight quotes": lambda text: text.translate(str.maketrans("“”‘’", "\"\"''")),
    "dashes": lambda text: text.replace("—", "--").replace("–", "-"),
    "entities": lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
    "double spaces": lambda text: text.replace(" ", "  "),
    "no-break spaces": lambda text: text.replace(" the ", "\xa0the\xa0"),
    "zero-width characters": lambda text: text.replace("e ", "e\u200b "),
    "paragraph tags": lambda text: "".join(f"<p>{line}</p>" for line in text.splitlines()),
    "hard wrapping": lambda text: "\n".join(textwrap.fill(line, 72) for line in text.splitlines()),
}


def probe(name):
    return pd.read_parquet(DATA / f"probes/{name}.parquet")


def tested(name):
    return read_input(name).rows.query("split == 'test'")


def gum():
    documents = [one for part in ("train", "dev", "test") for one in treebanks.gum(DATA / "treebanks", part)]
    return [" ".join(Tokens.spaced(one.words, one.gaps).text() for one in own.sentences) for own in documents]


def verdict():
    model = herogeo.load()
    ordinary = {"GUM": gum(), "c50": probe("c50").text[::5], "onestop": probe("onestop").text}
    for name, texts in ordinary.items():
        yield {"corpus": name, "n": len(texts), "called_fake": np.mean(model.predict(texts) == "fake")}
    webis, liar = probe("webis"), tested("liar")
    webis = webis[webis.veracity.isin(["mostly true", "mostly false"])]
    liar = liar[liar.label.isin(["true", "false", "pants-fire"])]
    labelled = {
        "ReCOVery, test": tested("recovery"),
        "Constraint, test": tested("constraint"),
        "LIAR, test": liar.assign(label=np.where(liar.label == "true", "real", "fake")),
        "politifact": probe("politifact"),
        "webis": webis.assign(label=np.where(webis.veracity == "mostly true", "real", "fake")),
        "CoAID": read_input("coaid").rows,
    }
    for name, rows in labelled.items():
        fake = model.predict_proba(rows.text)[:, 0]
        judged, gold = ~np.isnan(fake), (rows.label == "fake").to_numpy()
        some = np.flatnonzero(judged)[:: len(rows) // 150]
        linked = model.predict_proba(rows.text.iloc[some] + f" {LINK}")[:, 0]
        yield {
            "corpus": name,
            "n": len(rows),
            "judged": judged.mean(),
            "macro_f1": f1_score(gold[judged], fake[judged] > 0.5, average="macro"),
            "auc": roc_auc_score(gold[judged], fake[judged]),
            "sure_and_wrong": np.mean(abs(fake - gold)[judged] > 0.8),
            "moved_by_a_link": np.nanmean(abs(linked - fake[some])),
        }


def probe_tasks():
    """Each task's name, its rows, and its pairs of training and test places."""
    recovery = read_input("recovery").rows.query("split != 'unused'")
    yield "recovery", recovery, PredefinedSplit(recovery.fold.astype(int)).split()
    tasks = {name: probe(name) for name in ("c50", "webis", "onestop", "politifact")}
    tasks["constraint"] = read_input("constraint").rows.query("split != 'validation'")
    for name, rows in tasks.items():
        if "split" in rows:
            yield name, rows, PredefinedSplit(np.where(rows.split == "test", 0, -1)).split()
        else:
            kind = StratifiedGroupKFold if "group" in rows else StratifiedKFold
            yield name, rows, kind(5, shuffle=True, random_state=0).split(rows, rows.label, rows.get("group"))


def probes(folder=None):
    """A ridge classifier on the whole embeddings, and on the network's block of them."""
    model = herogeo.load(folder)
    ridge = make_pipeline(
        StandardScaler(), RidgeClassifierCV([1, 10, 100, 300, 1000, 3000], class_weight="balanced")
    )
    widths = {"whole": model.dim, "network": model.network.readout.settings["widths"][0]}
    for name, rows, folds in probe_tasks():
        vectors, labels = np.nan_to_num(model.embed(rows.text)), rows.label.to_numpy(str)
        folds, scores = list(folds), {}
        gold = np.concatenate([labels[test] for _, test in folds])
        for block, width in widths.items():
            own = vectors[:, :width]
            guessed = [ridge.fit(own[train], labels[train]).predict(own[test]) for train, test in folds]
            scores[block] = f1_score(gold, np.concatenate(guessed), average="macro")
        yield {"task": name} | scores


def few_labels():
    """Ten draws of 100 training documents. Both classifiers are scored on other groups' documents."""
    model = herogeo.load()
    tasks = {name: probe(name) for name in ("webis", "onestop", "politifact")}
    tasks |= {"recovery": read_input("recovery").rows, "constraint": read_input("constraint").rows[::4]}
    words = {"lowercase": False, "token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2), "min_df": 2}
    tfidf = make_pipeline(TfidfVectorizer(**words, sublinear_tf=True), LinearSVC(class_weight="balanced"))
    for name, rows in tasks.items():
        labels, found = rows.label.to_numpy(str), {"herogeo": [], "tfidf": []}
        groups = rows.get("group", np.arange(len(rows)))
        inputs = {"herogeo": np.nan_to_num(model.embed(rows.text)), "tfidf": rows.text.to_numpy(object)}
        classifiers = {"herogeo": LogisticRegression(C=0.1, class_weight="balanced"), "tfidf": tfidf}
        random = np.random.default_rng(0)
        for pool, rest in GroupShuffleSplit(10, test_size=0.4, random_state=0).split(rows, groups=groups):
            train, test = random.permutation(pool)[:100], random.permutation(rest)[:400]
            for method, given in inputs.items():
                guessed = classifiers[method].fit(given[train], labels[train]).predict(given[test])
                found[method].append(f1_score(labels[test], guessed, average="macro"))
        yield {"task": name} | {method: np.mean(scores) for method, scores in found.items()}


def typography(corpus, folder=None):
    """How far each change moves the probabilities of 150 test texts, on average."""
    model, texts = herogeo.load(folder), read_corpus(corpus).rows.query("split == 'test'").text
    texts = texts[:: len(texts) // 150][:150]
    before = model.predict_proba(texts)[:, 0]
    yield {
        name: np.nanmean(abs(model.predict_proba(texts.map(change))[:, 0] - before))
        for name, change in CHANGES.items()
    }


if __name__ == "__main__":
    kind, *arguments = sys.argv[1:]
    kinds = {"verdict": verdict, "probes": probes, "few-labels": few_labels, "typography": typography}
    for row in kinds[kind](*arguments):
        rounded = {
            name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()
        }
        print(json.dumps(rounded), flush=True)
