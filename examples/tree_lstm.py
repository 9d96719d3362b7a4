"""An aggregator of your own: an order-aware Tree-LSTM, compared with HERO's Bi-GRU.

python examples/tree_lstm.py CORPUS [FOLDS]
"""

import sys

import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.nn.aggr import Aggregation

import herogeo


class TreeLSTM(Aggregation):
    """The child-sum Tree-LSTM of Tai et al. (2015), in which each child is also seen with its elder sibling.

    A node's vector is its hidden state beside its memory cell, and a word's vector is read as both.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.in_context = nn.Linear(2 * dim, dim)
        self.forget_gate = nn.Linear(dim, dim // 2)
        self.other_gates = nn.Linear(dim, 3 * dim // 2)

    def forward(self, x: Tensor, index: Tensor, ptr: None, dim_size: int, dim: int) -> Tensor:
        # HeroEncoder passes parents with equally many children, in order, so nothing needs padding.
        children = x.view(dim_size, -1, x.shape[1])
        elder = nn.functional.pad(children, (0, 0, 1, -1))
        seen = children + self.in_context(torch.cat([elder, children], -1)).tanh()
        input_gate, output_gate, update = self.other_gates(seen.mean(1)).chunk(3, -1)
        kept = self.forget_gate(seen).sigmoid() * children.chunk(2, -1)[1]
        cell = input_gate.sigmoid() * update.tanh() + kept.mean(1)
        return torch.cat([output_gate.sigmoid() * cell.tanh(), cell], -1)


def main(corpus: str, folds: str | None = None, **settings: int) -> pd.DataFrame:
    """Both are trained from scratch, on the corpus's own split or in so many folds."""
    aggregators = {"Bi-GRU": "bigru", "Tree-LSTM": TreeLSTM}
    tree_alone = {"variant": "unified", "pretrained": False, "ngrams": False} | settings
    methods = {name: herogeo.recipe(aggregator=kind, **tree_alone) for name, kind in aggregators.items()}
    return herogeo.compare(corpus, methods, int(folds) if folds else None).table


if __name__ == "__main__":
    print(main(*sys.argv[1:])[["macro_f1", "gain_interval", "p"]])
