"""The command that trains a model."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import check_unused
from herogeo import recipes
from herogeo.cli import common
from herogeo.cli.common import Device, Labels, Seed, Threads
from herogeo.cli.options import METHODS_HELP, MODEL_HELP, Corpus, Epochs, Leaves, Recipe, Vectors
from herogeo.recipes import HERO, Ablation, Aggregator, EngineName, Variant

if TYPE_CHECKING:
    from herogeo.model.model import Model


def train(
    corpus: Corpus = "corpus",
    out: Annotated[Path | None, Option(help="The model folder.", show_default="a new one in runs/")] = None,
    method: Annotated[str, Option(metavar="NAME", help=METHODS_HELP)] = HERO,
    variant: Annotated[Variant, Option(help="One Bi-GRU, one a level, or one a label.")] = "attribute",
    aggregator: Annotated[Aggregator | None, Option(show_default="bigru")] = None,
    ablate: Annotated[Ablation, Option(help="Put a plain mean in the place of this layer.")] = "none",
    recipe: Recipe = "default",
    init: Annotated[str | None, Option(metavar="MODEL", help=f"Go on from this. {MODEL_HELP}")] = None,
    pretrained: Annotated[
        bool | None, Option(help="Start from the bundled encoder.", show_default="by recipe")
    ] = None,
    labels: Labels = None,
    vectors: Vectors = None,
    leaves: Leaves = None,
    leaf_tokens: Annotated[int | None, Option(min=0, help="Of a text, for --leaves; 0 is all.")] = None,
    ngrams: Annotated[bool | None, Option(help="Add the n-gram term.", show_default="by recipe")] = None,
    dim: Annotated[int | None, Option(help="The width of word and node vectors.")] = None,
    epochs: Epochs = None,
    patience: Annotated[int | None, Option(min=0, help="Stop after this many epochs with no gain.")] = None,
    batch_size: Annotated[int | None, Option(help="Documents a step.")] = None,
    lr: Annotated[float | None, Option(help="Adam's learning rate.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    engine: Annotated[
        EngineName,
        Option(help="auto is fused on a CPU, or bfloat16 for the default recipe if the CPU has it."),
    ] = "auto",
) -> None:
    """Train a model and save it. If it is stopped, the same command goes on where it was."""
    inherited = {"dim": dim, "aggregator": aggregator, "vectors": vectors}
    kind: dict[str, Any] = {
        "method": method,
        "variant": variant,
        "ablate": ablate,
        "ngrams": ngrams,
        "pretrained": pretrained,
    }
    kind |= {"leaves": leaves, "leaf_tokens": leaf_tokens}
    steps = {"epochs": epochs, "patience": patience, "batch_size": batch_size, "lr": lr, "seed": seed}
    settings = recipes.recipe(recipe, **inherited, **kind, **steps)
    if init and (given := [name for name, value in inherited.items() if value is not None]):
        raise InputError(f"--init brings its own --{given[0].replace('_', '-')}. Leave one of the two out.")
    if out:
        check_unused(out)
    from herogeo.first_run import expect_training

    if method == HERO and device == "cpu":  # Spare cores need not wait for PyTorch's import.
        expect_training(threads)
    from herogeo.model.training import read_for_training, train_into

    documents = read_for_training(corpus, settings)
    common.mention_sample(documents)
    common.use_threads(threads)
    start = common.load(init, None, None, None, "cpu") if init else None
    out = out or _new_run(variant if method == HERO else method)
    if start and start.recipe.leaves and (leaves or leaf_tokens is not None):
        raise InputError("--init brings its own --leaves. Leave one of the two out.")
    model = train_into(
        out, documents, settings, start, labels=labels, device=device, engine=engine, show_progress=True
    )
    print(f"wrote {out}: {_validation_line(model)}")


def _validation_line(model: "Model") -> str:
    scores = model.training["validation"]
    line = f"validation macro-F1 {scores['macro_f1']:.3f}"
    if model.recipe.tree and model.recipe.ngrams:
        line += " of the tree and the n-grams together"
    if scores["leaked"] and (clean := scores["macro_f1_without_leaks"]) is not None:
        line += f" ({clean:.3f} without the {scores['leaked']} near copies of training texts)"
    return line


def _new_run(name: str) -> Path:
    from data_pipeline.storage.staging import is_busy, work_folder

    folders = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(folder for folder in folders if not (folder.exists() or is_busy(work_folder(folder))))
