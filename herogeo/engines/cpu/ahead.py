"""Calls that compile the fused engine's kernels, by running them on next to nothing."""

import numpy as np

from herogeo.engines.cpu import kernels
from herogeo.engines.cpu.bfloat16 import Rounding
from herogeo.engines.cpu.buffers import Gradients, Scratch, add_sets, start_sets
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.forest import Forest
from herogeo.engines.schedule import Schedule, schedule

_PLAN, _NO_ROWS, _NO_SETS = Schedule.empty(), recycled(0, 2), np.zeros(0, np.int64)
_ROOMS = Scratch.for_schedule(_PLAN, 2), Rounding.for_float32()


def compile_schedule() -> None:
    """The kernels that order the work."""
    schedule(Forest(np.array([1, -1]), np.zeros(2, np.int64)), leaves=1, sets=1)


def compile_forward() -> None:
    """The forward sweep."""
    kernels.forward(_PLAN, _NO_SETS, _NO_ROWS, _NO_ROWS, _NO_ROWS, *_ROOMS)


def compile_backward() -> None:
    """The backward sweep, and the kernels that add up its threads' results."""
    gradients = Gradients.starting_from(_NO_ROWS, 0)
    kernels.backward(_PLAN, _NO_SETS, _NO_ROWS, _NO_ROWS, *_ROOMS, gradients, False)
    start_sets(gradients, 0, 1)
    add_sets(gradients, gradients, 0, 1)
    kernels.add_rows(_NO_ROWS, _PLAN.leaves, _NO_ROWS)
