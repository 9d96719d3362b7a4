import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from herogeo.learning.adam import Adam


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["compiled", "as on a card"])
@given(
    st.lists(st.lists(st.integers(0, 4), max_size=6), min_size=1, max_size=4),
    st.sampled_from([0, 0.5, 1000]),
    st.sampled_from([1, 37]),
)
def test_adam_is_pytorchs_and_moves_only_what_a_step_used(dtype, steps, clip, width):
    """Rows may repeat. The matrix is used only in steps that have the table's first row."""
    torch.manual_seed(0)
    shapes = {"scalar": (), "matrix": (3, width), "table": (5, width)}
    ours = {name: torch.randn(shape, dtype=dtype, requires_grad=True) for name, shape in shapes.items()}
    copies = [weight.detach().clone().requires_grad_() for weight in ours.values()]
    optimizer = Adam(ours, clip, {"scalar": 1, "matrix": 0.5, "table": 4}.get)
    theirs = [
        torch.optim.Adam([{"params": copies[0]}, {"params": copies[1], "lr": 0.05}], 0.1),
        torch.optim.SparseAdam(copies[2:], 0.4),
    ]
    for rows in steps:
        for scalar, matrix, table in (ours.values(), copies):
            picked = torch.nn.functional.embedding(torch.tensor(rows, dtype=int), table, sparse=True)
            ((scalar - 9).square() + (picked - 9).square().sum()).backward()
            if 0 in rows:
                (matrix - 9).square().sum().backward()
        optimizer.step(0.1)
        if clip:
            torch.nn.utils.clip_grad_norm_(copies[:2], clip)
        for other in theirs:
            other.step()
            other.zero_grad()
    torch.testing.assert_close(list(ours.values()), copies, atol=1e-5, rtol=0)
    assert all(weight.grad is None for weight in ours.values())


def test_autograd_learns_that_a_step_has_changed_a_weight():
    weight = torch.ones(3, requires_grad=True)
    stale = weight.square().sum()
    stale.backward(retain_graph=True)
    Adam({"weight": weight}, 0, lambda _: 1).step(0.1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        stale.backward()
