"""The Python interfaces on one core, from one post to many articles, and the parser as a document grows.

    python benchmarks/interfaces.py CORPUS MODEL      # those of `preprocess recovery` and `train`
    python benchmarks/interfaces.py posts [MODEL]     # only PyG's DataLoader on posts

Each figure is the least CPU time of three rounds after a first one.
A share is of the first speed in its group.
"""

import sys
import time
import timeit
import tracemalloc
from functools import partial

import numpy as np
import torch
from torch_geometric.loader import DataLoader

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.parser.tokens import draft
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_dataset
from herogeo.hero.tree_network import HeroNetwork
from herogeo.interop.tree_cache import CACHE
from herogeo.learning import minibatch
from herogeo.learning.method import Task
from herogeo.model.starting import starting_point


def report(cases, words, repeat=3):
    """The cases take turns, so that a busy moment of the machine slows them alike."""
    rounds = [
        [timeit.timeit(work, timer=time.process_time, number=1) for work in cases.values()]
        for _ in range(repeat + 1)
    ]
    best = np.min(rounds[1:], axis=0)
    for name, seconds in zip(cases, best, strict=True):
        speed = f"{words / seconds:9,.0f} words/s {best[0] / seconds:5.0%}"
        print(f"{name:48} {1000 * seconds:8.1f} ms {speed}")


def raw_text(model, articles):
    """Here a word is what stands between spaces."""
    for kind, texts in (("post", read_dataset("constraint").rows["text"]), ("article", articles)):
        text = sorted(texts, key=len)[len(texts) // 2]
        calls = {
            f"{call.__name__}, one {kind}": partial(call, [text]) for call in (model.embed, model.predict)
        }
        report(calls, len(text.split()), 10)
    texts = articles[:50]
    embedder = herogeo.HeroEmbedder(model).fit()
    cases = {
        "embed, 50 articles": lambda: model.embed(texts),
        "HeroEmbedder, the same": lambda: (CACHE.clear(), embedder.transform(texts)),
    }
    report(cases, sum(len(text.split()) for text in texts))
    classifier = herogeo.HeroClassifier(epochs=1).fit(texts, ["even", "odd"] * 25)
    cases = {
        "predict_proba, 50 articles": lambda: classifier.model_.predict_proba(texts),
        "HeroClassifier, the same": lambda: (CACHE.clear(), classifier.predict_proba(texts)),
    }
    report(cases, sum(len(text.split()) for text in texts))


@torch.no_grad()
def parsed(model, source, count):
    data = herogeo.TreeDataset(source)[:count]
    trees = Parsing().parse(data.rows["text"].tolist())
    hero = herogeo.PretrainedEncoder(model).eval()
    encoder = hero.encoder
    table = torch.randn(len(data.vocabulary), encoder.dim)

    def loading(step, size=16):
        return lambda: [step(batch).shape for batch in DataLoader(data, size)]

    cases = {
        f"embed_trees, {count} documents": lambda: model.embed_trees(trees),
        "DataLoader, HeroEncoder, a row a word": loading(lambda batch: encoder(table[batch.word_id], batch)),
        "DataLoader, HeroEncoder, table and ids": loading(lambda batch: encoder(table, batch, batch.word_id)),
        "DataLoader, PretrainedEncoder": loading(hero),
        "the same, 64 a batch": loading(hero, 64),
        "the same, 256 a batch": loading(hero, 256),
        "PretrainedEncoder, the whole data set": lambda: hero(data),
    }
    report(cases, sum(len(tree.words) for tree in trees))


def posts(model):
    parsed(model, read_dataset("constraint").rows["text"][:1000], 1000)


def epoch(documents, classes):
    """The default recipe's loop, with validation, against its engine and Adam on the same batches."""
    recipe, start = starting_point(herogeo.recipe(epochs=1), None)
    count = len(documents)
    task = Task(documents, documents.take(slice(count // 8)), classes, recipe, start=start)
    network = HeroNetwork.untrained(task)
    examples = {id(part): network.examples(part) for part in (task.train, task.validation)}
    network.examples = lambda part: examples[id(part)]  # made once a run, not once an epoch
    order = np.random.default_rng([recipe.seed, 0]).permutation(count)
    steps = np.array_split(order, count // recipe.batch_size)
    batches = [examples[id(documents)].batch(members) for members in steps]
    leaves = [network.words(batch.bags).detach().requires_grad_() for batch in batches]
    optimizer = torch.optim.Adam(network.encoder.parameters(), fused=True)

    def engine():
        for batch, own in zip(batches, leaves, strict=True):
            arrays = batch.leaf, batch.parent, batch.node_type, batch.label_id
            nodes = network.encoder.encode(own, *arrays, may_round=True)
            nodes.of(np.flatnonzero(batch.node_type >= 3)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    cases = {
        "the default recipe's engine, training": engine,
        "its whole epoch": lambda: minibatch.fit(network, task),
    }
    report(cases, sum(len(tree.words) for tree in documents.trees), 2)


def growing(articles):
    running = " ".join(articles[:200])
    for size, source in [(size, " ".join(running.split(" ")[:size])) for size in (10_000, 100_000)] + [
        (size, draft(" ".join(running.split()[:size]), ["sentences"])) for size in (2000, 20_000)
    ]:
        tracemalloc.start()
        Parsing().parse([source])
        megabytes = tracemalloc.get_traced_memory()[1] >> 20
        tracemalloc.stop()
        name = (
            f"parse, a {'report' if isinstance(source, str) else 'sentence'} of {size} words, {megabytes} MB"
        )
        report({name: partial(Parsing().parse, [source])}, size, 1)


def main(corpus, folder=None):
    torch.set_num_threads(1)
    model = herogeo.load(folder)
    if corpus == "posts":
        return posts(model)
    documents = read_corpus(corpus)
    articles = documents.rows["text"].tolist()
    raw_text(model, articles)
    parsed(model, corpus, 256)
    posts(model)
    epoch(documents.take(np.arange(1440) * len(documents) // 1440), model.classes)
    growing(articles)


if __name__ == "__main__":
    main(*sys.argv[1:])
