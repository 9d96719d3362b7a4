"""What the compiled kernels share with the engines. They can be compiled without importing PyTorch."""

from typing import NamedTuple

import numpy as np

#: A Bi-GRU's gates, in the order of its weights' columns.
UPDATE, CANDIDATE, RESET = range(3)


class Forest(NamedTuple):
    """Ordered trees. A child comes before its parent and after its elder siblings."""

    parent: np.ndarray  #: (nodes,) int64; -1 at a root
    key: np.ndarray  #: (nodes,) int64: a row of `leaves` for a childless node, else a set of `weights`
