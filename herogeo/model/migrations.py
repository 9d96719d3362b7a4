"""Bringing a model that an earlier version saved up to today's format."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from herogeo.learning.weight_files import SHAPE
from herogeo.recipes import HERO

FORMAT = 4


@contextmanager
def up_to_date(folder: Path, settings: dict[str, Any]) -> Iterator[Path]:
    """The model's files in today's format: `folder` itself, or a temporary copy. It changes `settings`."""
    if settings["format"] == FORMAT:
        yield folder
        return
    with TemporaryDirectory(prefix="herogeo-model-") as temporary:
        for file in filter(Path.is_file, folder.iterdir()):
            shutil.copyfile(file, Path(temporary, file.name))
        for step in (_from_1, _from_2, _from_3)[settings["format"] - 1 :]:
            step(Path(temporary), settings)
        yield Path(temporary)


def _from_1(folder: Path, settings: dict[str, Any]) -> None:
    """Format 1 had only HERO, and kept the network's shape in two other files."""
    recipe = settings["recipe"]
    recipe["readout"] = "nodes" if recipe.pop("read_all_nodes") else "root"
    lexicon = json.loads((folder / "lexicon.json").read_text("utf-8"))
    shape = {"lexicon": lexicon, "labels": settings["node_labels"], "classes": len(settings["classes"])}
    (folder / SHAPE).write_text(json.dumps(shape))
    with _arrays(folder / "weights.safetensors") as weights:
        weights["words.weight"] = weights.pop("words")


def _from_2(folder: Path, settings: dict[str, Any]) -> None:
    """Format 2 weighed an n-gram by its count, and read contextual leaves from one layer."""
    if settings["recipe"].get("ngrams"):
        with _arrays(folder / "ngrams.safetensors") as ngrams:
            ngrams.setdefault("repetition", np.ones(1, np.float32))
    if settings["recipe"].get("leaves"):
        with _shape(folder) as shape:
            shape.setdefault("upper", False)


def _from_3(folder: Path, settings: dict[str, Any]) -> None:
    """Format 3 read a text's own spacing, and recorded no revision of a hub encoder."""
    recipe = settings["recipe"]
    recipe["canonical"] = False
    recipe["bfloat16"] = recipe["name"] == "default" and recipe.get("method", HERO) == HERO
    if recipe.get("ngrams"):
        with _arrays(folder / "ngrams.safetensors") as ngrams:
            ngrams["widest_space"] = np.array([2])
    if recipe.get("method", HERO) == HERO:
        with _shape(folder) as shape:
            context = {name: shape.pop(name) for name in ("context_width", "upper") if name in shape}
            shape["context"] = context | {"revision": ""} if recipe.get("leaves") else None


@contextmanager
def _arrays(file: Path) -> Iterator[dict[str, np.ndarray]]:
    """The arrays of a safetensors file, to be changed in place."""
    arrays = {name: array.copy() for name, array in load_file(file).items()}
    yield arrays
    save_file(arrays, file)


@contextmanager
def _shape(folder: Path) -> Iterator[dict[str, Any]]:
    """The contents of network.json, to be changed in place."""
    shape = json.loads((folder / SHAPE).read_text("utf-8"))
    yield shape
    (folder / SHAPE).write_text(json.dumps(shape))
