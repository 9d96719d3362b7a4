"""The kernels that spare cores compile on a first run.

This module does not import PyTorch, so that a command can set them to work before it waits for that.
"""

from functools import cache

from data_pipeline.jobs.workers import usable_cores
from data_pipeline.simd.compiling import compile_ahead

_FORWARD, _BACKWARD, _SCHEDULE = (
    f"herogeo.engines.cpu.ahead:compile_{name}" for name in ("forward", "backward", "schedule")
)


def expect_inference(threads: int | None) -> None:
    """Say that this run will embed trees on a CPU. It compiles the parser's kernels itself meanwhile."""
    _compile(threads, _FORWARD, "herogeo.nn.pooling:compile_pooling", _SCHEDULE)


def expect_training(threads: int | None) -> None:
    """Say that this run will train on a CPU. It compiles the smaller kernels itself meanwhile."""
    _compile(threads, _FORWARD, _BACKWARD)


@cache
def _compile(threads: int | None, *calls: str) -> None:
    compile_ahead(calls, lambda: (threads or usable_cores()) - 1)
