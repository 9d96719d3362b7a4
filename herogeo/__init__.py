"""HERO: documents as trees of discourse and syntax, and a recursive Bi-GRU that reads their style."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_pipeline.errors import InputError
    from herogeo.aggregation import BiGRUAggregation
    from herogeo.encoder import HeroEncoder
    from herogeo.graphs import TreeDataset
    from herogeo.model import Model, load
    from herogeo.recipes import recipe
    from herogeo.training import train

__all__ = ["BiGRUAggregation", "HeroEncoder", "InputError", "Model", "TreeDataset", "load", "recipe", "train"]

# PyTorch and PyG take seconds to import, so each name is imported when first used.
_HOMES = {
    "BiGRUAggregation": "herogeo.aggregation",
    "HeroEncoder": "herogeo.encoder",
    "InputError": "data_pipeline.errors",
    "Model": "herogeo.model",
    "TreeDataset": "herogeo.graphs",
    "load": "herogeo.model",
    "recipe": "herogeo.recipes",
    "train": "herogeo.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'herogeo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
