"""The options that the training and scoring commands share."""

from typing import Annotated

from typer import Argument, Option

from herogeo.baseline_table import BASELINES
from herogeo.recipes import HERO, RecipeName

METHODS_HELP = f"{HERO}, or a baseline: {', '.join(BASELINES)}."
MODEL_HELP = "A folder that train wrote, or bundled."
Corpus = Annotated[str, Argument(help="A folder that preprocess wrote.")]
Recipe = Annotated[RecipeName, Option(help="Ours or the paper's. Other options override it.")]
Vectors = Annotated[str | None, Option(help="builtin, glove, or a text file of word vectors.")]
Epochs = Annotated[int | None, Option(help="Passes over the training part.")]
Leaves = Annotated[
    str | None, Option(metavar="NAME", help="A hub encoder, for contextual word vectors or a baseline.")
]
