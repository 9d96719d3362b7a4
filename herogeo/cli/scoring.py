"""The commands that score models."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import location, visible
from data_pipeline.storage.outputs import check_output
from herogeo.cli import common
from herogeo.cli.common import (
    AsJson,
    Column,
    Device,
    Encoding,
    Force,
    Given,
    Labels,
    OtherParser,
    StanzaModels,
    TextColumn,
    Threads,
)
from herogeo.cli.options import METHODS_HELP, MODEL_HELP, Epochs, Leaves, Recipe, Vectors
from herogeo.recipes import HERO
from herogeo.scoring.specifications import parse_method

if TYPE_CHECKING:
    import pandas as pd

_METHODS_HELP = (
    f"Each is a file of predictions, a variant, {METHODS_HELP} "
    "Settings follow colons, as in hero:ngrams=false:dim=50."
)
Folds = Annotated[int | None, Option(min=2, help="Train and score in folds that keep groups apart.")]
FoldColumn = Annotated[str | None, Option(metavar="NAME", help="Train and score in this column's folds.")]
AutoGroup = Annotated[
    bool, Option(help="In --folds, keep apart the values of a column that gives the label away.")
]
Fresh = Annotated[bool, Option("--fresh", help="Train again where an earlier run was kept.")]
Predictions = Annotated[
    str | None, Option(metavar="FILE", help="Write each document's answer: .csv, .jsonl or .parquet.")
]


def evaluate(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    corpus: Annotated[str, Argument(help="A corpus, or any other input with labels.")],
    split: Annotated[str | None, Option(help="train, validation, test or all.", show_default="test")] = None,
    against: Annotated[str | None, Option(metavar="MODEL", help="A second one, for a paired test.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Also score each value of this column.")] = None,
    predictions: Predictions = None,
    force: Force = False,
    folds: Folds = None,
    fold_column: FoldColumn = None,
    auto_group: AutoGroup = True,
    fresh: Fresh = False,
    as_json: AsJson = False,
    text_column: TextColumn = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    labels: Labels = None,
    encoding: Encoding = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Score a model. With --folds, its recipe is trained anew in each fold."""
    chosen_folds = _folds(folds, fold_column)
    answers_file = _output(predictions, force, [corpus])
    from herogeo.scoring import tables
    from herogeo.scoring.evaluation import evaluate

    loaded = common.load(model, parser, stanza_models, threads, device)
    other = common.load(against, parser, stanza_models, threads, device) if against else None
    columns = {"label": label_column, "group": group_column, "split": split_column}
    documents = common.read(
        corpus,
        given,
        labelled=True,
        encoding=encoding,
        labels=labels,
        id=id_column,
        text=text_column,
        **columns,
    )
    common.mention_sample(documents)
    found = evaluate(
        loaded,
        documents,
        split,
        other,
        by=by,
        folds=chosen_folds,
        auto_group=auto_group,
        fresh=fresh,
        device=device,
    )
    if folds or fold_column:
        found["method"] = model
    if as_json:
        print(json.dumps(found))
    else:
        common.print_table(tables.main_scores(found).items())
        for table in tables.evaluation_tables(found, by):
            print()
            _print_frame(table)
    if answers_file:
        tables.write_rows(found.predictions, answers_file, force)


