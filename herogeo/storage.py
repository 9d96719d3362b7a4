"""A model on disk. See docs/files.md."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load_file

from data_pipeline.errors import InputError
from data_pipeline.files import check_unused, opening, read_versioned, replacing
from data_pipeline.parsing import ParserInfo
from herogeo.hero import Hero
from herogeo.method import WEIGHTS, method_of
from herogeo.network import HeroNetwork
from herogeo.recipes import Recipe

if TYPE_CHECKING:
    from herogeo.model import Model

FORMAT = 3
_SETTINGS, _SEEN = "model.json", "seen.json"
_PLAIN_FIELDS = ("classes", "temperature", "english", "training")


def write(model: "Model", folder: Path) -> None:
    settings = {"format": FORMAT, "recipe": asdict(model.recipe), "parser": model.parser._asdict()}
    settings |= {name: getattr(model, name) for name in _PLAIN_FIELDS}
    check_unused(folder)
    with replacing(folder) as staged:
        staged.mkdir()
        model.method.save(staged)
        (staged / _SEEN).write_text(json.dumps(model.seen))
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
        if is_first := settings["format"] == 1:
            settings["recipe"]["readout"] = "nodes" if settings["recipe"].pop("read_all_nodes") else "root"
        recipe = Recipe(**settings["recipe"])
        for name, checksum in {} if is_first else settings["checksums"].items():
            if _checksum(folder / Path(name).name) != checksum:
                raise ValueError(f"{name} is not as it was saved")
        method = _format_1(folder, recipe, settings) if is_first else method_of(recipe).load(folder, recipe)
        return {name: settings[name] for name in _PLAIN_FIELDS if name in settings} | {
            "method": method,
            "recipe": recipe,
            "parser": ParserInfo(**settings["parser"]),
            "seen": json.loads((folder / _SEEN).read_text("utf-8")),
            "digest": _checksum(folder / (WEIGHTS if is_first else _SETTINGS)),
        }


def _format_1(folder: Path, recipe: Recipe, settings: dict[str, Any]) -> Hero:
    lexicon = json.loads((folder / "lexicon.json").read_text("utf-8"))
    network = HeroNetwork(recipe, lexicon, settings["node_labels"], len(settings["classes"]))
    weights = load_file(folder / WEIGHTS)
    weights["words.weight"] = weights.pop("words")
    network.load_state_dict(weights)
    return Hero(network)


def _checksum(file: Path) -> str:
    return f"{zlib.crc32(file.read_bytes()):08x}"
