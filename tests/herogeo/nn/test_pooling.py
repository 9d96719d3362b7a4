from copy import deepcopy
from unittest import mock

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from herogeo.nn.pooling import PooledFeatures


@given(
    st.lists(st.lists(st.integers(0, 79), max_size=120), min_size=1, max_size=5),
    st.sampled_from([(6, 20), (16, 64), (50, 130), (128, 1024)]),
    st.sampled_from([0.0, -1.2]),
    st.integers(1, 3),
    st.booleans(),
)
def test_sums_and_gradients_are_those_of_plain_pytorch(groups, shape, bias, threads, dense):
    torch.manual_seed(0)
    layer, vectors = PooledFeatures(*shape, dense), torch.randn(80, shape[0], requires_grad=True)
    layer.bias.data += bias + 0.1 * torch.randn(shape[1])
    members = torch.tensor([row for group in groups for row in group], dtype=torch.int64)
    sizes, upstream = np.array(list(map(len, groups))), torch.randn(len(groups), shape[1])
    exact = deepcopy(layer).double()
    expected = torch.stack([exact.of_each(vectors.double())[group].sum(0) for group in groups]).float()
    with mock.patch.multiple("herogeo.nn.relu_sums", _FEWEST_ROWS=3, thread_count=lambda: threads):
        found = layer(vectors, members, sizes)
        gradients = torch.autograd.grad(found, [vectors, *layer.parameters()], upstream)
    wanted = torch.autograd.grad(expected, [vectors, *exact.parameters()], upstream)
    torch.testing.assert_close(
        [found, *gradients], [expected, *wanted], atol=1e-3, rtol=1e-4, check_dtype=False
    )
    with torch.no_grad():
        together, alone = (
            layer(vectors, members, sizes),
            layer(vectors.flip(0), 79 - members[: sizes[0]], sizes[:1]),
        )
    torch.testing.assert_close(together, expected, atol=1e-3, rtol=1e-4)
    assert torch.equal(alone, together[:1])


@torch.no_grad()
def test_no_feature_is_missed_with_heavy_tails_or_constant_vectors():
    torch.manual_seed(0)
    layer, draw = PooledFeatures(128, 1024), torch.distributions.StudentT(2).sample
    layer.weight[:], layer.bias[:] = 0.05 * draw((128, 1024)), -1 + draw((1024,))
    vectors = torch.cat([draw((2000, 128)), torch.zeros(1, 128), torch.ones(1, 128)])
    expected = deepcopy(layer).double().of_each(vectors.double()).float()
    torch.testing.assert_close(
        layer(vectors, torch.arange(2002), np.ones(2002, int)), expected, atol=1e-4, rtol=1e-4
    )


@torch.no_grad()
def test_nan_reaches_its_own_group_and_no_other():
    layer, vectors = PooledFeatures(6, 20), torch.randn(3, 6)
    vectors[1, 2] = torch.nan
    sums = layer(vectors, torch.arange(3), np.ones(3, int))
    assert sums[1].isnan().all() and sums[[0, 2]].isfinite().all()
