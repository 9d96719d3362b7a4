"""The encoder on trees that are not text: which of Python's own modules is a function from?

python examples/syntax_trees.py [MODULE MODULE ...]

Names and constants are left out, so the model sees only the shape of the code.
"""

import ast
import inspect
import sys
from importlib import import_module

import torch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool

import herogeo


def nested(node: ast.AST) -> list:
    return [type(node).__name__, *map(nested, ast.iter_child_nodes(node))]


def functions(module: str) -> list[list]:
    tree = ast.parse(inspect.getsource(import_module(module)))
    return [nested(node) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def main(modules: list[str], epochs: int = 15) -> tuple[float, float]:
    """The accuracy on every fourth function, which is held out, and that of the commonest answer."""
    torch.manual_seed(0)
    pairs = [(tree, number) for number, module in enumerate(modules) for tree in functions(module)]
    graphs = herogeo.to_graphs(tree for tree, _ in pairs)
    for graph, (_, number) in zip(graphs, pairs, strict=True):
        graph.y = number
    train = [graph for place, graph in enumerate(graphs) if place % 4]
    test = graphs[::4]

    leaves = torch.nn.Embedding(len(graphs.vocabulary), 32)
    encoder = herogeo.HeroEncoder(32, "attribute", graphs.labels, share_weights=True)
    head = torch.nn.Linear(32, len(modules))

    def logits(batch):
        return head(global_mean_pool(encoder(leaves.weight, batch, batch.word_id), batch.batch))

    optimizer = torch.optim.Adam(torch.nn.ModuleList([leaves, encoder, head]).parameters(), lr=5e-3)
    for _ in range(epochs):
        for batch in DataLoader(train, batch_size=16, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits(batch), batch.y).backward()
            optimizer.step()
    (batch,) = DataLoader(test, batch_size=len(test))
    right = logits(batch).argmax(dim=1) == batch.y
    return right.float().mean().item(), batch.y.bincount().max().item() / len(test)


if __name__ == "__main__":
    accuracy, commonest = main(sys.argv[1:] or ["argparse", "_pydecimal", "tarfile"])
    print(f"test accuracy {accuracy:.3f}; the commonest module {commonest:.3f}")
