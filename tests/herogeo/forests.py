"""Random forests of trees, and what an engine makes of them."""

import numpy as np
import torch
from hypothesis import strategies as st

from herogeo.engines.forest import Forest
from herogeo.engines.interface import initial_weight

LEAVES, SETS = 7, 3
#: Trees as [label, child, ...].
NESTED = st.recursive(
    st.sampled_from("xyz"),
    lambda below: st.builds(lambda a, b: [a, *b], st.sampled_from("AB"), st.lists(below, min_size=1)),
    max_leaves=12,
).map(lambda tree: ["A", tree])


def forest_of(arities, seed=0):
    """Nodes in post-order, each adopting up to that many of the trees before it."""
    generator, parent, key, waiting = np.random.default_rng(seed), [], [], []
    for node, arity in enumerate(arities):
        children = waiting[len(waiting) - min(arity, len(waiting)) :]
        for child in children:
            parent[child] = node
        waiting[len(waiting) - len(children) :] = [node]
        parent.append(-1)
        key.append(generator.integers(SETS if children else LEAVES))
    return Forest(np.array(parent), np.array(key))


def inputs(dim, aggregator="bigru"):
    """Leaves and weights, in float64."""
    generator, shape = torch.Generator().manual_seed(1), initial_weight(dim, aggregator).shape
    leaves = torch.randn(LEAVES, dim, generator=generator)
    return leaves.double(), torch.randn(SETS, *shape, generator=generator).double() * dim**-0.5


def outcome(encode, leaves, forest, weights):
    leaves, weights = leaves.detach().requires_grad_(), weights.detach().requires_grad_()
    vectors = encode(leaves, forest, weights).of()
    upstream = torch.randn(vectors.shape, generator=torch.Generator().manual_seed(2)).to(vectors)
    gradients = torch.autograd.grad(vectors, [leaves, weights], upstream, materialize_grads=True)
    return dict(zip(["vectors", "leaf gradients", "weight gradients"], [vectors, *gradients], strict=True))
