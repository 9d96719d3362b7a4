"""A model on disk. See docs/files.md."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo
from data_pipeline.storage.files import check_unused, opening, read_versioned, replacing
from herogeo.learning.minibatch import WEIGHTS
from herogeo.model.methods import method_of
from herogeo.model.migrations import load_format_1, upgrade_settings
from herogeo.recipes import Recipe

FORMAT = 3
_SETTINGS, _SEEN = "model.json", "seen.json"
_PLAIN_FIELDS = ("classes", "temperature", "english", "training")


def write(fields: dict[str, Any], folder: Path) -> None:
    """Save the fields of a `Model`."""
    settings = {"format": FORMAT, "recipe": asdict(fields["recipe"]), "parser": fields["parser"]._asdict()}
    settings |= {name: fields[name] for name in _PLAIN_FIELDS}
    check_unused(folder)
    with replacing(folder) as staged:
        staged.mkdir()
        fields["method"].save(staged)
        (staged / _SEEN).write_text(json.dumps(fields["seen"]))
        settings["checksums"] = {file.name: _checksum(file) for file in sorted(staged.iterdir())}
        (staged / _SETTINGS).write_text(json.dumps(settings, indent=1))


def read(folder: Path) -> dict[str, Any]:
    """The fields of a `Model`."""
    if not (folder / _SETTINGS).is_file():
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{_SETTINGS}"))
        remedy = f"Did you mean {inside[0]}?" if inside else "Give the folder that `herogeo train` wrote."
        raise InputError(f"{folder} is not a model: it has no {_SETTINGS}. {remedy}")
    with opening(f"the model {folder}", "Copy or train it again."), torch.random.fork_rng(devices=[]):
        settings = read_versioned(folder / _SETTINGS, FORMAT)
        upgrade_settings(settings)
        is_first = settings["format"] == 1
        recipe = Recipe(**settings["recipe"])
        for name, checksum in {} if is_first else settings["checksums"].items():
            if _checksum(folder / Path(name).name) != checksum:
                raise ValueError(f"{name} is not as it was saved")
        method = (
            load_format_1(folder, recipe, settings) if is_first else method_of(recipe).load(folder, recipe)
        )
        return {name: settings[name] for name in _PLAIN_FIELDS if name in settings} | {
            "method": method,
            "recipe": recipe,
            "parser": ParserInfo(**settings["parser"]),
            "seen": json.loads((folder / _SEEN).read_text("utf-8")),
            "digest": _checksum(folder / (WEIGHTS if is_first else _SETTINGS)),
        }


def _checksum(file: Path) -> str:
    return f"{zlib.crc32(file.read_bytes()):08x}"
