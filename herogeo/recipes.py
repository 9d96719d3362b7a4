"""The settings of a model and of its training. This module imports nothing heavy."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from data_pipeline.errors import InputError
from herogeo.baseline_table import BASELINES

Variant = Literal["unified", "level", "attribute"]
Aggregator = Literal["bigru", "attention"]
Ablation = Literal["none", "discourse", "syntax", "both"]
EngineName = Literal["auto", "reference", "scatter", "fused", "bfloat16"]
RecipeName = Literal["default", "paper"]
ParserName = Literal["builtin", "stanza"]
Level = Literal["document", "edu", "node"]
Readout = Literal["root", "nodes", "units"]
HERO, VARIANTS = "hero", get_args(Variant)
#: What a model that starts from another takes over from it.
INHERITED = ("dim", "aggregator", "vectors", "leaves", "leaf_tokens")
_HERO_ONLY = ("variant", "aggregator", "ablate", "leaves", "ngrams")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's, or those of its released code where the paper is silent."""

    name: RecipeName = "paper"
    method: str = HERO  #: or a baseline, which reads the settings that apply to it
    variant: Variant = "attribute"
    aggregator: Aggregator = "bigru"
    ablate: Ablation = "none"  #: the layer of the tree that a plain mean stands in for
    dim: int = 100
    vectors: str = "glove"  #: `builtin`, `glove` or a file
    learn_words: bool = False  #: train the word vectors on, and add ones for case and shape
    share_weights: bool = False  #: a label's Bi-GRU is a shared one plus a learned difference
    leaves: str = ""  #: a hub encoder, whose contextual vectors are added to the word vectors
    leaf_tokens: int = 512  #: how much of a text that encoder reads; 0 is all
    #: The root; the root plus the mean of all nodes; or the mean of EDUs and relations, each with a loss.
    readout: Readout = "root"
    ngrams: bool = False  #: add a linear model of n-grams to the logits
    word_dropout: float = 0.0
    balance_classes: bool = False
    epochs: int = 50
    keep_last: bool = False  #: the last epoch, and not the best on validation
    patience: int = 0  #: stop after this many epochs without a better one; 0 never stops early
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
        check_choice("method", self.method, (HERO, *BASELINES))
        kinds = {"variant": Variant, "aggregator": Aggregator, "ablate": Ablation, "readout": Readout}
        for option, kind in kinds.items():
            check_choice(option, getattr(self, option), get_args(kind))
        for option in _HERO_ONLY if self.method != HERO else ():
            if getattr(self, option) != getattr(Recipe, option):
                raise InputError(f"--{option} is for HERO, and not for {self.method}.")
        if self.leaves and self.ablate in ("syntax", "both"):
            raise InputError("--leaves needs the words as leaves, which this --ablate takes away.")


def check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"the {option} is one of {', '.join(choices)}; got {value!r}")


RECIPES = {
    "paper": Recipe(),
    "default": Recipe(
        name="default",
        vectors="builtin",
        learn_words=True,
        share_weights=True,
        readout="units",
        ngrams=True,
        word_dropout=0.1,
        balance_classes=True,
        epochs=4,
        keep_last=True,
        min_steps=100,
        batch_size=16,
        lr=4e-3,
        lr_falls=True,
    ),
}


def recipe(name: RecipeName = "default", **overrides: Any) -> Recipe:
    """A named recipe with some settings changed. None leaves a setting as it is."""
    check_choice("recipe", name, tuple(RECIPES))
    start = RECIPES[name]
    if baseline := BASELINES.get(overrides.get("method") or HERO):
        own = baseline.paper | (baseline.default if name == "default" else {})
        start = replace(RECIPES["paper"], name=name, vectors=start.vectors, **own)
    # As plain values: a path or a NumPy number could not be saved.
    kinds = {key: type(value) for key, value in asdict(start).items()}
    for key in overrides:
        check_choice("setting", key, tuple(kinds))
    changes = {key: kinds[key](value) for key, value in overrides.items() if value is not None}
    if "epochs" in changes:
        changes.setdefault("min_steps", 0)
    if changes.get("leaves") and name == "default":  # more of either gains nothing
        changes = {"epochs": 2, "leaf_tokens": 256} | changes
    if changes.get("patience"):
        changes.setdefault("keep_last", False)
    if changes.get("ablate", "none") != "none":  # the n-grams would hide what the ablation shows
        changes.setdefault("ngrams", False)
    if changes.get("ablate") in ("syntax", "both"):  # a leaf is no longer a word
        changes.setdefault("word_dropout", 0.0)
    if changes.get("leaves") and Path(changes["leaves"]).is_dir():
        changes["leaves"] = str(Path(changes["leaves"]).resolve())
    if "leaf_tokens" in changes and not changes.get("leaves"):
        raise InputError("--leaf-tokens needs --leaves.")
    return replace(start, **changes)
