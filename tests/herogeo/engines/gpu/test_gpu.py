"""The Triton kernels, run on the card or else in Triton's interpreter, and compiled for two cards."""

import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from joblib.externals.loky import ProcessPoolExecutor

from herogeo.engines import choice, reference, scatter
from herogeo.engines.choice import choose_engine
from herogeo.engines.forest import Forest
from herogeo.engines.gpu import check
from herogeo.engines.gpu import work as gpu_work
from tests.herogeo.forests import LEAVES, SETS, forest_of, inputs, outcome

triton = pytest.importorskip("triton")

from herogeo.engines.gpu import fused as gpu  # noqa: E402
from herogeo.engines.gpu import kernels as gpu_kernels  # noqa: E402

CARD = torch.cuda.is_available()
DEVICE = "cuda" if CARD else "cpu"
on_a_card = pytest.mark.skipif(not CARD, reason="needs a CUDA card")


@pytest.fixture(scope="module")
def apart():
    """Calls a function in another process: Triton reads its mode on import, and a deadlock must end."""
    pool = ProcessPoolExecutor(1, env={"TRITON_INTERPRET": "0" if CARD else "1"})
    yield lambda function, **options: pool.submit(function, **options).result(timeout=300)
    pool.shutdown(kill_workers=True)


def random_forest(nodes, seed, trees=1):
    arities = np.random.default_rng(seed).choice(
        [0, 1, 2, 3, 6], (trees, nodes), p=[0.5, 0.2, 0.2, 0.08, 0.02]
    )
    each = [forest_of(row, seed + number) for number, row in enumerate(arities)]
    parents = [np.where(tree.parent < 0, -1, tree.parent + nodes * place) for place, tree in enumerate(each)]
    return Forest(np.concatenate(parents), np.concatenate([tree.key for tree in each]))


def worst_error(forest, dim, scale=1.0, precision="ieee", parts=1, span=1024, times=1):
    """Over values and every gradient, relative to the largest of each."""
    torch.backends.cuda.matmul.fp32_precision = precision
    torch.set_num_threads(parts)
    gpu_work.SPAN, gpu_work._NODES_A_PART = span, 1
    (leaves, weights), oracle = inputs(dim), reference if len(forest.parent) < 10_000 else scatter
    expected, errors = outcome(oracle.encode, leaves, forest, weights * scale), []
    leaves, weights = leaves.float().to(DEVICE), (weights * scale).float().to(DEVICE)
    # New tensors are then full of NaN, so reading one too early shows, even after an identical run.
    torch.use_deterministic_algorithms(True, warn_only=True)
    for _ in range(times):
        for name, got in outcome(gpu.encode, leaves, forest, weights).items():
            errors.append((got.cpu() - expected[name]).abs().max() / expected[name].abs().max().clamp(min=1))
    return torch.stack(errors).max().item()


BRANCHING = forest_of([0, 0, 0, 3, 0, 1, 0, 2, 3])
PAIRS = forest_of([0, 0, 2] * 30)
CASES = {
    "one word": {"forest": forest_of([0]), "dim": 2},
    "one child": {"forest": forest_of([0, 1]), "dim": 2},
    "a wide node": {"forest": forest_of([0] * 18 + [18]), "dim": 6},
    "a chain": {"forest": forest_of([0] + [1] * 8), "dim": 6},
    "a spine": {"forest": forest_of([0] + [0, 2] * 5), "dim": 6},
    "several tiles and spans a set": {
        "forest": Forest(PAIRS.parent, np.where(PAIRS.parent < 0, 1, PAIRS.key)),
        "dim": 10,
        "span": 20,
    },
    "ragged": {"forest": random_forest(60, seed=1), "dim": 14},
    "in three parts": {"forest": random_forest(9, seed=2, trees=3), "dim": 6, "parts": 3},
    "the paper's width": {"forest": BRANCHING, "dim": 100},
    "several squares of weights": {"forest": forest_of([0, 0, 2]), "dim": 134},
    "saturated gates": {"forest": BRANCHING, "dim": 16, "scale": 12.0},
}


@pytest.mark.parametrize("case", CASES)
def test_the_kernels_agree_with_the_reference_on_values_and_every_gradient(apart, case):
    assert apart(worst_error, **CASES[case]) < 2e-5


@on_a_card
@pytest.mark.parametrize(
    ("arities", "dim"),
    [([0] + [0, 2] * 2000, 20), ([0] * 300 + [300], 100), ([0, 0, 2, 0, 1, 0, 3], choice.GPU_WIDEST)],
)
def test_the_card_runs_tall_and_wide_forests(apart, arities, dim):
    assert apart(worst_error, forest=forest_of(arities), dim=dim) < 2e-5


