"""Checks of imported trees, beyond those of `Tree.check`."""

from collections.abc import Iterable

import numpy as np

from data_pipeline.errors import InputError
from data_pipeline.formats.escapes import UNSAFE_IN_LABEL


def check_labels(labels: Iterable[str], name: str) -> None:
    """Refuse a node label that no format could write. `name` says where it stands."""
    for label in dict.fromkeys(labels):
        if UNSAFE_IN_LABEL.search(label):
            raise InputError(f"{name}: the label {label!r:.40} holds a space, bracket or control character.")


def check_heads(heads: np.ndarray, name: str) -> None:
    """Refuse (words,) dependency heads that form a cycle. A sentence's root has the head -1."""
    above = np.append(heads, -1)
    for _ in range(len(heads).bit_length()):  # each round doubles the steps taken
        above = above[above]
    if (above >= 0).any():
        raise InputError(f"{name}: the heads above word {np.argmax(above >= 0) + 1} form a cycle.")
