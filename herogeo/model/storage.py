"""A model on disk. See docs/files.md."""

import json
import zlib
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import torch

from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo
from data_pipeline.storage.files import check_unused, opening, read_versioned, replacing
from herogeo.learning.weight_files import WEIGHTS
from herogeo.model.methods import method_of
from herogeo.model.migrations import FORMAT, up_to_date
from herogeo.recipes import Recipe

_SETTINGS, _SEEN = "model.json", "seen.json"
_PLAIN_FIELDS = ("classes", "temperature", "half_trust_words", "english", "training")


def write(fields: dict[str, Any], folder: Path) -> None:
    """Save the fields of a `Model` in a new folder."""
    recipe = vars(fields["recipe"]).copy()
    if callable(factory := recipe["aggregator"]):  # Only its name is saved, so that loading runs no code.
        recipe["aggregator"] = {"name": getattr(factory, "__name__", type(factory).__name__)}
    settings = {"format": FORMAT, "recipe": recipe, "parser": fields["parser"]._asdict()}
    settings |= {name: fields[name] for name in _PLAIN_FIELDS}
    check_unused(folder)
    with replacing(folder) as staged:
        staged.mkdir()
        fields["method"].save(staged)
        (staged / _SEEN).write_text(json.dumps(fields["seen"]))
        settings["checksums"] = {file.name: _checksum_of_file(file) for file in sorted(staged.iterdir())}
        settings["checksums"][_SETTINGS] = _checksum_of_settings(settings)
        (staged / _SETTINGS).write_text(json.dumps(settings, indent=1))


def read(folder: Path, aggregator: Callable[[int], Any] | None = None) -> dict[str, Any]:
    """The fields of a `Model`. `aggregator` is the factory of a model that was trained with its own."""
    if not (folder / _SETTINGS).is_file():
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{_SETTINGS}"))
        remedy = f"Did you mean {inside[0]}?" if inside else "Give the folder that `herogeo train` wrote."
        raise InputError(f"{folder} is not a model: it has no {_SETTINGS}. {remedy}")
    with opening(f"the model {folder}", "Copy or train it again."), torch.random.fork_rng(devices=[]):
        settings = read_versioned(folder / _SETTINGS, FORMAT)
        _check_unchanged(folder, settings)
        digest = _checksum_of_file(folder / (_SETTINGS if "checksums" in settings else WEIGHTS))
        with up_to_date(folder, settings) as files:
            recipe = Recipe(**_with_aggregator(settings["recipe"], aggregator, folder))
            method = method_of(recipe).load(files, recipe)
        return {name: settings[name] for name in _PLAIN_FIELDS if name in settings} | {
            "method": method,
            "recipe": recipe,
            "parser": ParserInfo(**settings["parser"]),
            "seen": json.loads((folder / _SEEN).read_text("utf-8")),
            "digest": digest,
        }


def _check_unchanged(folder: Path, settings: dict[str, Any]) -> None:
    """Before format 4 the settings have no checksum, so their sense is checked too."""
    checksums = settings["checksums"] if settings["format"] > 1 else {}
    for name, checksum in checksums.items():
        found = (
            _checksum_of_settings(settings)
            if name == _SETTINGS
            else _checksum_of_file(folder / Path(name).name)
        )
        if checksum != found:
            raise ValueError(f"{name} is not as it was saved")
    is_sorted = settings["classes"] == sorted(set(settings["classes"]))
    if not (is_sorted and 0 < settings.get("temperature", 1) < float("inf")):
        raise ValueError(f"{_SETTINGS} is not as it was saved: see its classes and temperature")


def _with_aggregator(
    recipe: dict[str, Any], factory: Callable[[int], Any] | None, folder: Path
) -> dict[str, Any]:
    saved = recipe.get("aggregator")
    if isinstance(saved, dict) and not factory:
        raise InputError(
            f"{folder} was trained with the aggregator {saved['name']}, whose code a model does not hold. "
            f"Open it in Python: herogeo.load(folder, aggregator={saved['name']})."
        )
    if factory and not isinstance(saved, dict):
        raise InputError(f"{folder} was not trained with an aggregator of your own. Leave `aggregator` out.")
    return recipe | {"aggregator": factory} if factory else recipe


def _checksum_of_settings(settings: dict[str, Any]) -> str:
    """It covers the values and not the layout, so git may change the line ends."""
    values = {name: value for name, value in settings.items() if name != "checksums"}
    return _checksum([json.dumps(json.loads(json.dumps(values)), sort_keys=True).encode()])


def _checksum_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return _checksum(iter(lambda: file.read(2**20), b""))


def _checksum(pieces: Iterable[bytes]) -> str:
    return f"{reduce(lambda so_far, piece: zlib.crc32(piece, so_far), pieces, 0):08x}"
