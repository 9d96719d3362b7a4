"""The default recipe beside TF-IDF on ReCOVery: on the authors' split, and with publishers held out.

    herogeo preprocess recovery --out corpus
    python benchmarks/accuracy.py corpus

The five folds share no publisher, and their predictions are pooled. In each, HERO picks its epoch on
publishers held out of the training part.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import herogeo
from data_pipeline.corpus import read_corpus
from herogeo.metrics import score


def tfidf(known, new, seed):
    words = TfidfVectorizer(
        lowercase=False, token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2, sublinear_tf=True
    )
    fitting = known.rows[known.rows["split"] == "train"]
    svm = make_pipeline(words, LinearSVC(class_weight="balanced", random_state=seed))
    svm.fit(fitting["text"], fitting["label"])
    return np.outer(svm.decision_function(new.rows["text"]), [-1, 1])


def hero(known, new, seed):
    model = herogeo.train(known, herogeo.recipe(seed=seed))
    return model.classify(model.embed_trees(new.trees))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    documents = read_corpus(parser.parse_args().corpus)
    documents = documents.where(documents.rows["split"] != "unused")
    rows = documents.rows
    gold, test = (rows["label"] == "real").to_numpy(int), (rows["split"] == "test").to_numpy()
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0).split(rows, gold, rows["group"])
    held_out = [np.isin(np.arange(len(rows)), places) for _, places in folds]
    unsplit = replace(documents, rows=rows.assign(split="train"))
    for method, seeds in ((tfidf, [0]), (hero, [0, 1, 2])):
        for seed in seeds:
            scores = score(gold[test], method(documents.where(~test), documents.where(test), seed))
            print(method.__name__, f"authors' split, seed {seed}:", json.dumps(scores), flush=True)
        pooled = np.zeros((len(rows), 2))
        for fold in held_out:
            pooled[fold] = method(unsplit.where(~fold), unsplit.where(fold), 0)
        print(method.__name__, "publishers held out, seed 0:", json.dumps(score(gold, pooled)), flush=True)


if __name__ == "__main__":
    main()
