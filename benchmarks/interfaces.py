"""The Python interfaces on small and large inputs, on one core, and the parser as a document grows.

    python benchmarks/interfaces.py CORPUS MODEL      # those of `preprocess recovery` and `train`

Each figure is the best of three calls after a first one.
"""

import json
import sys
import timeit
import tracemalloc
from pathlib import Path

import torch
from torch_geometric.loader import DataLoader

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.parser.tokens import draft
from data_pipeline.parsing import Parsing


def cost(work, words, repeat=3):
    work()
    seconds = min(timeit.repeat(work, number=1, repeat=repeat))
    return {
        "words": words,
        "milliseconds": round(1000 * seconds, 1),
        "words a second": round(words / seconds),
    }


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak >> 20


def main(corpus, model):
    torch.set_num_threads(1)
    documents, model, result = read_corpus(Path(corpus)), herogeo.load(model), {}
    texts, trees = list(documents.rows["text"]), documents.parsed_trees()
    typical = sorted(texts, key=len)[len(texts) // 2]
    cases = {"a headline": [documents.rows["title"][0]], "an article": [typical], "100 articles": texts[:100]}
    for name, some in cases.items():
        words = sum(len(text.split()) for text in some)
        result[f"model.embed, {name}"] = cost(lambda some=some: model.embed(some), words)
    words = sum(len(tree.words) for tree in trees[:256])
    result["model.embed_trees, 256 parsed articles"] = cost(lambda: model.embed_trees(trees[:256]), words)

    data = herogeo.TreeDataset(corpus)[:256]
    table, encoder = (
        torch.randn(len(data.vocabulary), 100),
        herogeo.HeroEncoder(100, "attribute", data.labels),
    )

    @torch.no_grad()
    def through_pyg():
        for batch in DataLoader(data, batch_size=16):
            encoder(table[batch.word_id], batch)

    result["DataLoader and HeroEncoder, the same"] = cost(through_pyg, words)
    running = " ".join(texts[:200]).split(" ")
    growing = {f"a report of {size} words": " ".join(running[:size]) for size in (10_000, 100_000)}
    growing |= {
        f"a sentence of {size} words": draft(" ".join(" ".join(running).split()[:size]), ["sentences"])
        for size in (2000, 20_000)
    }
    for name, source in growing.items():

        def parse(source=source):
            Parsing().parse([source])

        result[f"parse, {name}"] = cost(parse, int(name.split()[3]), 1) | {"megabytes": peak_megabytes(parse)}
    print("\n".join(f"{name}: {json.dumps(figures)}" for name, figures in result.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
