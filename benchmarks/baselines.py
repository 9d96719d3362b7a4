"""The baselines' compiled code against the libraries that could replace it, in CPU time on one thread.

    python benchmarks/baselines.py [--documents 50]

The inputs are random, with the sizes of real ones. A recurrent layer is timed forward and backward on batches
of 16 documents. PyTorch's layer runs on padded blocks of similar lengths: on a CPU, its backward pass over a
`PackedSequence` takes quadratic time and memory.
"""

import argparse
import time
from collections.abc import Callable
from statistics import fmean
from unittest.mock import patch

import numpy as np
import pyttb
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from herogeo.baselines import recurrent
from herogeo.baselines.cp_apr import SparseTensor, cp_apr

DIM, DISTINCT_WORDS = 100, 3000
#: The layer, its directions, the sequences in a batch, and their median length.
LAYERS = {
    "lstm, articles": (nn.LSTM, 1, 16, 700),
    "bilstm, articles": (nn.LSTM, 2, 16, 700),
    "bilstm, posts": (nn.LSTM, 2, 16, 25),
    "han, sentences": (nn.GRU, 2, 560, 21),
    "drnn, EDUs": (nn.LSTM, 2, 1200, 10),
}


def cpu_seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def time_layer(name: str, random: np.random.Generator, batches: int = 8) -> None:
    """Every batch has new lengths, as in training. The first one only warms up."""
    kind, directions, count, median = LAYERS[name]
    layer = recurrent.Recurrent(kind, DIM, directions)

    def step(table: Tensor, rows: np.ndarray, lengths: np.ndarray) -> None:
        layer(table, rows, lengths).sum().backward()

    ours, theirs = [], []
    for _ in range(batches + 1):
        lengths = np.ceil(random.lognormal(np.log(median), 0.6, count)).astype(np.int64)
        table = torch.randn(min(DISTINCT_WORDS, lengths.sum()), DIM, requires_grad=True)
        batch = table, random.integers(len(table), size=lengths.sum()), lengths
        ours.append(cpu_seconds(step, *batch))
        with patch.object(recurrent, "run_compiled", recurrent.run_pytorch):
            theirs.append(cpu_seconds(step, *batch))
    report(name, fmean(ours[1:]), "PyTorch", fmean(theirs[1:]))


def time_cp_apr(documents: int, random: np.random.Generator) -> None:
    """The `tensor` baseline's settings, with 1,200 word pairs a document, for two of its 20 rounds."""
    shape = documents, 5000, 5000
    indices = np.unique([random.integers(size, size=1200 * documents) for size in shape], axis=1)
    counts = np.ones(indices.shape[1])
    start = [random.random((size, 50)) for size in shape]
    ours = min(cpu_seconds(cp_apr, SparseTensor(indices, counts), start, rounds=2, steps=2) for _ in range(2))
    tensor = pyttb.sptensor(indices.T, counts[:, None], shape)
    options = {"maxiters": 2, "maxinneriters": 2, "stoptol": 0, "printitn": 0, "init": pyttb.ktensor(start)}
    report("tensor, CP-APR", ours, "pyttb", cpu_seconds(pyttb.cp_apr, tensor, 50, "mu", **options))


def report(name: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{name}: ours {1000 * ours:.1f} ms, {peer} {1000 * theirs:.1f} ms, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=50, help="in the tensor")
    documents = parser.parse_args().documents
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in LAYERS:
            time_layer(name, np.random.default_rng(0))
        time_cp_apr(documents, np.random.default_rng(0))