@on_a_card
@pytest.mark.parametrize(("precision", "tolerance"), [("ieee", 2e-4), ("tf32", 3e-2)])
def test_many_programs_at_once_agree_with_scatter_every_time(apart, precision, tolerance):
    forest = random_forest(2000, seed=3, trees=100)
    assert apart(worst_error, forest=forest, dim=100, precision=precision, parts=4, times=20) < tolerance


def inference_differs():
    torch.backends.cuda.matmul.fp32_precision = "ieee"
    leaves, weights = (tensor.float().to(DEVICE) for tensor in inputs(6))
    with torch.inference_mode():
        plain = gpu.encode(leaves, BRANCHING, weights).of()
    return (plain - gpu.encode(leaves, BRANCHING, weights.requires_grad_()).of()).abs().max().item()


def test_inference_gives_the_vectors_that_training_does(apart):
    assert apart(inference_differs) < 1e-6


@on_a_card
@pytest.mark.parametrize(
    ("name", "aggregator"), [("fused", "bigru"), ("scatter", "bigru"), ("scatter", "attention")]
)
def test_the_host_never_waits_for_the_card(name, aggregator):
    leaves, weights = (tensor.float().cuda().requires_grad_() for tensor in inputs(100, aggregator))
    expected = reference.encode(leaves, BRANCHING, weights, aggregator).of()[-1:]
    torch.cuda.set_sync_debug_mode("error")
    try:
        root = choose_engine(name, leaves, aggregator)(leaves, BRANCHING, weights).of(np.array([-1]))
        root.sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(root, expected, atol=1e-5, rtol=1e-4)


@given(st.integers(0, 1000), st.integers(1, 5), st.booleans())
def test_a_tile_waits_for_all_that_it_reads_and_for_no_later_tile(seed, threads, interleaved):
    """The interpreter runs programs in turn, so it would not notice one that fails to wait."""
    forest = random_forest(60, seed, trees=4)
    if interleaved:
        forest.parent[np.flatnonzero(forest.parent < 0)[0]] = np.unique(forest.parent)[-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_work, "_NODES_A_PART", 1)
        work, rows = gpu_work.divide(forest, LEAVES, SETS, threads)
    links, edges = set(), work.job_edges
    for first, end, _, row, _ in work.upwards:
        for job in range(first, end):
            links |= {(child, row + job - first) for child in work.edge_row[edges[job] : edges[job + 1]]}
    assert links == {(work.row[node], work.row[up]) for node, up in enumerate(forest.parent) if up >= 0}
    for queue, flow in [(work.upwards, 1), (work.downwards, -1)]:
        tile = np.full(rows, -1)
        for place, (first, end, _, row, wait) in enumerate(queue):
            assert wait <= place and (tile[row : row + end - first] == -1).all()
            tile[row : row + end - first] = place
        assert np.array_equal(np.flatnonzero(tile < 0), work.leaf_row)
        for link in links:
            writer, reader = tile[list(link[::flow])]
            assert reader < 0 or writer < queue[reader, -1]


@pytest.mark.parametrize(
    ("card", "dim", "precision"),
    [(80, 100, "ieee"), (90, 100, "ieee"), (90, 100, "tf32"), (80, choice.GPU_WIDEST, "ieee")],
)
def test_the_kernels_compile_and_fit(monkeypatch, tmp_path, card, dim, precision):
    from triton.backends.compiler import GPUTarget

    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision=precision))
    for_sweep, for_weights = gpu.settings(dim)
    for kernel, settings in [
        (gpu_kernels.forward, for_sweep | {"RECORD": True}),
        (gpu_kernels.backward, for_sweep),
        (gpu_kernels.weight_gradients, for_weights),
    ]:
        constants = {name: settings[name] for name in kernel.arg_names if name in settings}
        options = {name: value for name, value in settings.items() if name not in constants}
        types = dict.fromkeys(["counters", "tiles", "job_edges", "edge_row", "spans"], "*i32")
        types |= dict.fromkeys(constants, "constexpr")
        signature = {name: types.get(name, "*fp32") for name in kernel.arg_names}
        aligned = {(place,): [["tt.divisibility", 16]] for place in range(len(signature) - len(constants))}
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        built = triton.compile(source, GPUTarget("cuda", card, 32), options)
        (tmp_path / "cubin").write_bytes(built.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "cubin"]
        spilled = int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])
        assert spilled <= (64 if dim == 100 else 512)  # bytes a thread
        assert built.metadata.shared <= 48 * 1024  # what every card gives a program
        assert bool(re.search(r"mma\S*\.tf32", built.asm["ptx"])) == (precision == "tf32")
        if "counters" in signature:
            assert ".acquire" in built.asm["ptx"] and ".release" in built.asm["ptx"]


@on_a_card
def test_the_card_passes_the_check_that_auto_relies_on():
    result = check.check_card(torch.device("cuda", 0))
    assert result.passed, result.reason
