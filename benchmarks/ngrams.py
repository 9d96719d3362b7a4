"""Seconds to fit the n-gram term on a corpus, to score it, and to look its words up in the bundled lexicon.

    herogeo preprocess constraint --out corpus
    python benchmarks/ngrams.py corpus --threads 1
    python benchmarks/ngrams.py corpus --threads 2

The trees are read and the kernels compiled beforehand. Caches of words are empty for fitting, and hold what
fitting left for the rest.
"""

import argparse
import json
import time
from itertools import repeat

import numpy as np

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.tree import chunks
from herogeo.engines.threads import use_threads
from herogeo.hero.ngrams.fitting import fit_ngrams


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    use_threads(options.threads)
    documents = read_corpus(options.corpus).labelled()
    trees = list(documents.parsed_trees())
    gold = np.unique(documents.rows["label"], return_inverse=True)[1]
    folds = np.arange(len(trees)) % 5
    no_features = repeat(np.zeros(0))
    lexicon = herogeo.load().method.network.words.lexicon
    batches = [{word for tree in chunk for word in tree.words} for chunk in chunks(trees)]
    fit_ngrams([trees[:10]], no_features, np.arange(10) % 2, folds[:10], 0)

    def report(name, work):
        wall = time.perf_counter()
        cpu = time.process_time()
        result = work()
        seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        print(json.dumps({"step": name} | {clock: round(value, 2) for clock, value in seconds.items()}))
        return result

    term, _ = report("fit", lambda: fit_ngrams([trees], no_features, gold, folds, 0))
    report("logits", lambda: term.logits(trees, no_features))
    report("extend the lexicon", lambda: lexicon.extended(tree.words for tree in trees))
    report("look words up", lambda: [lexicon.bags(words) for words in batches])


if __name__ == "__main__":
    main()
