"""Reading models that earlier versions saved."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.minibatch import WEIGHTS
from herogeo.recipes import Recipe


def upgrade_settings(settings: dict[str, Any]) -> None:
    """Rewrite the contents of an older `model.json`, in place, in today's terms."""
    if settings["format"] == 1:
        settings["recipe"]["readout"] = "nodes" if settings["recipe"].pop("read_all_nodes") else "root"


def load_format_1(folder: Path, recipe: Recipe, settings: dict[str, Any]) -> Hero:
    lexicon = json.loads((folder / "lexicon.json").read_text("utf-8"))
    network = HeroNetwork(recipe, lexicon, settings["node_labels"], len(settings["classes"]))
    weights = load_file(folder / WEIGHTS)
    weights["words.weight"] = weights.pop("words")
    network.load_state_dict(weights)
    return Hero(network)
