"""The command that pretrains an encoder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import check_unused
from herogeo.cli import common
from herogeo.cli.common import Device, Seed, Threads
from herogeo.cli.options import MODEL_HELP
from herogeo.pretraining.settings import Pretraining
from herogeo.recipes import Ablation

_LAYER_HELP = "The teacher's layer to learn from."


def pretrain(
    corpora: Annotated[list[str], Argument(metavar="CORPUS...", help="Folders that preprocess wrote.")],
    out: Annotated[Path, Option(help="A new folder for the encoder.")] = Path("runs/encoder"),
    init: Annotated[str | None, Option(metavar="MODEL", help=f"Go on from this. {MODEL_HELP}")] = None,
    teacher: Annotated[str, Option(metavar="NAME", help="A hub encoder to learn from.")] = "",
    teacher_layer: Annotated[int, Option(min=0, help=_LAYER_HELP, show_default="two thirds up")] = 0,
    groups: Annotated[
        str, Option(metavar="A,B", help="Columns to predict.", show_default="group, publisher, author")
    ] = "",
    ablate: Annotated[Ablation, Option(help="Leave this layer of the tree out.")] = "none",
    dim: Annotated[int | None, Option(help="The width of word and node vectors.", show_default="128")] = None,
    epochs: Annotated[int, Option(help="Passes over the text.")] = Pretraining.epochs,
    batch_size: Annotated[int, Option(help="Passages a step.")] = Pretraining.batch_size,
    lr: Annotated[float, Option(help="Adam's learning rate.")] = Pretraining.lr,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Learn an encoder from text without labels. If it is stopped, the same command goes on where it was."""
    if init and dim:
        raise InputError("--init brings its own --dim. Leave one of the two out.")
    settings = Pretraining.of(
        teacher=teacher,
        teacher_layer=teacher_layer,
        groups=groups,
        ablate=ablate,
        dim=dim,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        seed=seed,
    )
    check_unused(out)
    from herogeo.pretraining.training import pretrain

    common.use_threads(threads)
    start = common.load(init, None, None, threads, "cpu") if init else None
    model = pretrain(corpora, out, init=start, device=device, show_progress=True, **vars(settings))
    print(f"wrote {out}: embeddings of width {model.dim}, from {model.training['documents']} documents")
