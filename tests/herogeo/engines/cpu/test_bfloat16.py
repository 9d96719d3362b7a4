"""On a processor without bfloat16, the same kernels run with its one instruction spelled out."""

import os
import platform
import subprocess
import sys
from functools import partial

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.errors import InputError
from herogeo.engines import choice
from herogeo.engines.cpu import bfloat16, fused
from herogeo.engines.forest import Forest
from herogeo.engines.interface import initial_weight
from herogeo.nn.encoder import HeroEncoder
from tests.herogeo.forests import SETS, forest_of, inputs, outcome

ROUNDED = partial(fused.encode, rounded=True)


def rounded_like_pytorch(matrix):
    return torch.from_numpy(matrix).bfloat16().double().numpy()


def without_ties(*shapes):
    """With the last bit set, no number is a tie, which PyTorch would round to even."""
    generator = np.random.default_rng(0)
    return [(generator.normal(size=shape).astype("f").view("i") | 1).view("f") for shape in shapes]


@numba.njit(_nrt=False)
def fold_and_multiply(out, a, b, accumulate, rounding):
    bfloat16.fold(b, rounding)
    bfloat16.multiply(out, a, b, accumulate, rounding)


@numba.njit(_nrt=False)
def add_gradient(total, a, b, rounding):
    bfloat16.add_gradient(total, a, b, rounding)


@given(st.integers(1, 30), st.integers(16, 100), st.integers(16, 130), st.booleans())
def test_a_product_is_that_of_pytorchs_rounded_operands(rows, pairs, columns, accumulate):
    a, b, out = without_ties((rows, 2 * pairs), (2 * pairs, columns), (rows, columns))
    expected = rounded_like_pytorch(a) @ rounded_like_pytorch(b) + accumulate * out
    fold_and_multiply(out, a, b, accumulate, bfloat16.Rounding.for_blocks(rows, 100, 1))
    np.testing.assert_allclose(out, expected, atol=1e-4)


@given(st.integers(0, 70), st.integers(16, 100), st.integers(16, 130))
def test_a_gradient_rounds_its_rows_if_there_are_enough(rows, height, width):
    a, b, total = without_ties((rows, height), (rows, width), (height, width))
    exact = rows if rows >= 16 else 0
    expected = total + rounded_like_pytorch(a[:exact]).T @ rounded_like_pytorch(b[:exact])
    expected += a[exact:].T @ b[exact:]
    add_gradient(total, a, b, bfloat16.Rounding.for_blocks(rows, 100, 1))
    np.testing.assert_allclose(total, expected, atol=1e-4)


def assert_close_to_float32(leaves, forest, weights):
    got, exact = (outcome(encode, leaves, forest, weights) for encode in (ROUNDED, fused.encode))
    for name in exact:
        assert 0 < (got[name] - exact[name]).norm() / exact[name].norm() < 2e-2, name


@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 9]), max_size=60), st.sampled_from([64, 68, 100, 132]))
def test_any_forest_is_close_to_float32(arities, dim):
    leaves, weights = (tensor.float() for tensor in inputs(dim))
    assert_close_to_float32(leaves, forest_of([0, 0, 2, *arities]), weights)


def wide_forest():
    """Three levels of pairs over 800 distinct leaves, so that the blocks are large."""
    parent = np.append(800 + np.arange(1400) // 2, np.full(100, -1))
    return Forest(parent, np.append(np.arange(800), np.arange(700) % SETS))


@pytest.mark.parametrize("forest", [wide_forest(), Forest(np.append([800] * 800, -1), np.arange(801) % 800)])
def test_large_blocks_are_close_to_float32(forest):
    torch.manual_seed(0)
    weights = torch.stack([initial_weight(100) for _ in range(SETS)])
    assert_close_to_float32(torch.randn(800, 100), forest, weights)


def test_a_tree_gets_the_same_bits_alone_and_in_a_batch():
    torch.manual_seed(0)
    leaves, weights, forest = torch.randn(800, 100), inputs(100)[1].float(), wide_forest()
    last = np.r_[792:800, 1196:1200, 1398:1400, 1499]
    alone = Forest(np.append(8 + np.arange(14) // 2, -1), forest.key[last])
    assert torch.equal(ROUNDED(leaves, alone, weights).of(), ROUNDED(leaves, forest, weights).of(last))


def encoded(dim=100, engine="auto", **options):
    torch.manual_seed(0)
    given = np.arange(800), wide_forest().parent, (np.arange(1500) >= 800) * 2, np.zeros(1500, int)
    return HeroEncoder(dim, "unified", engine=engine).encode(torch.randn(800, dim), *given, **options).of()


def test_auto_rounds_only_when_it_may_and_can(monkeypatch):
    monkeypatch.setattr(choice, "HAS_BFLOAT16", True)
    exact, rounded = encoded(engine="fused"), encoded(engine="bfloat16")
    assert 0 < (rounded - exact).abs().max() < 0.03
    assert torch.equal(encoded(), exact) and torch.equal(encoded(may_round=True), rounded)
    with torch.autocast("cpu"):
        assert torch.equal(encoded(), rounded) and torch.equal(encoded(engine="fused"), exact)
    assert torch.equal(encoded(66, may_round=True), encoded(66))
    monkeypatch.setattr(choice, "HAS_BFLOAT16", False)
    assert torch.equal(encoded(may_round=True), exact)


@pytest.mark.parametrize(
    ("has_it", "dim", "cause"), [(False, 100, "AVX-512 BF16"), (True, 60, "not 60"), (True, 66, "not 66")]
)
def test_asking_for_it_in_vain_is_an_error(monkeypatch, has_it, dim, cause):
    monkeypatch.setattr(choice, "HAS_BFLOAT16", has_it)
    with pytest.raises(InputError, match=f"{cause}; use fused"):
        encoded(dim, "bfloat16")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for x86")
def test_each_tile_compiles_to_the_instruction(tmp_path):
    code = """
import numba
from data_pipeline.simd import _product
out, pairs, span = numba.float32[:, :], numba.uint32[:, :], numba.types.UniTuple(numba.int64, 2)
soon = numba.types.UniTuple(span, 2)
product = numba.njit((out, pairs, out, numba.boolean, soon), _nrt=False)(_product)
print(product.inspect_asm(product.signatures[0]).count("vdpbf16ps"))
"""
    target = {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": "+avx2,+avx512f,+avx512bw,+avx512bf16"}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) >= 24
