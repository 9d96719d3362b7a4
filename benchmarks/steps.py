"""What one core spends on a default training step, and on the schedules that a card would need.

    python benchmarks/steps.py CORPUS [--batch 16] [--steps 20]

Times are medians of this thread's CPU time. `scatter operations` counts the calls that are not views in one
forward and backward pass of the encoder, on the meta device, which gets the operations that a card would.
"""

import argparse
import json
import time
from collections import defaultdict

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.tree import NodeType
from herogeo.engines import scatter
from herogeo.engines.forest import Forest
from herogeo.engines.gpu.work import divide
from herogeo.engines.interface import send
from herogeo.engines.schedule import schedule
from herogeo.engines.waves import plan_waves
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.adam import Adam
from herogeo.nn.weight_sets import engine_keys

CPU = torch.device("cpu")


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += not operation.is_view
        return operation(*arguments, **options or {})


def forest_of(batch, labels):
    """The batch as an engine takes it, with its numbers of leaves and of weight sets."""
    key, used = engine_keys(batch.leaf, batch.label_id, batch.node_type == NodeType.WORD, labels)
    return Forest(batch.parent, key), batch.leaf.max() + 1, len(used)


def fused_schedule(batch, labels):
    send(divide(*forest_of(batch, labels), threads=1)[0], CPU, np.int32)


def scatter_schedule(batch, labels):
    plan_waves(schedule(*forest_of(batch, labels)), CPU)


def scatter_operations(batch, labels):
    forest, leaves, sets = forest_of(batch, labels)
    given = [torch.empty(shape, device="meta", requires_grad=True) for shape in ((leaves, 4), (sets, 6, 12))]
    with Operations() as operations:
        scatter.encode(given[0], forest, given[1]).of().sum().backward()
    return operations.count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    torch.set_num_threads(1)
    documents = read_corpus(options.corpus).labelled()
    order = np.random.default_rng(0).permutation(len(documents))
    documents = documents.where(order < options.batch * options.steps)
    recipe = herogeo.recipe()
    network = HeroNetwork.for_trees(
        recipe, documents.parsed_trees(), 2, herogeo.load().network, "cpu"
    ).train()
    examples = network.examples(documents)
    adam = Adam(dict(network.named_parameters()), recipe.clip, network.lr_scale)
    labels = len(network.encoder.labels)
    seconds = defaultdict(list)
    words = []

    def timed(name, work, *arguments):
        started = time.thread_time()
        result = work(*arguments)
        seconds[name].append(time.thread_time() - started)
        return result

    for members in np.arange(len(documents) // options.batch * options.batch).reshape(-1, options.batch):
        batch = timed("batch", examples.batch, members)
        loss = timed("forward", network.loss, batch, torch.from_numpy(members % 2), torch.ones(len(members)))
        timed("backward", loss.backward)
        timed("Adam", adam.step, recipe.lr)
        timed("fused schedule", fused_schedule, batch, labels)
        timed("scatter schedule", scatter_schedule, batch, labels)
        words.append(len(batch.leaf))
    result = {
        "words a step": np.median(words),
        "milliseconds": {name: round(1000 * np.median(each), 2) for name, each in seconds.items()},
        "words a second": {name: round(np.median(np.divide(words, each))) for name, each in seconds.items()},
        "scatter operations": scatter_operations(batch, labels),
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
