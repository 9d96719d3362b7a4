"""Words a second of each engine and each peer, on the authors' ReCOVery trees, in one run.

    python benchmarks/engines.py [--variant attribute] [--threads 1] [--batch 16] [--peers levels]

A training step is forward, backward and Adam over fixed word vectors. Our engines build their schedule
inside the timed step; a peer's is built beforehand, which favours the peer. The contenders take turns,
and each one's best pass counts. First, each must give the same vectors from the same weights.
"""

import argparse
import json
import random
import sys
import time

import numpy as np
import peers
import torch

from data_pipeline.datasets import read_dataset
from data_pipeline.tree import NodeType
from herogeo.encoder import HeroEncoder
from herogeo.engines import CANDIDATE, RESET, UPDATE, gate
from herogeo.lexicon import Lexicon
from herogeo.network import NumberedTrees


def nested(tree):
    """A tree as the peers take it: [label, child, ...], with words as strings."""
    nodes, words = [], iter(tree.words)
    for label, kind in zip(tree.node_label, tree.node_type, strict=True):
        nodes.append(next(words) if kind == NodeType.WORD else [label])
    for node, parent in zip(nodes[:-1], tree.parent, strict=False):
        nodes[parent].append(node)
    return nodes[-1]


def peer_cell(weight):
    cell = peers.Cell()
    (w_r, u_r), (w_z, u_z), (w_h, u_h) = (
        gate(weight.detach(), which) for which in (RESET, UPDATE, CANDIDATE)
    )
    state = {"w": torch.cat([w_r, w_z, w_h], -1), "u_gates": torch.cat([u_r, u_z], -1), "u_candidate": u_h}
    cell.load_state_dict(state)
    return cell


def contenders(trees, options):
    """For each name, its parameters and one function a batch that returns the roots' vectors."""
    forms = sorted({word.lower() for tree in trees for word in tree.words})
    words = {word: row for row, word in enumerate(forms)}
    labels = sorted({label for tree in trees for label in tree.node_label} - {""})
    vectors = torch.randn(len(words), peers.DIM)
    groups = np.split(np.arange(len(trees)), range(options.batch, len(trees), options.batch))
    start = HeroEncoder(peers.DIM, options.variant, labels)
    for gru in start.grus.values():
        gru.data += 0.05 * torch.randn_like(gru)
    numbered = NumberedTrees(trees, Lexicon(list(words), pieces=False), start)
    for engine in options.engines:
        encoder = HeroEncoder(peers.DIM, options.variant, labels, engine=engine)
        encoder.load_state_dict(start.state_dict())

        def ours(batch, encoder=encoder):
            leaf = batch.bags.rows[batch.leaf]
            arrays, roots = (leaf, batch.parent, batch.node_type, batch.label_id), batch.edges[1:] - 1
            return lambda: encoder.encode(vectors, *arrays).of(roots)

        yield engine, encoder.parameters(), [ours(numbered.batch(group)) for group in groups]
    set_id = labels.index if options.variant == "attribute" else lambda _: 0
    forests = [
        peers.Forest([nested(trees[i]) for i in group], lambda w: words[w.lower()], set_id)
        for group in groups
    ]
    for name in options.peers:
        cells = torch.nn.ModuleList(map(peer_cell, start.grus.values()))
        yield name, cells.parameters(), [peers.PEERS[name](forest, cells, vectors) for forest in forests]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=["unified", "attribute"], default="attribute")
    parser.add_argument("--engines", nargs="+", choices=["fused", "scatter"], default=["fused", "scatter"])
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=["levels"])
    parser.add_argument("--documents", type=int, default=256)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    sys.setrecursionlimit(20_000)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    trees = random.Random(0).sample(read_dataset("recovery-trees").trees, options.documents)
    entries = {
        name: (torch.optim.Adam(weights, 1e-4, fused=True), runs)
        for name, weights, runs in contenders(trees, options)
    }
    first, *others = (runs[0]().detach() for _, runs in entries.values())
    for other in others:
        torch.testing.assert_close(other, first, atol=1e-4, rtol=1e-3)

    def train(optimizer, run):
        optimizer.zero_grad()
        run().square().mean().backward()
        optimizer.step()

    @torch.inference_mode()
    def infer(_, run):
        run()

    words, result = sum(len(tree.words) for tree in trees), {name: {} for name in entries}
    for step in (train, infer):
        seconds = dict.fromkeys(entries, np.inf)
        for _ in range(options.passes):
            for name, (optimizer, runs) in entries.items():
                started = time.perf_counter()
                for run in runs:
                    step(optimizer, run)
                seconds[name] = min(seconds[name], time.perf_counter() - started)
        for name, own in seconds.items():
            result[name][step.__name__] = round(words / own)
            result[name][f"{step.__name__}_ratio"] = round(seconds[options.peers[0]] / own, 2)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
