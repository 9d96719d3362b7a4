"""The settings of a model and of its training. This module imports nothing heavy."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from os import PathLike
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
Readout = Literal["root", "nodes", "units", "wide"]
HERO, VARIANTS = "hero", get_args(Variant)
#: The settings that a model takes over from the one that it starts from.
INHERITED = ("dim", "aggregator", "vectors", "leaves", "leaf_tokens")
_HERO_ONLY = ("variant", "aggregator", "ablate", "leaves", "ngrams", "tree", "pretrained")
_POSITIVE = ("dim", "epochs", "batch_size", "lr")
_NOT_NEGATIVE = ("leaf_tokens", "word_dropout", "patience", "min_steps", "batch_words", "clip", "seed")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's, or those of its released code where the paper is silent."""

    name: RecipeName = "paper"
    method: str = HERO  #: HERO, or a baseline, which reads the settings that apply to it.
    variant: Variant = "attribute"
    #: A name, or a function that takes a width and makes a PyG `Aggregation`.
    aggregator: Aggregator | Callable[[int], Any] = "bigru"
    ablate: Ablation = "none"  #: The layer of the tree that a plain mean stands in for.
    pretrained: bool = False  #: Start from the bundled encoder.
    dim: int = 100  #: The width of word and node vectors.
    vectors: str = "glove"  #: `builtin`, `glove` or a file.
    learn_words: bool = False  #: Keep training the word vectors, and add vectors for case and shape.
    share_weights: bool = False  #: Make each label's Bi-GRU a shared one plus a learned difference.
    leaves: str = ""  #: A hub encoder, whose contextual vectors are added to the word vectors.
    leaf_tokens: int = 512  #: How many tokens of a text that encoder reads; 0 is all.
    #: How node vectors become a document's: the root; the root plus the mean of all nodes; the mean of the
    #: EDUs and relations; or the wide readout of a pretrained encoder.
    readout: Readout = "root"
    tree: bool = True  #: False leaves the verdict to the n-gram term alone.
    ngrams: bool = False  #: Add a linear model of n-grams to the logits.
    canonical: bool = True  #: False reads the text's own spacing and typography, as models of herogeo 0.3 do.
    word_dropout: float = 0.0
    balance_classes: bool = False
    epochs: int = 50
    keep_last: bool = False  #: Keep the last epoch, and not the best on validation.
    patience: int = 0  #: Stop after this many epochs without a better one; 0 never stops early.
    min_steps: int = 0  #: A small corpus gets more epochs, to reach this many steps.
    batch_size: int = 1
    batch_words: int = 0  #: On short texts HERO takes larger batches, to reach about this many words a step.
    lr: float = 1e-4
    lr_falls: bool = False  #: Lower the learning rate linearly, to zero.
    clip: float = 2.0  #: The largest norm of the dense gradients; 0 does not clip.
    bfloat16: bool = False  #: Take training steps in bfloat16 where the processor has it.
    seed: int = 0

    def __post_init__(self) -> None:
        for option in _POSITIVE + _NOT_NEGATIVE:
            value, least = getattr(self, option), "above zero" if option in _POSITIVE else "zero or more"
            if not (0 < value < float("inf") or (value == 0 and option in _NOT_NEGATIVE)):
                raise InputError(f"--{option.replace('_', '-')} must be {least}; got {value}")
        if self.word_dropout >= 1:
            raise InputError(f"word_dropout must be below 1; got {self.word_dropout}")
        check_choice("method", self.method, (HERO, *BASELINES))
        for option, kind in {"variant": Variant, "ablate": Ablation, "readout": Readout}.items():
            check_choice(option, getattr(self, option), get_args(kind))
        if not callable(self.aggregator):
            check_choice("aggregator", self.aggregator, get_args(Aggregator))
        for option in _HERO_ONLY if self.method != HERO else ():
            if (
                getattr(self, option) != getattr(Recipe, option)
                and option not in BASELINES[self.method].paper
            ):
                raise InputError(f"--{option} is for HERO, and not for {self.method}.")
        if self.leaves and self.ablate in ("syntax", "both"):
            raise InputError("--leaves needs the words as leaves, which this --ablate takes away.")
        if not (self.tree or self.ngrams):
            raise InputError("with neither the tree nor the n-grams there is no model. Keep one of them.")