def compare(
    corpora: Annotated[
        list[str] | None,
        Argument(
            metavar="[CORPUS]...",
            help="With several, each is trained on and each tested on.",
            show_default="corpus",
        ),
    ] = None,
    methods: Annotated[
        str | None, Option(metavar="A,B", help=_METHODS_HELP, show_default=f"tfidf,{HERO}")
    ] = None,
    folds: Folds = None,
    fold_column: FoldColumn = None,
    auto_group: AutoGroup = True,
    seeds: Annotated[int, Option(min=1, help="Runs of each method.")] = 1,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the table: .csv, .md or .tex.")] = None,
    predictions: Predictions = None,
    export_folds: Annotated[
        str | None,
        Option(metavar="FILE", help="Write each id's fold. Without --methods, nothing is trained."),
    ] = None,
    force: Force = False,
    fresh: Fresh = False,
    labels: Labels = None,
    recipe: Recipe = "default",
    vectors: Vectors = None,
    leaves: Leaves = None,
    epochs: Epochs = None,
    as_json: AsJson = False,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Train and score several methods alike, and print one table. Gains are on the first method."""
    corpora = corpora or ["corpus"]
    default_methods = [] if export_folds else ["tfidf", HERO]
    texts = default_methods if methods is None else methods.replace(",", " ").split() or [""]
    settings = {
        text: parse_method(text, recipe=recipe, vectors=vectors, epochs=epochs, leaves=leaves)
        for text in texts
    }
    if leaves and not any(getattr(one, "leaves", "") for one in settings.values()):
        raise InputError("--leaves is for HERO, frozen and fine-tuned, and none of them is in --methods.")
    chosen_folds = _folds(folds, fold_column)
    from herogeo.output.result_tables import RESULT_SUFFIXES

    inputs = [*corpora, *(text for text in texts if isinstance(settings[text], Path))]
    table_file = _output(out, force, inputs, RESULT_SUFFIXES)
    answers_file, folds_file = (_output(name, force, inputs) for name in (predictions, export_folds))
    if len(files := [one.resolve() for one in (table_file, answers_file, folds_file) if one]) > len(
        set(files)
    ):
        raise InputError("--out, --predictions and --export-folds need a file each.")
    from herogeo.scoring import tables
    from herogeo.scoring.comparison import compare

    documents = [common.read(corpus, None, labels=labels) for corpus in corpora]
    for one in documents:
        common.mention_sample(one)
    if len(corpora) > 1:
        documents = [replace(one, name=corpus) for one, corpus in zip(documents, corpora, strict=True)]
    common.use_threads(threads)
    found = compare(
        documents, settings, chosen_folds, seeds, auto_group=auto_group, fresh=fresh, device=device
    )
    if folds_file:
        tables.write_rows(found.folds, folds_file, force)
    if not settings:
        return print(f"wrote {export_folds}: {len(found.folds)} documents")
    if as_json:
        print(json.dumps({"methods": found.records}))
    else:
        _print_frame(tables.comparison_table(found.table))
        _print_footnote(found.records)
    if table_file:
        tables.write_comparison(found.table, table_file, force)
    if answers_file:
        tables.write_rows(found.predictions, answers_file, force)
    if "error" in found.table:
        raise Exit(1)


def _folds(count: int | None, column: str | None) -> int | str | None:
    if count and column:
        raise InputError("--folds makes folds, and --fold-column takes yours. Leave one of the two out.")
    return count or column


def _output(name: str | None, force: bool, inputs: list[str], suffixes: tuple[str, ...] = ()) -> Path | None:
    """The path of an output, which is checked before any training."""
    if name is None:
        return None
    from data_pipeline.storage.table_files import TABLE_SUFFIXES, checked_suffix

    checked_suffix(path := location(name), suffixes or TABLE_SUFFIXES)
    for source in inputs:
        check_output(path, force, source)
    return path


def _print_frame(frame: "pd.DataFrame") -> None:
    cells = frame.astype(object).where(frame.notna(), "")
    common.print_table(cells.to_numpy().tolist(), [visible(name) for name in frame.columns])


def _print_footnote(records: list[dict[str, Any]]) -> None:
    """Say what each set of scored documents is."""
    notes = (
        f"{row['test'] + ': ' if 'test' in row else ''}{row['n']} documents of the classes "
        f"{', '.join(row['classes'])}; the intervals resample {row['resampled']}"
        for row in records
        if "error" not in row
    )
    print(visible("\n".join(dict.fromkeys(notes))))
