"""The program that `check.py` runs in a child process: the Triton kernels against the scatter engine.

    python -m herogeo.engines.gpu.trial DEVICE

Its last line of output is a JSON string that describes the first mismatch, and is empty if there was none.
"""

import json
import sys

import torch
from torch import Tensor

from herogeo.engines import scatter, synthetic
from herogeo.engines.forest import Forest
from herogeo.engines.interface import Engine

#: The kernels are launched with four warps at the first width, and with eight at the second.
_WIDTHS = 100, 256
_REPEATS = 5
#: Of a tensor's largest value. Rounding stays far below this, and reading a row too early far above.
_TOLERANCE = 1e-3


def forests() -> dict[str, Forest]:
    """The articles make thousands of programs, which is more than a card holds at once."""
    return {
        "64 articles": synthetic.articles(64),
        "a tall and a wide tree": synthetic.joined([synthetic.spine(300), synthetic.fan(200)]),
    }


def first_mismatch(engine: Engine, forest: Forest, dim: int, device: torch.device, repeats: int) -> str:
    """Which of the engine's results differs from scatter's, and by how much; empty if none does."""
    leaves, weights = synthetic.inputs(dim, device)
    upstream = torch.randn(len(forest.parent), dim, generator=torch.Generator().manual_seed(0)).to(device)

    def results(encode: Engine) -> list[Tensor]:
        vectors = encode(leaves, forest, weights).of()
        return [vectors.detach(), *torch.autograd.grad(vectors, [leaves, weights], upstream)]

    expected = results(scatter.encode)
    for _ in range(repeats):
        names = "vectors", "leaves' gradients", "weights' gradients"
        for name, got, wanted in zip(names, results(engine), expected, strict=True):
            error = ((got - wanted).abs().max() / wanted.abs().max()).item()
            if not error < _TOLERANCE:
                return f"its {name} are off by {error:.1e} at width {dim}"
    return ""


def main(device: torch.device) -> str:
    """The first mismatch on any forest, at any width."""
    from herogeo.engines.gpu import fused

    torch.set_float32_matmul_precision("highest")
    # New tensors are then full of NaN, so reading one too early shows, even after an identical run.
    torch.use_deterministic_algorithms(True, warn_only=True)
    for name, forest in forests().items():
        for dim in _WIDTHS:
            if mismatch := first_mismatch(fused.encode, forest, dim, device, _REPEATS):
                return f"{mismatch}, on {name}"
    return ""


if __name__ == "__main__":
    print(json.dumps(main(torch.device(sys.argv[1]))))
