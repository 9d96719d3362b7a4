"""How few operations the scatter engine's Bi-GRU issues, and the layouts that allow it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from herogeo.engines import reference, scatter, synthetic, waves
from tests.herogeo.forests import forest_of, inputs, outcome


class Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += not operation.is_view
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_step_on_sixteen_articles_takes_at_most_3000_operations(device):
    """The meta device issues the operations that a card would get."""
    leaves, weights = synthetic.inputs(4, torch.device(device))
    with Operations() as operations:
        scatter.encode(leaves, synthetic.articles(16), weights).of().sum().backward()
    assert 100 < operations.count <= 3000


@given(
    st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 9]), min_size=1, max_size=60),
    st.sampled_from([2, 6, 34, 70]),
    st.sampled_from([1, 256]),
    st.sampled_from([0, 1000]),
)
def test_float32_agrees_with_the_reference_however_waves_are_cut(arities, dim, many, tile_cost):
    leaves, weights = inputs(dim)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(waves, "_MANY_FIRST_STEPS", many)
        patch.setattr(waves, "_TILE_COST", tile_cost)
        got = outcome(scatter.encode, leaves.float(), forest_of(arities), weights.float())
    expected = outcome(reference.encode, leaves, forest_of(arities), weights)
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4, check_dtype=False)


def test_a_graph_can_be_differentiated_twice_over_and_with_leaves_that_depend_on_the_weights():
    leaves, weights = inputs(4)
    weights.requires_grad_()
    total = scatter.encode(leaves * weights.mean(), forest_of([0, 0, 2, 0, 1, 2]), weights).of().sum()
    found = [
        torch.autograd.grad(total, weights, retain_graph=True, create_graph=one)
        for one in (False, False, True)
    ]
    torch.testing.assert_close(found[1:], found[:1] * 2)
