"""Classify graphs that have a text at each node, and train through the texts' trees.

    python examples/classify_threads.py [MODEL]

The threads are synthetic, so the scores say nothing about real ones. Each has the shape of a propagation
tree: a claim, replies to it, answers to the replies, and shares that have no text. Most direct replies
doubt a false claim and accept a true one, and each answer takes the other side. A thread thus has as many
doubting texts as accepting ones, and only the texts and the links together tell its class.
"""

import random
import sys

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import SAGEConv

import herogeo

SUBJECTS = ["the bridge", "the school", "the clinic", "the market", "the ferry", "the library"]
ACCEPTING = ["Yes, {} is closed.", "The council confirmed it for {}.", "Thanks, I saw {} today."]
DOUBTING = ["No way, {} is open!", "Who says that about {}?", "This is a hoax about {}!"]


def make_threads(count: int) -> tuple[list[str], list[Data]]:
    """All the texts in one list, and graphs whose `text_id` holds each node's place in that list."""
    choose = random.Random(0)
    texts, graphs = [], []
    for number in range(count):
        is_false = number % 2
        subject = choose.choice(SUBJECTS)
        posts = [f"They say that {subject} is closed."]
        edges = []  # from a reply to what it replies to
        for reply in range(choose.randint(3, 6)):
            agrees_with_class = reply > 0
            sides = [DOUBTING, ACCEPTING] if is_false == agrees_with_class else [ACCEPTING, DOUBTING]
            edges += [(len(posts), 0), (len(posts) + 1, len(posts))]
            posts += [choose.choice(side).format(subject) for side in sides]
        edges.append((len(posts), choose.randrange(len(posts))))
        posts.append("")  # a share
        text_id = torch.arange(len(posts)) + len(texts)
        graphs.append(
            Data(edge_index=torch.tensor(edges).T, text_id=text_id, y=is_false, num_nodes=len(posts))
        )
        texts += posts
    return texts, graphs


class ThreadClassifier(nn.Module):
    def __init__(self, texts: herogeo.TreeDataset, model: str | None) -> None:
        super().__init__()
        self.texts = texts
        self.hero = herogeo.PretrainedEncoder(model)
        self.conv = SAGEConv(self.hero.dim, 32)
        self.head = nn.Linear(32, 2)

    def forward(self, batch: Data) -> torch.Tensor:
        x = self.hero(self.texts, batch.text_id)  # (nodes, dim), with zeros at a blank text
        claims = self.conv(x, batch.edge_index)[batch.ptr[:-1]]
        return self.head(claims.relu())


def main(model: str | None = None, threads: int = 200, epochs: int = 5) -> float:
    """The accuracy on the last quarter of the threads, which is held out."""
    torch.manual_seed(0)
    texts, graphs = make_threads(threads)
    cut = threads * 3 // 4
    network = ThreadClassifier(herogeo.TreeDataset(texts), model)
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)
    for _ in range(epochs):
        for batch in DataLoader(graphs[:cut], batch_size=8, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch), batch.y).backward()
            optimizer.step()
    (test,) = DataLoader(graphs[cut:], batch_size=threads)
    with torch.no_grad():
        return (network.eval()(test).argmax(dim=1) == test.y).float().mean().item()


if __name__ == "__main__":
    print(f"accuracy on held-out synthetic threads {main(*sys.argv[1:2]):.3f}; chance is 0.5")
