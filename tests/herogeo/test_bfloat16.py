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
from herogeo import engines
from herogeo.encoder import HeroEncoder
from herogeo.engines import Forest, bfloat16, fused
from tests.herogeo.forests import SETS, outcome


@numba.njit(_nrt=False)
def rounded_product(out, a, b, accumulate, room):
    bfloat16.rounded_product(out, a, b, accumulate, ((0, 0), (0, 0)), room)


@given(*[st.integers(32, 130)] * 3, st.booleans(), st.booleans())
def test_a_product_is_that_of_pytorchs_rounded_operands(rows, depth, columns, accumulate, transposed):
    generator = np.random.default_rng(0)
    shapes = (rows, depth), (depth, columns), (rows, columns)
    # With the last bit set, no number is a tie, which PyTorch would round to even.
    a, b, out = ((generator.normal(size=shape).astype("f").view("i") | 1).view("f") for shape in shapes)
    left, right = (torch.from_numpy(one).bfloat16().double().numpy() for one in (a, b))
    if depth % 2:
        left[:, -1], right[-1] = a[:, -1], b[-1]
    expected = left @ right + accumulate * out
    rounded_product(out, np.asfortranarray(a) if transposed else a, b, accumulate, bfloat16.room_for(100))
    np.testing.assert_allclose(out, expected, atol=1e-4)


def wide_forest():
    """Three levels of pairs over 800 distinct leaves, so that the blocks are large."""
    parent = np.append(800 + np.arange(1400) // 2, np.full(100, -1))
    return Forest(parent, np.append(np.arange(800), np.arange(700) % SETS))


def test_training_is_close_to_float32_and_inference_is_exact():
    torch.manual_seed(0)
    leaves, weights = torch.randn(800, 100), torch.stack([engines.initial_weight(100) for _ in range(SETS)])
    rounded, forest = partial(fused.encode, rounded=True), wide_forest()
    got, exact = (outcome(encode, leaves, forest, weights) for encode in (rounded, fused.encode))
    for name in exact:
        assert 1e-5 < (got[name] - exact[name]).norm() / exact[name].norm() < 1e-2, name
    with torch.no_grad():
        assert torch.equal(rounded(leaves, forest, weights).of(), exact["vectors"])


def test_the_encoder_takes_it_only_where_the_processor_has_it(monkeypatch):
    parent, leaves = wide_forest().parent, torch.randn(800, 100)
    given = leaves, np.arange(800), parent, (np.arange(1500) >= 800) * 2, np.zeros(1500, int)
    encoder = HeroEncoder(100, "unified", engine="bfloat16")
    monkeypatch.setattr(engines, "HAS_BFLOAT16", False)
    with pytest.raises(InputError, match="AVX-512 BF16; use fused"):
        encoder.encode(*given)
    monkeypatch.setattr(engines, "HAS_BFLOAT16", True)
    rounded, encoder.engine = encoder.encode(*given).of(), "auto"
    assert 0 < (rounded - encoder.encode(*given).of()).abs().max() < 0.03


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for x86")
def test_each_tile_compiles_to_the_instruction(tmp_path):
    code = """
import numba
from data_pipeline.simd import _product
out, pairs, span = numba.float32[:, :], numba.uint32[:, :], numba.types.UniTuple(numba.int64, 2)
product = numba.njit((out, pairs, pairs, numba.boolean, numba.types.UniTuple(span, 2)), _nrt=False)(_product.py_func)
print(product.inspect_asm(product.signatures[0]).count("vdpbf16ps"))
"""
    target = {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": "+avx2,+avx512f,+avx512bw,+avx512bf16"}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) >= 3 * 12 + 7
