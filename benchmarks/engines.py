"""Words a second of each engine and each peer, on the authors' ReCOVery trees, in one run.

    python benchmarks/engines.py [--variant attribute] [--dim 100] [--threads 1 2] [--batch 16] [--device cpu]

A training step is forward, backward and Adam over fixed word vectors. Our engines build their schedule
inside the timed step; a peer's is built beforehand, which favours the peer. The contenders take turns
of three seconds or more, and each one's best turn counts. First, each must give the same vectors from the
same weights, or in bfloat16 nearly so.

On a CPU, `limit` is the speed at which the fused engine's matrix products alone would run at one core's
peak: that of a product in cache, by PyTorch or by our own code, whichever is faster. `nodes` is so slow that
it gets only the first batch.
"""

import argparse
import json
import random
import sys
import time
import timeit

import numba
import numpy as np
import peers
import torch

from data_pipeline.readers import read_dataset
from data_pipeline.simd import product
from data_pipeline.simd.floats import HAS_BFLOAT16
from data_pipeline.tree import NodeType
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.forest import CANDIDATE, RESET, UPDATE, Forest
from herogeo.engines.interface import gate
from herogeo.engines.schedule import schedule
from herogeo.engines.threads import own_threads, use_threads
from herogeo.hero.batches import NumberedTrees
from herogeo.nn.encoder import HeroEncoder
from herogeo.nn.lexicon import Lexicon


def nested(tree):
    """A tree as the peers take it: [label, child, ...], with words as strings."""
    nodes, words = [], iter(tree.words)
    for label, kind in zip(tree.node_label, tree.node_type, strict=True):
        nodes.append(next(words) if kind == NodeType.WORD else [label])
    for node, parent in zip(nodes[:-1], tree.parent, strict=False):
        nodes[parent].append(node)
    return nodes[-1]


