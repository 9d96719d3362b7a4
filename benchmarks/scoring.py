"""What scoring costs, in CPU seconds.

python benchmarks/scoring.py copies            # splitting up to 100,000 posts, a third templated
python benchmarks/scoring.py compare CORPUS     # herogeo.compare against cross_val_predict, in five folds
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from data_pipeline.splits import families, make_split
from data_pipeline.splits.copies import with_signatures
from herogeo.scoring.comparison import compare


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def posts(count):
    """Posts of 30 words from a Zipf vocabulary. In a third of them, all but four words are one template's."""
    generator = np.random.default_rng(0)
    words = generator.zipf(1.2, (count, 30)) % 50_000
    words[::3, :26] = np.arange(26)
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    return pd.DataFrame({"text": texts, "label": generator.integers(2, size=count)})


def copies():
    make_split(posts(100))
    for count in (12_500, 25_000, 50_000, 100_000):
        rows, hashing = timed(with_signatures, posts(count))
        _, splitting = timed(make_split, rows)
        largest = np.bincount(families(rows)).max() / count
        print(f"{count} posts: signatures {hashing:.1f} s, split {splitting:.1f} s, largest {largest:.0%}")


def overhead(corpus):
    estimator = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=2), LogisticRegression())
    folds = compare(corpus, {}, folds=5).folds

    def plain():
        rows = pd.read_parquet(corpus, columns=["id", "text", "label"]).merge(folds, on="id")
        texts, labels = rows["text"].tolist(), rows["label"].to_numpy(str)
        return cross_val_predict(
            estimator, texts, labels, cv=PredefinedSplit(rows["fold"]), method="predict_proba"
        )

    for _ in range(2):
        _, theirs = timed(plain)
        _, ours = timed(compare, corpus, {"estimator": estimator}, folds=5, fresh=True)
        print(f"cross_val_predict {theirs:.2f} s, compare {ours:.2f} s: {ours / theirs - 1:+.0%}")


if __name__ == "__main__":
    {"copies": copies, "compare": overhead}[sys.argv[1]](*sys.argv[2:])
