import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.simd import PANEL, blend, byte_product, product, sigmoid, tanh, transpose
from data_pipeline.simd.floats import FEATURES, LANES, leading, load, store


@numba.njit(_nrt=False)
def compiled_product(out, a, b, accumulate):
    product(out, a, b, accumulate)


@given(st.integers(1, 13), st.integers(0, 250), st.integers(1, 260), st.booleans(), st.booleans())
def test_product_equals_numpy_and_stays_inside_its_matrix(rows, inner, columns, accumulate, transposed):
    generator = np.random.default_rng(0)
    a = generator.normal(size=(rows, inner)).astype(np.float32, order="F" if transposed else "C")
    b = generator.normal(size=(inner, columns)).astype(np.float32)
    frame = generator.normal(size=(rows + 8, columns + 40)).astype(np.float32)
    expected, inside = frame.copy(), np.s_[4:-4, 20:-20]
    expected[inside] = a @ b + accumulate * frame[inside]
    compiled_product(frame[inside], a, b, accumulate)
    np.testing.assert_allclose(frame, expected, atol=3e-4)


@numba.njit
def compiled_byte_product(out, a, b):
    byte_product(out, a, b)


@given(st.integers(1, 17), st.integers(1, 5), st.booleans())
def test_byte_product_is_exact_up_to_the_largest_values(rows, groups, extreme):
    generator = np.random.default_rng(0)
    a = generator.integers(127 * extreme, 128, (rows, 16 * groups), np.int8)
    b = generator.integers(-31, -30 if extreme else 32, (PANEL, 16 * groups), np.int8)
    out = np.empty((rows, PANEL), np.int32)
    compiled_byte_product(out, a.view(np.int32), np.ascontiguousarray(b.view(np.int32).T))
    assert np.array_equal(out, a.astype(int) @ b.astype(int).T)


PLAINER = {"generic": "", "haswell": "+avx2,+fma", "skylake-avx512": "+avx2,+fma,+avx512f,+avx512bw"}


@pytest.mark.parametrize(("processor", "features"), PLAINER.items())
def test_the_products_are_right_on_plainer_processors(tmp_path, processor, features):
    if not all(feature in FEATURES for feature in features.split(",")):
        pytest.skip("this processor cannot run that one's code")
    plain = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "equals_numpy or is_exact"]
    assert (
        "2 passed" in subprocess.run(command, env=os.environ | plain, capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_every_width_is_cut_into_panels_that_add_once(rows):
    for columns in range(1, 18 * LANES):
        out, a, b = (np.ones(shape, np.float32) for shape in ((rows, columns), (rows, 2), (2, columns)))
        compiled_product(out, a, b, True)
        assert (out == 3).all(), columns


def test_registers_give_the_bits_that_single_numbers_do():
    @numba.njit(fastmath={"contract"})
    def both(x, out):
        store(out, 0, 0, leading(sigmoid(load(x, 0, 1)) - tanh(load(x, 1, 0)), 5))
        for i in range(5):
            out[1, i] = sigmoid(x[0, i + 1]) - tanh(x[1, i])

    x, out = np.random.default_rng(0).normal(0, 6, (2, 2, LANES + 1)).astype(np.float32)
    x[0, 3], out[1] = np.nan, 0
    both(x, out)
    assert np.isnan(out[0, 2]) and np.array_equal(out[0, :LANES], out[1, :LANES], equal_nan=True)


def test_activations_are_close_to_the_true_ones():
    @numba.njit
    def both(values):
        return np.array([tanh(x) for x in values]), np.array([sigmoid(x) for x in values])

    x = np.append(np.linspace(-30, 30, 200_001), [-1e30, 1e30]).astype(np.float32)
    true = np.stack([np.tanh(x.astype(float)), (1 + np.tanh(x.astype(float) / 2)) / 2])
    assert np.abs(np.stack(both(x)) - true).max() < 4e-7


@numba.njit(_nrt=False)
def compiled_moves(blended, source, accumulate, turned, matrix):
    blend(blended, source, np.float32(0.5), accumulate)
    transpose(turned, matrix)


@given(st.integers(0, 30), st.integers(1, 30), st.booleans())
def test_blend_and_transpose_equal_numpy_and_stay_inside(rows, columns, accumulate):
    matrix, frame = np.random.default_rng(0).normal(size=(2, 40, 40)).astype(np.float32)
    expected = frame.copy()
    expected[0, 3 : 3 + rows] = matrix[0, :rows] / 2 + accumulate * frame[0, 3 : 3 + rows]
    expected[2 : 2 + columns, 5 : 5 + rows] = matrix[:rows, :columns].T
    turned = frame[2 : 2 + columns, 5 : 5 + rows]
    compiled_moves(frame[0, 3 : 3 + rows], matrix[0], accumulate, turned, matrix[:rows, :columns])
    np.testing.assert_allclose(frame, expected, atol=1e-6)
