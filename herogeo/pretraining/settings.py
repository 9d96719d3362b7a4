"""The settings of pretraining. This module imports nothing heavy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, get_args

from data_pipeline.errors import InputError
from herogeo.recipes import Ablation, Recipe, check_choice, check_settings, typed


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """The defaults are those of the bundled encoder, which also had a teacher."""

    teacher: str = ""  #: A hub encoder, whose vectors each EDU learns to predict.
    teacher_layer: int = 0  #: The layer that is read; 0 is the one at two thirds of its depth.
    #: Columns whose values a passage learns to predict. Empty means `group`, `publisher` and `author`.
    groups: tuple[str, ...] = ()
    ablate: Ablation = "none"
    dim: int = 128
    epochs: int = 6
    batch_size: int = 24
    lr: float = 3e-3
    seed: int = 0

    @classmethod
    def of(cls, groups: str | Iterable[str] = (), **settings: Any) -> Self:
        """With the settings checked as a recipe's are. `groups` may be names with commas between."""
        check_settings(cls, settings)
        names = (name.strip() for name in (groups.split(",") if isinstance(groups, str) else groups))
        given = {name: typed(cls, name, value) for name, value in settings.items() if value is not None}
        return cls(groups=tuple(filter(None, names)), **given)

    def __post_init__(self) -> None:
        check_choice("ablate", self.ablate, get_args(Ablation))
        if self.teacher_layer and not self.teacher:
            raise InputError("--teacher-layer needs --teacher.")
        self.recipe()

    def recipe(self) -> Recipe:
        """The recipe that the resulting model records."""
        return Recipe(
            name="default",
            variant="unified",
            ablate=self.ablate,
            dim=self.dim,
            vectors="builtin",
            learn_words=True,
            readout="wide",
            epochs=self.epochs,
            batch_size=self.batch_size,
            lr=self.lr,
            lr_falls=True,
            bfloat16=True,
            seed=self.seed,
        )
