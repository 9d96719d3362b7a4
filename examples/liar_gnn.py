"""HERO features in a GNN over LIAR's statements, against the mean of the same model's word vectors.

    python examples/liar_gnn.py [--model FOLDER] [INPUT]

Each statement is linked to a node for its speaker and to one for each of its subjects. The encoder is
frozen. The validation part picks the epoch, and the test part is scored once for each seed.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import accuracy_score, f1_score
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphSAGE, global_mean_pool
from torch_geometric.utils import to_undirected

import herogeo
from data_pipeline.splits import fingerprints


@torch.no_grad()
def features(data: herogeo.TreeDataset, model: herogeo.Model) -> dict[str, torch.Tensor]:
    encoder, hero, words = herogeo.PretrainedEncoder(model).eval(), [], []
    for batch in DataLoader(data, batch_size=512):
        hero.append(encoder(batch))
        words.append(global_mean_pool(encoder.leaves(batch), batch.batch[batch.level == 0]))
    return {"averaged word vectors": torch.cat(words), "HERO": torch.cat(hero)}


def linked(rows: pd.DataFrame) -> Data:
    """The statements are the first nodes."""
    speakers, subjects = rows["speaker"], rows["subjects"].str.split(",").explode()
    links = pd.concat(["speaker " + speakers[speakers != ""], "subject " + subjects[subjects != ""]]).dropna()
    hub, names = pd.factorize(links)
    edges = torch.tensor(np.stack([links.index, hub + len(rows)]))
    return Data(edge_index=to_undirected(edges), id=[*rows["id"], *names], num_nodes=len(rows) + len(names))


def trained_and_scored(graph: Data, y: torch.Tensor, split: pd.Series, seed: int, epochs: int) -> list[float]:
    torch.manual_seed(seed)
    train, validation, test = (np.flatnonzero(split == part) for part in ("train", "validation", "test"))
    narrow = nn.Sequential(nn.Linear(graph.num_features, 16), nn.ReLU())
    gnn = GraphSAGE(16, 16, num_layers=2, out_channels=int(y.max()) + 1, dropout=0.5)
    optimizer = torch.optim.Adam([*narrow.parameters(), *gnn.parameters()], lr=0.01, weight_decay=5e-4)
    best, answers = -1.0, None
    for _ in range(epochs):
        optimizer.zero_grad()
        logits = gnn.train()(narrow(graph.x), graph.edge_index)
        nn.functional.cross_entropy(logits[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            guess = gnn.eval()(narrow(graph.x), graph.edge_index).argmax(dim=1)
        if (right := (guess[validation] == y[validation]).float().mean()) > best:
            best, answers = right, guess[test]
    return [accuracy_score(y[test], answers), f1_score(y[test], answers, average="macro")]


def main(source: str, folder: str | None, epochs: int) -> dict[str, np.ndarray]:
    data, model = herogeo.TreeDataset(source), herogeo.load(folder)
    rows, y = data.rows, data.y
    if seen := len(set(model.seen) & set(fingerprints(rows["text"][rows["split"] == "test"]))):
        raise SystemExit(f"The model was trained on {seen} of the test statements. Give another.")
    graph, results = linked(rows), {}
    for name, vectors in features(data, model).items():
        standard = (vectors - vectors.mean(dim=0)) / (vectors.std(dim=0) + 1e-6)
        herogeo.attach_embeddings(graph, (rows["id"], standard), missing="zeros")  # zeros at the hubs
        alone = Data(x=standard, edge_index=graph.edge_index[:, :0])
        for label, own in ((f"{name}, no links", alone), (f"{name}, linked", graph)):
            scores = np.array([trained_and_scored(own, y, rows["split"], seed, epochs) for seed in range(3)])
            (accuracy, f1), (accuracy_sd, f1_sd) = scores.mean(axis=0), scores.std(axis=0, ddof=1)
            print(f"{label:32} accuracy {accuracy:.3f} ± {accuracy_sd:.3f}  macro-F1 {f1:.3f} ± {f1_sd:.3f}")
            results[label] = scores
    train, test = (rows["label"][rows["split"] == part] for part in ("train", "test"))
    print(f"{'the commonest class':32} accuracy {(test == train.mode()[0]).mean():.3f}")
    return results


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("source", nargs="?", default="liar", metavar="INPUT")
    options.add_argument("--model", dest="folder", help="by default the bundled one")
    options.add_argument("--epochs", type=int, default=100)
    main(**vars(options.parse_args()))
