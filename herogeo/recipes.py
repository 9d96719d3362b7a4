"""The settings of a model and of its training. This module imports nothing heavy."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from data_pipeline.errors import InputError

Variant = Literal["unified", "level", "attribute"]
EngineName = Literal["auto", "reference", "scatter", "fused"]
RecipeName = Literal["default", "paper"]
ParserName = Literal["builtin", "stanza"]
Level = Literal["document", "edu", "node"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's, or those of its released code where the paper is silent."""

    name: RecipeName = "paper"
    variant: Variant = "attribute"
    dim: int = 100
    vectors: str = "glove"  #: `builtin`, `glove` or a file
    learn_words: bool = False  #: train the word vectors on, and add ones for case and shape
    share_weights: bool = False  #: a label's Bi-GRU is a shared one plus a learned difference
    read_all_nodes: bool = False  #: add the mean of all nodes to the root's vector, and normalise
    word_dropout: float = 0.0
    balance_classes: bool = False
    epochs: int = 50
    min_steps: int = 0  #: a small corpus gets more epochs, to reach this many steps
    batch_size: int = 1
    lr: float = 1e-4
    lr_falls: bool = False  #: linearly, to zero
    clip: float = 2.0
    seed: int = 0

    def __post_init__(self) -> None:
        for option in ("dim", "epochs", "batch_size", "lr"):
            if not getattr(self, option) > 0:
                raise InputError(
                    f"--{option.replace('_', '-')} must be above zero; got {getattr(self, option)}"
                )


RECIPES = {
    "paper": Recipe(),
    "default": Recipe(
        name="default",
        vectors="builtin",
        learn_words=True,
        share_weights=True,
        read_all_nodes=True,
        word_dropout=0.1,
        balance_classes=True,
        epochs=5,
        min_steps=100,
        batch_size=16,
        lr=4e-3,
        lr_falls=True,
    ),
}


def recipe(name: RecipeName = "default", **overrides: Any) -> Recipe:
    """A named recipe with some settings changed. None leaves a setting as it is."""
    if name not in RECIPES:
        raise InputError(f"the recipe is default or paper; got {name!r}")
    # As plain values: a path or a NumPy number could not be saved.
    kinds = {key: type(value) for key, value in asdict(RECIPES[name]).items()}
    changes = {key: kinds.get(key, str)(value) for key, value in overrides.items() if value is not None}
    if "epochs" in changes:
        changes.setdefault("min_steps", 0)
    return replace(RECIPES[name], **changes)
