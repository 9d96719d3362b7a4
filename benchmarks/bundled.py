"""Train the bundled model, and score it on corpora that it never saw.

    herogeo preprocess NAME --out corpora/NAME    # recovery, constraint, fakenewsnet, coaid and liar
    python benchmarks/bundled.py train corpora herogeo/bundled
    python benchmarks/bundled.py score corpora herogeo/bundled [--vectors glove]

While it learns the labels, each EDU's vector also learns to predict a hub encoder's mean vector of its
words. That keeps in the embeddings what the labels alone would throw away.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.jobs.progress import show_notices
from data_pipeline.parsing import Parsing
from data_pipeline.tree import NodeType
from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Task
from herogeo.learning.metrics import score
from herogeo.nn.context import Source
from herogeo.nn.lexicon import Lexicon
from herogeo.nn.vector_files import load_vectors
from herogeo.scoring.evaluation import evaluate
from herogeo.scoring.intervals import Bootstrap

SEEN, UNSEEN = ("recovery", "constraint", "fakenewsnet"), ("coaid", "liar")
TEACHER, PEER = "distilbert/distilroberta-base", "sentence-transformers/all-MiniLM-L6-v2"
RECIPE = herogeo.recipe(variant="unified", epochs=8, batch_size=32)
TAUGHT_WIDTH, TEACHING, FORMS_KEPT, ARTICLE_WORDS = 96, 4.0, 12_000, 150


class Taught(HeroNetwork):
    """Its batches come with a target for each of the first EDUs of each tree."""

    @classmethod
    def untrained(cls, task):
        network, trees = super().untrained(task), task.train.parsed_trees()
        network.pupil = torch.nn.Linear(task.recipe.dim, TAUGHT_WIDTH)
        files = Source(TEACHER, task.recipe.leaf_tokens, "cpu").files(trees)
        means = [edu_means(tree, np.load(file)) for tree, file in zip(trees, files, strict=True)]
        reduce = make_pipeline(StandardScaler(), PCA(TAUGHT_WIDTH, whiten=True, random_state=0))
        targets = torch.from_numpy(reduce.fit_transform(np.concatenate(means)))
        network.targets = targets.split([len(own) for own in means])
        return network

    def examples(self, documents):
        numbered = super().examples(documents)
        return SimpleNamespace(sizes=numbered.sizes, batch=lambda members: (numbered.batch(members), members))

    def forward(self, batch):
        return super().forward(batch[0])

    def loss(self, batch, gold, weights):
        batch, members = batch
        nodes, edus = self.nodes(batch), np.flatnonzero(batch.node_type == NodeType.EDU)
        firsts, targets = np.searchsorted(edus, batch.edges), [self.targets[member] for member in members]
        taught = np.concatenate([edus[at : at + len(own)] for at, own in zip(firsts, targets, strict=False)])
        guessed = self.pupil(functional.layer_norm(nodes.of(taught), [self.recipe.dim]))
        teaching = TEACHING * len(gold) * functional.mse_loss(guessed, torch.cat(targets))
        return self.loss_of_units(batch, nodes, gold, weights) + teaching


def edu_means(tree, vectors):
    start = tree.spans(NodeType.EDU).start
    start = start[start < len(vectors)]
    sums = np.add.reduceat(vectors.astype(np.float32), start)
    return sums / np.diff(start, append=len(vectors))[:, None].astype(np.float32)


def train(corpora, out):
    parts = [read_corpus(corpora / name).labelled() for name in SEEN]
    parts = [part.where(part.rows["split"].isin(["train", "validation"])) for part in parts]
    rows = pd.concat([part.rows[["id", "text", "label", "split", "status"]] for part in parts])
    trees = [tree for part in parts for tree in part.trees]
    documents = replace(parts[0], name=", ".join(SEEN), rows=rows.reset_index(drop=True), trees=trees)
    fitting, validation = (documents.where(rows["split"] == split) for split in ("train", "validation"))
    torch.manual_seed(0)
    classes = ["fake", "real"]
    network, _ = Taught.fit(Task(fitting, validation, classes, RECIPE))
    start = herogeo.Model(Hero(network), RECIPE, classes, documents.parser)
    model = herogeo.train(with_excerpts(documents), replace(RECIPE, epochs=1, lr=1e-4), init=start)
    shrink(model.method)
    model.save(out)


def with_excerpts(documents):
    """Add two runs of a few sentences from each article. Or else every short text would be a post."""
    generator, excerpts = np.random.default_rng(0), []
    rows = documents.rows.assign(group=documents.rows.index.astype(str))
    for row, tree in zip(rows.to_dict("records"), documents.trees, strict=True):
        starts = np.append(tree.offsets[tree.sentence_starts, 0], len(row["text"]))
        for count in (1, generator.integers(2, 6)) if len(tree.words) > ARTICLE_WORDS else ():
            first = generator.integers(max(1, len(starts) - count))
            start, end = starts[first : first + count + 1][[0, -1]]
            excerpts.append(row | {"text": row["text"][start:end]})
    trees = documents.trees + Parsing().parse([row["text"] for row in excerpts])
    return replace(documents, rows=pd.concat([rows, pd.DataFrame(excerpts)], ignore_index=True), trees=trees)


def shrink(hero):
    """Keep the cased words whose vectors moved most, and store everything in half precision."""
    words = hero.network.words
    settings, rows = words.lexicon.settings, np.arange(words.lexicon.size)
    forms = rows[len(settings["pretrained"]) :][: len(settings["forms"])]
    kept = np.sort(words.weight.detach()[forms].norm(dim=1).topk(FORMS_KEPT).indices.numpy())
    words.lexicon = Lexicon(**settings | {"forms": [settings["forms"][place] for place in kept]})
    words.weight = torch.nn.Parameter(words.weight.detach()[np.setdiff1d(rows, np.delete(forms, kept))])
    hero.network.half().shape["lexicon"] = words.lexicon.settings
    halves = {name: getattr(hero.ngrams, name).astype(np.float16) for name in ("rarity", "weights")}
    hero.ngrams = replace(hero.ngrams, **halves)


def mean_vectors(trees, source):
    lexicon, table = load_vectors(source, 100)
    rows = (lexicon.bags(tree.words).rows for tree in trees)
    return np.stack([table[own].sum(axis=0) / max(len(own), 1) for own in rows])


@torch.no_grad()
def sentence_vectors(texts):
    """As sentence-transformers makes them: the mean over at most 256 tokens, at length one."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(PEER), AutoModel.from_pretrained(PEER).eval()
    order, vectors = np.argsort([len(text) for text in texts]), torch.empty(len(texts), 384)
    for part in np.array_split(order, len(order) // 32):
        cut = tokenizer([texts[i] for i in part], padding=True, truncation=True, max_length=256)
        cut = cut.convert_to_tensors("pt")
        sums = (encoder(**cut).last_hidden_state * cut["attention_mask"][..., None]).sum(1)
        vectors[part] = functional.normalize(sums)
    return vectors.numpy()


def probe(vectors, gold):
    regression = LogisticRegression(class_weight="balanced", max_iter=300)
    search = GridSearchCV(regression, {"C": [1e-3, 1e-2, 0.1, 1]}, scoring="f1_macro", cv=3)
    return make_pipeline(StandardScaler(), search).fit(vectors, gold)


def score_all(corpora, folder, glove):
    model = herogeo.load(folder)
    for name in (*SEEN, "coaid"):
        split = "test" if name in SEEN else "all"
        print(name, json.dumps(evaluate(model, read_corpus(corpora / name), split)), flush=True)
    for name in UNSEEN:
        documents = read_corpus(corpora / name).labelled()
        rows, trees = documents.rows, list(documents.trees)
        gold, test = pd.factorize(rows["label"], sort=True)[0], (rows["split"] == "test").to_numpy()
        bootstrap, ours = Bootstrap(gold[test], rows[test], by_group=False), []
        kinds = {
            "herogeo": model.embed_trees(trees),
            "mean GloVe": mean_vectors(trees, glove),
            PEER: sentence_vectors(rows["text"].tolist()),
        }
        for kind, vectors in kinds.items():
            own = [probe(vectors[~test], gold[~test]).predict_proba(vectors[test])]
            print(name, kind, json.dumps(score(gold[test], *own) | bootstrap.summary(own, ours)), flush=True)
            ours = ours or own


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["train", "score"])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--vectors", default="glove")
    options = parser.parse_args()
    show_notices()
    if options.step == "train":
        train(options.corpora, options.model)
    else:
        score_all(options.corpora, options.model, options.vectors)