def check_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise an `InputError` unless `value` is one of the choices."""
    if value not in choices:
        raise InputError(f"the {option} is one of {', '.join(choices)}; got {value!r}")


RECIPES = {
    "paper": Recipe(),
    "default": Recipe(
        name="default",
        pretrained=True,
        dim=128,
        vectors="builtin",
        learn_words=True,
        share_weights=True,
        readout="wide",
        ngrams=True,
        word_dropout=0.1,
        balance_classes=True,
        epochs=1,
        keep_last=True,
        min_steps=30,
        batch_size=16,
        batch_words=3000,
        lr=1e-3,
        lr_falls=True,
        bfloat16=True,
    ),
}
#: What the default recipe changes when it cannot start from the pretrained encoder.
_FROM_SCRATCH: dict[str, Any] = {
    "pretrained": False,
    "batch_words": 0,
    "dim": 100,
    "readout": "units",
    "epochs": 4,
    "min_steps": 100,
    "lr": 4e-3,
}


def recipe(name: RecipeName = "default", **overrides: Any) -> Recipe:
    """A named recipe with some settings changed.

    Args:
        name: `default`, or `paper` for the paper's own.
        overrides: fields of `Recipe`. None leaves a setting as it is, and text is read as on a command
            line, so `ngrams="false"` is false. Some settings imply others, which docs/model.md lists.
    """
    check_choice("recipe", name, tuple(RECIPES))
    check_settings(Recipe, overrides)
    changes = {key: typed(Recipe, key, value) for key, value in overrides.items() if value is not None}
    start = RECIPES[name]
    if baseline := BASELINES.get(changes.get("method", HERO)):
        own = baseline.paper | (baseline.default if name == "default" else {})
        start = replace(RECIPES["paper"], name=name, vectors=start.vectors, **own)
    if changes.get("leaves") and Path(changes["leaves"]).is_dir():
        changes["leaves"] = str(Path(changes["leaves"]).resolve())
    if "leaf_tokens" in changes and not changes.get("leaves", start.leaves):
        raise InputError("--leaf-tokens needs --leaves.")
    return replace(start, **_implied(start, changes) | changes)


def _implied(start: Recipe, changes: dict[str, Any]) -> dict[str, Any]:
    """The settings that follow from `changes`, unless they are given too."""
    implied: dict[str, Any] = {}
    fixed = ("pretrained", "dim", "aggregator", "vectors", "readout", "ablate")
    if start.pretrained and any(
        changes.get(name, getattr(start, name)) != getattr(start, name) for name in fixed
    ):
        implied |= _FROM_SCRATCH
    if changes.get("leaves") and start.name == "default" and start.method == HERO:
        implied |= {"epochs": min(2, implied.get("epochs", start.epochs)), "leaf_tokens": 256}
    if "epochs" in changes:
        implied["min_steps"] = 0
    if "batch_size" in changes:
        implied["batch_words"] = 0
    if changes.get("patience"):
        implied["keep_last"] = False
    if changes.get("ablate", "none") != "none":  # The n-grams would hide what the ablation shows.
        implied["ngrams"] = False
    if changes.get("ablate") in ("syntax", "both"):  # A leaf is no longer a word.
        implied["word_dropout"] = 0.0
    return implied


def from_scratch(settings: Recipe) -> Recipe:
    """The recipe with a narrow readout, and a from-scratch schedule wherever it has the default's."""
    default = RECIPES["default"]
    usual = {
        name: value
        for name, value in _FROM_SCRATCH.items()
        if getattr(settings, name) == getattr(default, name)
    }
    return replace(replace(settings, **usual), readout="units", pretrained=False)


def check_settings(owner: Any, names: Iterable[str]) -> None:
    """Raise an `InputError` for a name that is no field of the dataclass `owner`."""
    for name in names:
        check_choice("setting", name, tuple(field.name for field in fields(owner)))


def typed(owner: Any, setting: str, value: Any) -> Any:
    """The value as the plain type of `owner`'s setting, which can be saved. Nothing is rounded or guessed."""
    kind = type(getattr(owner, setting))
    value = value.item() if getattr(value, "shape", None) == () else value  # a NumPy scalar
    if setting == "aggregator" and callable(value):
        return value
    if kind is bool and str(value).lower() in ("true", "false", "1", "0"):
        return str(value).lower() in ("true", "1")
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    fits = {str: isinstance(value, PathLike), int: is_whole, float: isinstance(value, Real)}
    if kind in fits and (isinstance(value, str) or (fits[kind] and not isinstance(value, bool))):
        with suppress(ValueError):
            return kind(value)
    expected = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}[kind]
    raise InputError(f"the setting {setting} takes {expected}; got {value!r}")
