"""What a trained model consists of."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo
from herogeo.hero.classifier import Hero
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Method
from herogeo.recipes import Recipe


@dataclass
class ModelState:
    """The fields of a `Model`, for the modules that its methods are built on."""

    method: Method
    recipe: Recipe
    classes: list[str]  #: In the order of `predict_proba`'s columns. An encoder has none.
    parser: ParserInfo  #: The parser that made the training trees.
    temperature: float = 1.0  #: It divides the logits, and is fitted on the validation part.
    #: A text of this many words keeps half of its logits, so that a short one stays near even. 0 is off.
    half_trust_words: int = 0
    english: bool = True  #: Whether it learned from English, and so judges nothing else.
    #: The corpus, the validation scores and, of a network, the chosen epoch and each epoch's scores.
    training: dict[str, Any] = field(default_factory=dict)
    #: Signatures of the texts that it was trained and validated on, so that they are not scored as new.
    seen: list[str] = field(default_factory=list, repr=False)
    digest: str = ""  #: A digest of the files that it was loaded from.
    #: How raw text is parsed, if not as the training trees were. Trees from elsewhere are then parsed anew.
    other_parser: str | None = None
    stanza_models: Path | None = None

    @property
    def network(self) -> HeroNetwork:
        """HERO's PyTorch module. A baseline has none."""
        if not isinstance(self.method, Hero):
            raise InputError(f"this needs a HERO model, and this one's method is {self.recipe.method}.")
        return self.method.network


def whole_network(model: ModelState) -> HeroNetwork:
    """The model's network, for work that needs a vector at every node."""
    if model.recipe.ablate != "none":
        raise InputError("this model leaves out a layer of the tree, so it knows only whole documents.")
    return model.network


def checked_device(name: str) -> torch.device:
    """The PyTorch device of this name, if it can be used."""
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {str(error).splitlines()[0][:200]}") from error
