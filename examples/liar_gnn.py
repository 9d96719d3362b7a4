"""Frozen HERO features in a GNN over LIAR's statements, beside other features of the same texts.

    python examples/liar_gnn.py [--model FOLDER] [--hub distilbert/distilroberta-base] [INPUT]

Each statement is linked to a node for its speaker and to one for each of its subjects. The validation part
picks the epoch, and the test part is scored once for each seed. The result is a Markdown table.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphSAGE, global_mean_pool
from torch_geometric.utils import to_undirected

import herogeo
from data_pipeline.splits.copies import was_seen
from herogeo.nn.hub import HubModel, fastest_dtype

SEEDS = 3


@torch.no_grad()
def hero_features(data: herogeo.TreeDataset, model: herogeo.Model) -> dict[str, Tensor]:
    """The model's embeddings, and the mean of its word vectors, which leaves the tree out."""
    hero = herogeo.PretrainedEncoder(model).eval()
    embeddings, averages = [], []
    for batch in DataLoader(data, batch_size=512):
        embeddings.append(hero(batch))
        averages.append(global_mean_pool(hero.leaves(batch), batch.batch[batch.level == 0]))
    return {"HERO": torch.cat(embeddings), "averaged word vectors": torch.cat(averages)}


def svd_features(texts: pd.Series) -> Tensor:
    """TF-IDF of cased words, marks and their pairs, cut to 256 dimensions. All texts fit it, unlabelled."""
    tokens = {"lowercase": False, "token_pattern": r"\w+|[^\w\s]", "ngram_range": (1, 2)}
    tfidf = TfidfVectorizer(**tokens, min_df=3, sublinear_tf=True, dtype=np.float32).fit_transform(texts)
    svd = TruncatedSVD(min(256, *tfidf.shape), n_iter=2, random_state=0)
    return torch.from_numpy(svd.fit_transform(tfidf))


@torch.no_grad()
def hub_features(texts: pd.Series, name: str) -> Tensor:
    """The mean of a transformer's token vectors after its fourth layer."""
    hub = HubModel.locate(name)
    layers = min(4, hub.config().num_hidden_layers)
    tokenizer, encoder = hub.load(fastest_dtype("cpu"), num_hidden_layers=layers)
    ids = pd.Series(tokenizer(texts.tolist(), truncation=True, max_length=256)["input_ids"])
    vectors = torch.empty(len(texts), encoder.config.hidden_size)
    for _, alike in ids.groupby(ids.map(len)):  # texts of one length need no padding
        for places in torch.tensor(alike.index).split(64):
            states = encoder(torch.tensor(ids[places.tolist()].tolist())).last_hidden_state
            vectors[places] = states.float().mean(dim=1)
    return vectors


def linked(rows: pd.DataFrame) -> Data:
    """A graph whose first nodes are the statements, and whose others are speakers and subjects."""
    speakers = rows["speaker"]
    subjects = rows["subjects"].str.split(",").explode()
    links = pd.concat(["speaker " + speakers[speakers != ""], "subject " + subjects[subjects != ""]]).dropna()
    target, names = pd.factorize(links)
    edges = torch.tensor(np.stack([links.index, target + len(rows)]))
    return Data(edge_index=to_undirected(edges), id=[*rows["id"], *names], num_nodes=len(rows) + len(names))


def train_and_score(graph: Data, y: Tensor, split: pd.Series, seed: int, epochs: int) -> list[float]:
    """The test accuracy and macro-F1 of a two-layer GraphSAGE, at its best epoch on the validation part."""
    torch.manual_seed(seed)
    train, validation, test = (np.flatnonzero(split == part) for part in ("train", "validation", "test"))
    narrow = nn.Sequential(nn.Linear(graph.num_features, 16), nn.ReLU())
    gnn = GraphSAGE(16, 16, num_layers=2, out_channels=int(y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam([*narrow.parameters(), *gnn.parameters()], lr=0.01, weight_decay=5e-4)
    best = -1.0
    for _ in range(epochs):
        x = narrow(graph.x)
        with torch.no_grad():
            guesses = gnn.eval()(x, graph.edge_index).argmax(dim=1)
        if (accuracy := (guesses[validation] == y[validation]).float().mean()) > best:
            best = accuracy
            answers = guesses[test]
        optimizer.zero_grad()
        nn.functional.cross_entropy(gnn.train()(x, graph.edge_index)[train], y[train]).backward()
        optimizer.step()
    return [accuracy_score(y[test], answers), f1_score(y[test], answers, average="macro")]


def main(source: str, folder: str | None, epochs: int, hub: str | None = None) -> dict[str, np.ndarray]:
    """For each kind of feature, (seeds, 4): accuracy and macro-F1 without the links, and then with them."""
    data = herogeo.TreeDataset(source)
    model = herogeo.load(folder)
    rows = data.rows
    is_test = rows["split"] == "test"
    seen = is_test & was_seen(model.seen, rows)
    if seen.equals(is_test):
        raise SystemExit(f"The model was trained on all {seen.sum()} test statements. Give another.")
    rows.loc[seen, "split"] = "unused"
    print(
        f"{seen.sum()} of {is_test.sum()} test statements are left out: the model saw them or near copies.\n"
    )
    features = hero_features(data, model) | {"TF-IDF and SVD": svd_features(rows["text"])}
    if hub:
        features[hub.split("/")[-1]] = hub_features(rows["text"], hub)

    print("| features | accuracy, no links | macro-F1, no links | accuracy, linked | macro-F1, linked |")
    print("|---|---|---|---|---|")
    graph = linked(rows)
    results = {}
    for name, vectors in features.items():
        standard = (vectors - vectors.mean(dim=0)) / (vectors.std(dim=0) + 1e-6)
        herogeo.attach_embeddings(graph, (rows["id"], standard), missing="zeros")  # for speakers and subjects
        unlinked = Data(x=standard, edge_index=graph.edge_index[:, :0])
        results[name] = np.hstack(
            [
                [train_and_score(one, data.y, rows["split"], seed, epochs) for seed in range(SEEDS)]
                for one in (unlinked, graph)
            ]
        )
        cells = (f"{scores.mean():.3f} ± {scores.std(ddof=1):.3f}" for scores in results[name].T)
        print(f"| {name} | {' | '.join(cells)} |")
    train, test = (rows["label"][rows["split"] == part] for part in ("train", "test"))
    print(
        f"\nAlways answering the commonest class has an accuracy of {(test == train.mode()[0]).mean():.3f}."
    )
    return results


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("source", nargs="?", default="liar", metavar="INPUT")
    options.add_argument("--model", dest="folder", help="by default the bundled one")
    options.add_argument("--hub", metavar="NAME", help="a transformer to compare; needs the context extra")
    options.add_argument("--epochs", type=int, default=100)
    main(**vars(options.parse_args()))
