"""HERO: documents as trees of discourse and syntax, and a recursive Bi-GRU that reads their style."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data_pipeline.errors import InputError
    from herogeo.aggregation import AttentionAggregation, BiGRUAggregation
    from herogeo.analysis import analyze
    from herogeo.embedding_files import read_embeddings
    from herogeo.encoder import HeroEncoder
    from herogeo.estimators import HeroClassifier, HeroEmbedder
    from herogeo.explanation import explain
    from herogeo.graphs.attaching import attach_embeddings
    from herogeo.graphs.converting import to_graphs
    from herogeo.graphs.dataset import TreeDataset
    from herogeo.graphs.pretrained import PretrainedEncoder
    from herogeo.interop import from_networkx, to_dgl, to_networkx
    from herogeo.model import Model, load
    from herogeo.recipes import recipe
    from herogeo.training import train

__all__ = [
    "AttentionAggregation",
    "BiGRUAggregation",
    "HeroClassifier",
    "HeroEmbedder",
    "HeroEncoder",
    "InputError",
    "Model",
    "PretrainedEncoder",
    "TreeDataset",
    "analyze",
    "attach_embeddings",
    "explain",
    "from_networkx",
    "load",
    "read_embeddings",
    "recipe",
    "to_dgl",
    "to_graphs",
    "to_networkx",
    "train",
]

# PyTorch and PyG take seconds to import, so each name is imported when first used.
_HOMES = {
    "AttentionAggregation": "herogeo.aggregation",
    "BiGRUAggregation": "herogeo.aggregation",
    "HeroClassifier": "herogeo.estimators",
    "HeroEmbedder": "herogeo.estimators",
    "HeroEncoder": "herogeo.encoder",
    "InputError": "data_pipeline.errors",
    "Model": "herogeo.model",
    "PretrainedEncoder": "herogeo.graphs.pretrained",
    "TreeDataset": "herogeo.graphs.dataset",
    "analyze": "herogeo.analysis",
    "attach_embeddings": "herogeo.graphs.attaching",
    "explain": "herogeo.explanation",
    "from_networkx": "herogeo.interop",
    "load": "herogeo.model",
    "read_embeddings": "herogeo.embedding_files",
    "recipe": "herogeo.recipes",
    "to_dgl": "herogeo.interop",
    "to_graphs": "herogeo.graphs.converting",
    "to_networkx": "herogeo.interop",
    "train": "herogeo.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'herogeo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
