"""PyG's loader and the scikit-learn transformer against the model's own methods, on one core.

    python benchmarks/reuse.py CORPUS MODEL [DOCUMENTS [BATCH_SIZE]]

Each figure is the best of three calls after a first one, in CPU time. Loading and collation are included.
"""

import sys
import time
import timeit

import torch
from torch_geometric.loader import DataLoader

import herogeo
from data_pipeline.corpus import read_corpus
from herogeo.tree_cache import CACHE


def compare(cases, words):
    """With the first case."""
    first = None
    for name, work in cases.items():
        seconds = min(timeit.repeat(work, timer=time.process_time, number=1, repeat=4)[1:])
        first = first or seconds
        print(f"{name:44} {seconds:6.2f} s {words / seconds:10,.0f} tokens a second {first / seconds:5.0%}")


@torch.no_grad()
def main(corpus, folder, count=256, batch_size=16):
    torch.set_num_threads(1)
    model, data = herogeo.load(folder), herogeo.TreeDataset(corpus)[: int(count)]
    trees, texts = list(read_corpus(corpus).parsed_trees()[: len(data)]), data.rows["text"]
    hero, embedder = herogeo.PretrainedEncoder(model).eval(), herogeo.HeroEmbedder(model).fit()
    encoder, table = hero.encoder, torch.randn(len(data.vocabulary), hero.encoder.dim)

    def loop(step):
        def work():
            for batch in DataLoader(data, int(batch_size)):
                step(batch)

        return work

    words = sum(len(tree.words) for tree in trees)
    parsed = {
        "model.embed_trees": lambda: model.embed_trees(trees),
        "DataLoader, HeroEncoder, a row a word": loop(lambda batch: encoder(table[batch.word_id], batch)),
        "DataLoader, HeroEncoder, table and ids": loop(lambda batch: encoder(table, batch, batch.word_id)),
        "DataLoader, PretrainedEncoder": loop(hero),
        "DataLoader alone": loop(len),
    }
    compare(parsed, words)
    raw = {
        "model.embed": lambda: model.embed(texts),
        "HeroEmbedder, new texts": lambda: (CACHE.clear(), embedder.transform(texts)),
    }
    compare(raw, words)


if __name__ == "__main__":
    main(*sys.argv[1:])
