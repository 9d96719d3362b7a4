"""The commands that make and use a model."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_pipeline.files import check_unused
from herogeo import recipes
from herogeo.cli import common
from herogeo.cli.common import AsJson, Column, Device, Given, OtherParser, Seed, StanzaModels, Threads
from herogeo.recipes import EngineName, RecipeName, Variant


def train(
    corpus: Annotated[Path, Argument(help="A folder that preprocess wrote.")] = Path("corpus"),
    out: Annotated[Path | None, Option(help="The model folder.", show_default="a new one in runs/")] = None,
    variant: Annotated[Variant, Option(help="One Bi-GRU, one a level, or one a label.")] = "attribute",
    recipe: Annotated[RecipeName, Option(help="Ours or the paper's. Other options override it.")] = "default",
    vectors: Annotated[str | None, Option(help="builtin, glove, or a text file of word vectors.")] = None,
    dim: Annotated[int | None, Option(help="The width of every vector.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the training part.")] = None,
    batch_size: Annotated[int | None, Option(help="Documents a step.")] = None,
    lr: Annotated[float | None, Option(help="Adam's learning rate.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    engine: Annotated[EngineName, Option(help="auto is fused on a CPU and scatter elsewhere.")] = "auto",
) -> None:
    """Train a model, keep its best epoch on validation, and save it."""
    from data_pipeline.corpus import read_corpus

    sizes = {"dim": dim, "epochs": epochs, "batch_size": batch_size}
    settings = recipes.recipe(recipe, variant=variant, vectors=vectors, lr=lr, seed=seed, **sizes)
    documents = read_corpus(corpus)
    check_unused(out or _new_run(variant))
    common.mention_sample(documents)
    from herogeo.training import train

    common.use_threads(threads)
    model = train(documents, settings, device=device, engine=engine, show_progress=True)
    model.save(out := out or _new_run(variant))
    print(f"wrote {out}: validation macro-F1 {model.training['validation']['macro_f1']:.3f}")


def evaluate(
    model: Annotated[Path, Argument(help="A folder that train wrote.")],
    corpus: Annotated[str, Argument(help="A corpus, or any other input with labels.")],
    split: Annotated[str | None, Option(help="train, validation, test or all.", show_default="test")] = None,
    as_json: AsJson = False,
    text_column: Column = None,
    label_column: Column = None,
    id_column: Column = None,
    split_column: Column = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Score a model."""
    from herogeo.evaluation import evaluate

    loaded = common.load(model, parser, stanza_models, threads, device)
    documents = common.read(
        corpus, given, id=id_column, text=text_column, label=label_column, split=split_column
    )
    common.mention_sample(documents)
    common.print_scores(evaluate(loaded, documents, split), as_json)


def _new_run(variant: str) -> Path:
    names = (Path("runs", f"{variant}-{number}" if number > 1 else variant) for number in count(1))
    return next(name for name in names if not name.exists())
