"""A network on disk: its weights, and the JSON values that are needed to make it again."""

import json
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

WEIGHTS, SHAPE = "weights.safetensors", "network.json"
#: The name of a weight that is stored in bytes ends with this for the scales of its rows.
SCALES = ".scales"


def write_weights(module: nn.Module, shape: dict[str, Any], folder: Path) -> None:
    """Write both files."""
    (folder / SHAPE).write_text(json.dumps(shape))
    save_file(module.state_dict(), folder / WEIGHTS)
    shutil.copymode(folder / SHAPE, folder / WEIGHTS)  # safetensors would let only the owner read it.


def read_weights(folder: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read both. A weight may be stored in half precision, or in bytes with a scale for each row."""
    weights = load_file(folder / WEIGHTS)
    for name in [name.removesuffix(SCALES) for name in weights if name.endswith(SCALES)]:
        weights[name] = weights[name].float().mul_(weights.pop(name + SCALES))
    return weights, json.loads((folder / SHAPE).read_text("utf-8"))
