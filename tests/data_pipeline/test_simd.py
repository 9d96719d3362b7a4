import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.simd import product, sigmoid, tanh


@given(st.integers(1, 13), st.integers(0, 40), st.integers(1, 120), st.booleans(), st.booleans())
def test_product_equals_numpy_and_stays_inside_its_matrix(rows, inner, columns, accumulate, transposed):
    generator = np.random.default_rng(0)
    a = generator.normal(size=(rows, inner)).astype(np.float32, order="F" if transposed else "C")
    b = generator.normal(size=(inner, columns)).astype(np.float32)
    frame = generator.normal(size=(rows + 8, columns + 40)).astype(np.float32)
    expected, inside = frame.copy(), np.s_[4:-4, 20:-20]
    expected[inside] = a @ b + accumulate * frame[inside]
    product(frame[inside], a, b, accumulate)
    np.testing.assert_allclose(frame, expected, atol=1e-4)


def test_activations_are_close_to_the_true_ones():
    @numba.njit
    def both(values):
        return np.array([tanh(x) for x in values]), np.array([sigmoid(x) for x in values])

    x = np.append(np.linspace(-30, 30, 200_001), [-1e30, 1e30]).astype(np.float32)
    true = np.stack([np.tanh(x.astype(float)), (1 + np.tanh(x.astype(float) / 2)) / 2])
    assert np.abs(np.stack(both(x)) - true).max() < 4e-7
