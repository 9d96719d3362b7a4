import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from herogeo.engines import reference, scatter
from herogeo.engines.cpu import ahead, buffers, fused, kernels, memory, partitions
from herogeo.engines.forest import CANDIDATE, RESET, UPDATE, Forest
from herogeo.engines.interface import gate
from tests.herogeo.forests import LEAVES, SETS, forest_of, inputs, outcome


def random_arities(count, seed):
    return np.random.default_rng(seed).choice([0, 1, 2, 3, 6], count, p=[0.46, 0.24, 0.2, 0.08, 0.02])


def run(engine, forest, dim, dtype, scale=1.0):
    leaves, weights = inputs(dim)
    return outcome(engine.encode, leaves.to(dtype), forest, (weights * scale).to(dtype))


def assert_engines_agree(forest, dim, scale=1.0):
    expected = run(reference, forest, dim, torch.float64, scale)
    for engine, dtype, tolerance in [(scatter, torch.float64, 1e-10), (fused, torch.float32, 2e-5)]:
        for name, got in run(engine, forest, dim, dtype, scale).items():
            error = (got - expected[name]).abs().max() / expected[name].abs().max().clamp(min=1)
            assert error < tolerance, f"{engine.__name__}: {name} are off by {error:.1e}"


CASES = {
    "one word": [0],
    "one child": [0, 1],
    "fifty children": [0] * 50 + [50],
    "more children than a block holds": [0] * 300 + [300],
    "a chain 2,000 deep": [0] + [1] * 2000,
    "a spine 2,000 deep": [0] + [0, 2] * 2000,
    "ragged": random_arities(1500, seed=2),
}


@pytest.mark.parametrize("case", CASES)
def test_engines_agree_on_values_and_every_gradient(case):
    assert_engines_agree(forest_of(CASES[case]), dim=20 if "deep" in case else 100)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 2, 3, 9]), min_size=1, max_size=60), st.integers(1, 40))
def test_engines_agree_on_any_forest_at_any_even_width(arities, half):
    assert_engines_agree(forest_of(arities), 2 * half)


def test_engines_agree_when_gates_saturate():
    assert_engines_agree(forest_of([0, 0, 0, 3, 0, 1]), dim=16, scale=12)


@pytest.mark.parametrize("dim", [2, 18, 100])
def test_whatever_lies_in_fresh_memory_reaches_no_result(monkeypatch, dim):
    def dirty(*shape):
        array = memory.recycled(*shape)
        array.fill(np.nan)
        return array

    for module in (fused, buffers):
        monkeypatch.setattr(module, "recycled", dirty)
    assert_engines_agree(forest_of(random_arities(300, seed=4)), dim)


def test_fixed_leaves_leave_the_weight_gradients_as_they_are():
    forest = forest_of([0, 0, 2, 0, 1, 0, 3, 0, 1, 2])
    leaves, weights = torch.randn(LEAVES, 8), torch.randn(SETS, 12, 24, requires_grad=True)
    fixed, free = (
        torch.autograd.grad(fused.encode(vectors, forest, weights).of().sum(), weights)[0]
        for vectors in (leaves, leaves.clone().requires_grad_())
    )
    assert fixed.any() and torch.equal(fixed, free)


def test_partitions_change_no_vector_and_lose_no_gradient(monkeypatch):
    forest = forest_of(random_arities(900, seed=3))
    alone = run(fused, forest, 100, torch.float32)
    monkeypatch.setattr(partitions, "_FEWEST_NODES", 10)
    monkeypatch.setattr(partitions, "thread_count", lambda: 5)
    shared = run(fused, forest, 100, torch.float32)
    assert torch.equal(shared["vectors"], alone["vectors"])
    torch.testing.assert_close(shared, alone, atol=1e-4, rtol=1e-4)


@given(st.integers(0, 1000))
def test_a_tree_gets_the_same_bits_alone_and_in_a_batch(seed):
    tree, other = (forest_of([*random_arities(80, seed + i), 99], seed + i) for i in range(2))
    moved = np.where(tree.parent < 0, -1, tree.parent + len(other.parent))
    both = Forest(np.append(other.parent, moved), np.append(other.key, tree.key))
    alone, together = (run(fused, forest, 100, torch.float32)["vectors"] for forest in (tree, both))
    assert torch.equal(together[len(other.parent) :], alone)


def test_the_reference_is_the_papers_equations():
    """Two children, with one number a state, worked through with plain floats."""
    weight = torch.zeros(3, 6, dtype=torch.float64)
    for which, w, u in [(RESET, 0.3, -0.7), (UPDATE, 0.5, 0.2), (CANDIDATE, -1.1, 0.9)]:
        gate(weight, which)[0][:, 0], gate(weight, which)[1][:] = w, u

    def mean_state(first, second):
        def sigmoid(x):
            return 1 / (1 + np.exp(-x))

        h = sigmoid(0.5 * first) * np.tanh(-1.1 * first)
        r, z = sigmoid(0.3 * second - 0.7 * h), sigmoid(0.5 * second + 0.2 * h)
        return (h + (1 - z) * h + z * np.tanh(-1.1 * second + 0.9 * h * r)) / 2

    children = list(torch.tensor([[1.0, 0.0], [-2.0, 0.0]], dtype=torch.float64))
    assert reference.aggregate(children, weight).tolist() == pytest.approx(
        [mean_state(1, -2), mean_state(-2, 1)]
    )


@pytest.mark.parametrize("engine", [scatter, fused])
@pytest.mark.parametrize(
    ("parent", "key"),
    [
        ([0], [0]),
        ([1, 0], [0, 0]),
        ([5, -1], [0, 0]),
        ([-2], [0]),
        ([1, -1], [7, 0]),
        ([1, -1], [0, 3]),
        ([-1], [-1]),
    ],
)
def test_a_malformed_forest_is_refused(engine, parent, key):
    with pytest.raises(ValueError, match="node"):
        run(engine, Forest(np.array(parent), np.array(key)), 4, torch.float32)


def test_recycled_memory_is_never_handed_out_while_a_view_of_it_lives():
    first = memory.recycled(600, 1000)
    address, view = first.ctypes.data, torch.from_numpy(first[5:])
    del first
    second = memory.recycled(600, 1000)
    assert second.ctypes.data != address
    del view
    assert memory.recycled(590, 1000).ctypes.data == address


def test_compiling_ahead_does_not_wait_for_pytorch():
    program = "import sys, herogeo.first_run, herogeo.engines.cpu.ahead; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_what_is_compiled_ahead_is_what_training_calls():
    run(fused, forest_of(random_arities(50, seed=0)), 100, torch.float32)
    before = kernels.forward.signatures, kernels.backward.signatures
    ahead.compile_forward()
    ahead.compile_backward()
    assert (kernels.forward.signatures, kernels.backward.signatures) == before
