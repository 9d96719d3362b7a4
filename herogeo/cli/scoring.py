"""The commands that score models."""

import json
from typing import Annotated, Any

from typer import Argument, Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import location
from herogeo import recipes
from herogeo.baseline_table import BASELINES
from herogeo.cli import common
from herogeo.cli.common import AsJson, Column, Device, Given, OtherParser, StanzaModels, Threads
from herogeo.cli.options import METHODS_HELP, MODEL_HELP, Corpus, Epochs, Leaves, Recipe, Vectors
from herogeo.recipes import HERO

Folds = Annotated[int | None, Option(min=2, help="Train and score in folds that keep groups apart.")]


def evaluate(
    model: Annotated[str, Argument(help=MODEL_HELP)],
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
    from herogeo.scoring.comparison import compare
    from herogeo.scoring.evaluation import evaluate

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
    methods: Annotated[
        str, Option(metavar="A,B", help=f"Each is a variant, {METHODS_HELP}")
    ] = f"tfidf,{HERO}",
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
    from herogeo.scoring.comparison import compare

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
