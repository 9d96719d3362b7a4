"""The state of a training run on disk, from which a broken run goes on to the same result."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from data_pipeline.storage.files import opening, replacing

log = logging.getLogger(__name__)
#: Between saves: at least this many seconds, and this many times as long as a save takes.
_LEAST_WAIT, _WAIT_A_SAVE = 2.0, 50


class Checkpoint:
    """Saves and restores groups of tensors in place, with PyTorch's random state. With no file, nothing."""

    def __init__(self, file: Path | None, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
        self._file, self._due = file, time.monotonic() + _LEAST_WAIT
        self._tensors = {
            f"{group}/{name}": tensor for group, own in groups.items() for name, tensor in own.items()
        }

    def restore(self) -> dict[str, Any]:
        """The position that was saved with the tensors; empty at a first start."""
        if not (self._file and self._file.is_file()):
            return {}
        with opening(f"the checkpoint {self._file}", "Delete it."), safe_open(self._file, "pt") as file:
            for name, tensor in self._tensors.items():
                tensor.copy_(file.get_tensor(name))
            torch.set_rng_state(file.get_tensor("random"))
            log.info("going on from where an earlier run stopped")
            return json.loads(file.metadata()["position"])

    def is_due(self) -> bool:
        return self._file is not None and time.monotonic() > self._due

    def save(self, position: dict[str, Any]) -> None:
        assert self._file is not None
        started = time.monotonic()
        with replacing(self._file) as staged:
            tensors = self._tensors | {"random": torch.get_rng_state()}
            save_file(tensors, staged, {"position": json.dumps(position)})
        self._due = time.monotonic() + max(_LEAST_WAIT, _WAIT_A_SAVE * (time.monotonic() - started))
