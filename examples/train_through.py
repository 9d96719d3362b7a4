"""Training through the encoder, word vectors included, inside a model of your own.

python examples/train_through.py [INPUT [MODEL]]
"""

import sys

import torch
from torch_geometric.loader import DataLoader

import herogeo


def main(source: str = "sample", folder: str | None = None, epochs: int = 3) -> float:
    torch.manual_seed(0)
    train, test = (herogeo.TreeDataset(source, part) for part in ("train", "test"))
    hero = herogeo.PretrainedEncoder(folder)  # a batch of trees -> (trees, dim)
    model = torch.nn.Sequential(hero, torch.nn.Dropout(0.1), torch.nn.Linear(hero.dim, train.num_classes))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=16, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()
    with torch.no_grad():
        guesses = torch.cat([model.eval()(batch).argmax(dim=1) for batch in DataLoader(test, batch_size=16)])
    return (guesses == test.y).float().mean().item()


if __name__ == "__main__":
    print(f"test accuracy {main(*sys.argv[1:]):.3f}")
