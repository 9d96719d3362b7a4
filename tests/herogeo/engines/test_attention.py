"""Self-attention, and what the scatter engine promises for either aggregator."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.errors import InputError
from herogeo.engines import reference, scatter
from herogeo.engines.choice import choose_engine
from herogeo.engines.interface import initial_weight
from herogeo.nn.aggregation import AttentionAggregation, BiGRUAggregation
from tests.herogeo.forests import LEAVES, SETS, forest_of, inputs, outcome

either = pytest.mark.parametrize("aggregator", ["bigru", "attention"])
BRANCHING = forest_of([0, 0, 0, 3, 0, 1, 2, 0, 0, 2, 1, 2])


def test_the_reference_is_pytorchs_multi_head_attention():
    layer, x = torch.nn.MultiheadAttention(30, 10, bias=False), torch.randn(5, 30)
    weight = torch.cat([layer.in_proj_weight, layer.out_proj.weight])
    torch.testing.assert_close(reference.attend(list(x), weight), layer(x, x, x)[0].mean(0))


def test_attention_stays_bounded_in_a_tall_tree():
    leaves, weights = (tensor.float().requires_grad_() for tensor in inputs(10, "attention"))
    vectors = scatter.encode(leaves, forest_of([0] + [0, 2] * 300), 3 * weights, "attention").of()
    assert vectors[2::2].square().mean(1).max().item() == pytest.approx(1)


@either
@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 9]), min_size=1, max_size=40), st.sampled_from([10, 30]))
def test_scatter_agrees_with_the_reference_on_any_forest(aggregator, arities, dim):
    leaves, weights = inputs(dim, aggregator)
    got, expected = (
        outcome(choose_engine(name, leaves, aggregator), leaves, forest_of(arities), weights)
        for name in ("scatter", "reference")
    )
    torch.testing.assert_close(got, expected, atol=1e-10, rtol=1e-10)


@either
def test_scatter_has_second_derivatives(aggregator):
    def encode(leaves, weights):
        return scatter.encode(leaves, BRANCHING, weights, aggregator).of()

    given = [tensor.requires_grad_() for tensor in inputs(10, aggregator)]
    assert torch.autograd.gradgradcheck(encode, given, fast_mode=True)


@either
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_scatter_runs_under_autocast(aggregator, dtype):
    leaves, weights = (tensor.float() for tensor in inputs(20, aggregator))
    engine = choose_engine("scatter", leaves, aggregator)
    got = outcome(torch.autocast("cpu")(engine), leaves.to(dtype), BRANCHING, weights)
    assert got["vectors"].dtype == dtype
    for name, expected in outcome(engine, leaves, BRANCHING, weights).items():
        assert (got[name] - expected).norm() < 0.05 * expected.norm(), name


@either
def test_scatter_never_reads_from_the_device(aggregator):
    """A meta tensor has no values, so asking for one fails."""
    leaves, weights = (tensor.to("meta").requires_grad_() for tensor in inputs(10, aggregator))
    scatter.encode(leaves, BRANCHING, weights, aggregator).of().sum().backward()
    assert leaves.grad.shape == (LEAVES, 10) and len(weights.grad) == SETS


def test_scatter_does_not_import_pyg():
    code = "import sys, herogeo.engines.scatter; print('torch_geometric' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("sizes", [[0, 3, 1, 0, 7, 2, 3, 0], [1, 0, 1], [0, 0]])
@pytest.mark.parametrize(
    ("kind", "alone"), [(AttentionAggregation, reference.attend), (BiGRUAggregation, reference.aggregate)]
)
def test_an_aggregation_gives_each_group_what_it_gets_alone(kind, alone, sizes):
    aggregation, x = kind(20), torch.randn(sum(sizes), 20)
    index = torch.repeat_interleave(torch.tensor(sizes))
    expected = [
        alone(list(rows), aggregation.weight) if len(rows) else x.new_zeros(20) for rows in x.split(sizes)
    ]
    torch.testing.assert_close(aggregation(x, index, dim_size=len(sizes)), torch.stack(expected))


@pytest.mark.parametrize("arities", [[0] + [1] * 400, [0] + [0, 2] * 400])
def test_fresh_attention_keeps_a_vectors_length_up_a_tall_tree(arities):
    torch.manual_seed(0)
    leaves, weights = torch.randn(LEAVES, 100), initial_weight(100, "attention").expand(SETS, -1, -1)
    lengths = scatter.encode(leaves, forest_of(arities), weights, "attention").of().norm(dim=1) / np.sqrt(100)
    assert lengths.min() > 0.4 and lengths.max() < 1.5


def test_attention_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match=r"10 heads.*got 32"):
        initial_weight(32, "attention")
    with pytest.raises(InputError, match="use scatter"):
        choose_engine("fused", torch.zeros(1, 10), "attention")
    assert choose_engine("auto", torch.zeros(1, 10), "attention").func is scatter.encode
