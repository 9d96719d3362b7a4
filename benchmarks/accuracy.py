"""A recipe beside TF-IDF, with the score of each of its parts, and paired intervals.

    herogeo preprocess recovery --out corpus
    python benchmarks/accuracy.py corpus [--folds] [--seeds 0 1 2] [--set readout=root]

With --folds, five folds that share no publisher are scored and pooled. In each, HERO picks its mix on
publishers held out of the other four. Finished runs are kept in --keep, and not run again: empty it when
the code changes.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.storage.digests import digest
from herogeo.learning.metrics import softmax
from herogeo.scoring.comparison import summarise


def parts(known, new, recipe):
    """Probabilities from the whole model, and from its tree and its n-grams alone."""
    model = herogeo.train(known, recipe)
    found = {"whole": model.probabilities(new)}
    if recipe.ngrams:
        tree = model.network.scores(new)
        found |= {"tree": softmax(tree), "n-grams": softmax(model.method.scores(new) - tree)}
    return found


def pooled(documents, fold, recipe, keep):
    rest = documents if fold.min() < 0 else replace(documents, rows=documents.rows.assign(split="train"))
    runs = []
    for number in range(fold.max() + 1):
        file = keep / f"{recipe.method}-{digest(documents.digest(), fold, number, recipe)}.npz"
        if not file.exists():
            started = time.process_time()
            np.savez(file, **parts(rest.where(fold != number), documents.where(fold == number), recipe))
            seconds = time.process_time() - started
            print(f"{recipe.method}, fold {number}: {seconds:.0f} CPU seconds", file=sys.stderr)
        runs.append(np.load(file))
    order = np.argsort(np.argsort(fold[fold >= 0], kind="stable"))
    return {part: np.concatenate([run[part] for run in runs])[order] for part in runs[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--folds", action="store_true")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="changes to the recipe")
    parser.add_argument("--keep", type=Path, default=Path("build/accuracy"))
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)
    documents = read_corpus(options.corpus)
    documents = documents.where(documents.rows["split"] != "unused")
    rows = documents.rows
    fold = np.where(rows["split"] == "test", 0, -1)
    if options.folds:
        folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
        for number, (_, places) in enumerate(folds.split(rows, rows["label"] == "real", rows["group"])):
            fold[places] = number
    runs = {"tfidf": [pooled(documents, fold, herogeo.recipe(method="tfidf"), options.keep)["whole"]]}
    for seed in options.seeds:
        recipe = herogeo.recipe(seed=seed, **dict(change.split("=") for change in options.set))
        for part, probabilities in pooled(documents, fold, recipe, options.keep).items():
            runs.setdefault(part, []).append(probabilities)
    for row in summarise(documents, fold, runs):
        print(json.dumps(row))


if __name__ == "__main__":
    main()
