"""The commands that train and score models."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from data_pipeline.errors import InputError
from data_pipeline.files import check_unused, location
from herogeo import recipes
from herogeo.baselines import BASELINES
from herogeo.cli import common
from herogeo.cli.common import AsJson, Column, Device, Given, OtherParser, Seed, StanzaModels, Threads
from herogeo.recipes import HERO, Ablation, Aggregator, EngineName, RecipeName, Variant

_METHODS = f"{HERO}, or a baseline: {', '.join(BASELINES)}."
_MODEL = "A folder that train wrote, or bundled."
Corpus = Annotated[str, Argument(help="A folder that preprocess wrote.")]
Recipe = Annotated[RecipeName, Option(help="Ours or the paper's. Other options override it.")]
Vectors = Annotated[str | None, Option(help="builtin, glove, or a text file of word vectors.")]
Epochs = Annotated[int | None, Option(help="Passes over the training part.")]
Leaves = Annotated[str | None, Option(metavar="NAME", help="A hub encoder, for contextual word vectors.")]
Folds = Annotated[int | None, Option(min=2, help="Train and score in folds that keep groups apart.")]


def train(
    corpus: Corpus = "corpus",
    out: Annotated[Path | None, Option(help="The model folder.", show_default="a new one in runs/")] = None,
    method: Annotated[str, Option(metavar="NAME", help=_METHODS)] = HERO,
    variant: Annotated[Variant, Option(help="One Bi-GRU, one a level, or one a label.")] = "attribute",
    aggregator: Annotated[Aggregator | None, Option(show_default="bigru")] = None,
    ablate: Annotated[Ablation, Option(help="Put a plain mean in the place of this layer.")] = "none",
    recipe: Recipe = "default",
    init: Annotated[str | None, Option(metavar="MODEL", help=f"Go on from this. {_MODEL}")] = None,
    vectors: Vectors = None,
    leaves: Leaves = None,
    leaf_tokens: Annotated[int | None, Option(min=0, help="Of a text, for --leaves; 0 is all.")] = None,
    ngrams: Annotated[bool | None, Option(help="Add the n-gram term.", show_default="by recipe")] = None,
    dim: Annotated[int | None, Option(help="The width of every vector.")] = None,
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
    inherited = {"dim": dim, "aggregator": aggregator, "vectors": vectors, "leaves": leaves}
    inherited |= {"leaf_tokens": leaf_tokens}
    kind = {"method": method, "variant": variant, "ablate": ablate, "ngrams": ngrams}
    steps = {"epochs": epochs, "patience": patience, "batch_size": batch_size, "lr": lr, "seed": seed}
    settings = recipes.recipe(recipe, **inherited, **kind, **steps)
    if init and (given := [name for name, value in inherited.items() if value is not None]):
        raise InputError(f"--init brings its own --{given[0].replace('_', '-')}. Leave one of the two out.")
    if out:
        check_unused(out)
    from herogeo.training import read_for_training, train_into

    documents = read_for_training(corpus, settings)
    common.mention_sample(documents)
    common.use_threads(threads)
    start = common.load(init, None, None, None, "cpu") if init else None
    out = out or _new_run(variant if method == HERO else method)
    model = train_into(out, documents, settings, start, device=device, engine=engine, show_progress=True)
    print(f"wrote {out}: validation macro-F1 {model.training['validation']['macro_f1']:.3f}")


def evaluate(
    model: Annotated[str, Argument(help=_MODEL)],
    corpus: Annotated[str, Argument(help="A corpus, or any other input with labels.")],
    split: Annotated[str | None, Option(help="train, validation, test or all.", show_default="test")] = None,
    against: Annotated[str | None, Option(metavar="MODEL", help="A second one, for a paired test.")] = None,
    folds: Folds = None,
    as_json: AsJson = False,
    text_column: Column = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Score a model. With --folds, its recipe is trained anew in each fold."""
    from herogeo.comparison import compare
    from herogeo.evaluation import evaluate

    names = [against, model] if against else [model]
    *other, loaded = (common.load(name, parser, stanza_models, threads, device) for name in names)
    columns = {"label": label_column, "group": group_column, "split": split_column}
    documents = common.read(corpus, given, labelled=True, id=id_column, text=text_column, **columns)
    common.mention_sample(documents)
    if not folds:
        return common.print_scores(evaluate(loaded, documents, split, *other), as_json)
    if split or parser or documents.trees is None:
        raise InputError("--folds takes a whole corpus from preprocess, and no --split or --parser.")
    settings = {name: one.recipe for name, one in zip(names, [*other, loaded], strict=True)}
    common.print_scores(compare(documents, settings, folds, device=device)[-1], as_json)


def compare(
    corpus: Corpus = "corpus",
    methods: Annotated[str, Option(metavar="A,B", help=f"Each is a variant, {_METHODS}")] = f"tfidf,{HERO}",
    folds: Folds = None,
    seeds: Annotated[int, Option(min=1, help="Runs of each method.")] = 1,
    recipe: Recipe = "default",
    vectors: Vectors = None,
    leaves: Leaves = None,
    epochs: Epochs = None,
    as_json: AsJson = False,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Train and score several methods alike, and print one table. Gains are on the first method."""
    settings = {}
    for name in methods.replace(",", " ").split() or [""]:
        own: dict[str, Any] = {"variant": name} if name in recipes.VARIANTS else {"method": name}
        own |= {} if name in BASELINES else {"leaves": leaves}
        settings[name] = recipes.recipe(recipe, vectors=vectors, epochs=epochs, **own)
    if leaves and set(settings) <= set(BASELINES):
        raise InputError("--leaves is for HERO, which is not among the --methods.")
    from data_pipeline.corpus import read_corpus
    from herogeo.comparison import compare

    documents = read_corpus(location(corpus))
    common.mention_sample(documents)
    common.use_threads(threads)
    table = compare(documents, settings, folds, seeds, device)
    if as_json:
        return print(json.dumps({"methods": table}))
    headings = {
        "method": "method",
        "macro_f1": "macro-F1",
        "macro_f1_interval": "95% interval",
        "gain": "gain",
    }
    headings |= {"gain_interval": "95% interval", "p": "p", "auc": "AUC", "seconds": "seconds"}
    common.print_table([[row.get(key, "") for key in headings] for row in table], list(headings.values()))
    print(f"{table[0]['n']} documents; the intervals resample {table[0]['resampled']}")


def _new_run(name: str) -> Path:
    from data_pipeline.staging import is_busy
    from herogeo.training import work_folder

    folders = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(folder for folder in folders if not (folder.exists() or is_busy(work_folder(folder))))
