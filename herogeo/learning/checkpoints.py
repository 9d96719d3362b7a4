"""The state of a training run on disk, from which a stopped run goes on to the same result."""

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
#: In seconds, between saves.
_LEAST_WAIT = 2.0
#: The wait is also this many times as long as a save takes, so that saving costs 2% of a run at most.
_WAIT_PER_SAVE = 50
#: The speed of a disk, until a save has shown it.
_BYTES_A_SECOND = 1e9


class Checkpoint:
    """Saves tensors and restores them in place, with the random state of the CPU and of their devices.

    Args:
        file: where the checkpoint is kept. With None, nothing is restored and no save is ever due.
        groups: named groups of named tensors, such as a `state_dict` and `Adam.state`.
    """

    def __init__(self, file: Path | None, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
        self._file = file
        self._tensors = {
            f"{group}/{name}": tensor for group, own in groups.items() for name, tensor in own.items()
        }
        self._accelerators = {tensor.device for tensor in self._tensors.values() if not tensor.is_cpu}
        self._wait_after(sum(tensor.nbytes for tensor in self._tensors.values()) / _BYTES_A_SECOND)

    def restore(self) -> dict[str, Any]:
        """Load the tensors, and return the position that was saved with them. It is empty for a new run."""
        if not (self._file and self._file.is_file()):
            return {}
        with opening(f"the checkpoint {self._file}", "Delete it."), safe_open(self._file, "pt") as file:
            for name, tensor in self._tensors.items():
                tensor.copy_(file.get_tensor(name))
            torch.set_rng_state(file.get_tensor("random"))
            for device in self._accelerators:
                # A run may go on with another kind of device, whose generator the file does not have.
                if f"random/{device.type}" in file.keys():  # noqa: SIM118
                    state = file.get_tensor(f"random/{device.type}")
                    torch.get_device_module(device).set_rng_state(state, device)
            log.info("going on from where an earlier run stopped")
            return json.loads(file.metadata()["position"])

    def is_due(self) -> bool:
        """Whether it is time to save."""
        return self._file is not None and time.monotonic() > self._due

    def save(self, position: dict[str, Any]) -> None:
        """Replace the file in one step. `position` is the caller's own progress, as JSON values."""
        assert self._file is not None
        started = time.monotonic()
        tensors = self._tensors | {"random": torch.get_rng_state()}
        for device in self._accelerators:
            tensors[f"random/{device.type}"] = torch.get_device_module(device).get_rng_state(device)
        with replacing(self._file) as staged:
            save_file(tensors, staged, {"position": json.dumps(position)})
        self._wait_after(time.monotonic() - started)

    def _wait_after(self, seconds_a_save: float) -> None:
        self._due = time.monotonic() + max(_LEAST_WAIT, _WAIT_PER_SAVE * seconds_a_save)