def peer_cell(weight):
    cell = peers.Cell(weight.shape[1] // 3)
    (w_r, u_r), (w_z, u_z), (w_h, u_h) = (
        gate(weight.detach(), which) for which in (RESET, UPDATE, CANDIDATE)
    )
    state = {"w": torch.cat([w_r, w_z, w_h], -1), "u_gates": torch.cat([u_r, u_z], -1), "u_candidate": u_h}
    cell.load_state_dict(state)
    return cell


def contenders(trees, options):
    """For each name, its module and one function a batch that returns the roots' vectors."""
    forms = sorted({word.lower() for tree in trees for word in tree.words})
    words = {word: row for row, word in enumerate(forms)}
    labels = sorted({label for tree in trees for label in tree.node_label} - {""})
    vectors = torch.randn(len(words), options.dim).to(options.device)
    start = HeroEncoder(options.dim, options.variant, labels)
    for gru in start.grus.values():
        gru.data += 0.05 * torch.randn_like(gru)
    numbered = NumberedTrees(trees, Lexicon(list(words), pieces=False), start.label_ids)
    for engine in options.engines:
        encoder = HeroEncoder(options.dim, options.variant, labels, engine=engine)
        encoder.load_state_dict(start.state_dict())

        def ours(batch, encoder=encoder):
            leaf = batch.bags.rows[batch.leaf]
            arrays, roots = (leaf, batch.parent, batch.node_type, batch.label_id), batch.edges[1:] - 1
            return lambda: encoder.encode(vectors, *arrays).of(roots)

        runs = [ours(numbered.batch(group)) for group in groups(trees, options)]
        yield engine, encoder.to(options.device), runs
    set_id = labels.index if options.variant == "attribute" else lambda _: 0
    forests = [
        peers.Forest([nested(trees[i]) for i in group], lambda w: words[w.lower()], set_id)
        for group in groups(trees, options)
    ]
    for name in options.peers:
        cells = torch.nn.ModuleList(map(peer_cell, start.grus.values())).to(options.device)
        own = forests[:1] if name == "nodes" else forests
        yield name, cells, [peers.PEERS[name](forest, cells, vectors) for forest in own]


def groups(trees, options):
    return np.split(np.arange(len(trees)), range(options.batch, len(trees), options.batch))


@numba.njit(_nrt=False)
def own_product(out, a, b):
    product(out, a, b, False)


def peaks():
    """One core's FLOP/s for each kind of number."""

    def rate(work, operations):
        return operations / min(timeit.repeat(work, number=1, repeat=200))

    torch.set_num_threads(1)
    square, (out, a, b) = torch.randn(512, 512), recycled(3, 384, 192)
    a[:], b[:] = 1, 1
    own, operations = (out, a[:, :96], b[:96]), 2 * out.size * 96
    found = {
        "limit": max(rate(lambda: square @ square, 2 * 512**3), rate(lambda: own_product(*own), operations))
    }
    if HAS_BFLOAT16:
        pairs = own[1].view(np.uint32)
        found["bfloat16 limit"] = rate(lambda: own_product(out, pairs, own[2]), 2 * operations)
    return found


def limit(trees, options, peak):
    """Words a second, from the products that the schedules ask for, with nothing padded."""
    forms = sorted({word.lower() for tree in trees for word in tree.words})
    numbered = NumberedTrees(trees, Lexicon(forms, pieces=False), lambda labels: np.arange(len(labels)))
    half = options.dim // 2
    forward = of_words = 0
    for batch in map(numbered.batch, groups(trees, options)):
        key = batch.label_id * (options.variant == "attribute")
        key[batch.node_type == NodeType.WORD] = batch.bags.rows[batch.leaf]
        plan = schedule(Forest(batch.parent, key), len(forms), key.max() + 1)
        # A projection has four blocks of columns, and one more for each reset gate that reads it.
        blocks = np.diff(plan.block_projections) @ [5, 6, 5, 4] * 2 * options.dim * half
        forward += blocks.sum() + (np.diff(plan.job_edges) - 1).sum() * 12 * half**2
        of_words += blocks[plan.block_level == 1].sum()
    words = sum(len(tree.words) for tree in trees)
    speeds = {"train": words * peak / (3 * forward - of_words), "infer": words * peak / forward}
    return {name: round(speed) for name, speed in (speeds | {"GFLOP/s": peak / 1e9}).items()}


def train(optimizer, run):
    optimizer.zero_grad()
    run().square().mean().backward()
    optimizer.step()


@torch.inference_mode()
def infer(_, run):
    run()


def speed(step, optimizer, runs, words, options):
    """One turn. In less than three seconds, a virtual machine may not yet have woken its second core."""
    started = time.perf_counter()
    done = 0
    while time.perf_counter() - started < options.turn:
        for run in runs:
            step(optimizer, run)
        if options.device != "cpu":
            torch.accelerator.synchronize()
        done += sum(words[: len(runs)])
    return done / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--variant", choices=["unified", "attribute"], default="attribute")
    parser.add_argument("--engines", nargs="+", choices=["fused", "scatter", "bfloat16"])
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=["levels"])
    parser.add_argument("--documents", type=int, default=256)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--threads", nargs="+", type=int, default=[1], help="peers get one")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dim", type=int, default=100)
    parser.add_argument("--turn", type=float, default=3, help="seconds")
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    rounded = ["bfloat16"] if HAS_BFLOAT16 and options.device == "cpu" else []
    options.engines = options.engines or ["fused", "scatter", *rounded]
    sys.setrecursionlimit(20_000)
    torch.set_num_threads(options.threads[0])
    torch.manual_seed(0)
    trees = random.Random(0).sample(read_dataset("recovery-trees").trees, options.documents)
    entries = {
        name: (options.threads[0], torch.optim.Adam(module.parameters(), 1e-4, fused=True), runs)
        for name, module, runs in contenders(trees, options)
    }
    with torch.no_grad():
        vectors = {name: runs[0]() for name, (*_, runs) in entries.items()}
    for name, own in vectors.items():
        tolerance = 0.02 if name == "bfloat16" else 1e-4
        torch.testing.assert_close(own, vectors[options.peers[0]], atol=tolerance, rtol=1e-3)
    for name in [name for name in ("fused", "bfloat16") if name in entries]:
        entries |= {f"{name}, {count} cores": (count, *entries[name][1:]) for count in options.threads[1:]}

    words = [sum(len(trees[i].words) for i in group) for group in groups(trees, options)]
    result = {name: {"train": 0, "infer": 0} for name in entries}
    for step in (train, infer):
        for _ in range(options.passes):
            for name, (threads, *work) in entries.items():
                use_threads(threads)
                with own_threads():
                    found = round(speed(step, *work, words, options))
                result[name][step.__name__] = max(result[name][step.__name__], found)
    if options.device == "cpu":
        result |= {name: limit(trees, options, peak) for name, peak in peaks().items()}
    peer = dict(result[options.peers[0]])
    for own in result.values():
        own |= {f"{step}_ratio": round(own[step] / peer[step], 2) for step in peer}
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
