"""The commands that make trees."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from data_pipeline.storage.files import location, visible
from data_pipeline.storage.outputs import check_output
from herogeo.cli import common
from herogeo.cli.common import (
    AsJson,
    Column,
    Encoding,
    Force,
    Given,
    Input,
    Labels,
    Parser,
    Seed,
    StanzaModels,
    TextColumn,
    Units,
    Workers,
)

Format = Literal["brackets", "json", "conllu", "rs3", "dis"]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")]
AutoGroup = Annotated[
    bool, Option(help="In a split made here, keep apart the values of a column that gives the label away.")
]
Treebanks = Annotated[Path, Argument(help="The folder with gum.tar.gz, ewt.tar.gz and masc.tar.gz.")]


def preprocess(
    source: Annotated[str, Argument(metavar="[INPUT]", help=common.INPUT)] = "sample",
    out: Annotated[str, Option(help="The corpus folder.", metavar="DIR")] = "corpus",
    text_column: TextColumn = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    labels: Labels = None,
    encoding: Encoding = None,
    given: Given = None,
    parser: Parser = None,
    stanza_models: StanzaModels = None,
    units: Units = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    auto_group: AutoGroup = True,
) -> None:
    """Parse documents into a corpus of trees."""
    from data_pipeline.jobs.preprocess import preprocess
    from data_pipeline.parsing import Parsing

    columns = {"label": label_column, "group": group_column, "split": split_column}
    documents = common.read(
        source,
        given,
        labelled=True,
        encoding=encoding,
        labels=labels,
        id=id_column,
        text=text_column,
        **columns,
    )
    common.mention_sample(documents)
    parsing = Parsing(parser, units, stanza_models)
    corpus = preprocess(
        documents, out, parsing, workers=workers, scheduler=scheduler, seed=seed, auto_group=auto_group
    )
    print(f"wrote {out}: {corpus['documents']} documents, {corpus['words']} words")
    made = f"made from seed {corpus['split_seed']}" if corpus["split_seed"] is not None else "as given"
    print(f"split ({made}): {_counted(corpus['splits'])}")
    print(f"classes: {_counted(corpus['class_counts'])}" if corpus["class_counts"] else "no labels")


def _counted(counts: Mapping[str, int]) -> str:
    from data_pipeline.documents import some

    return visible(some(f"{name} {count}" for name, count in Counter(counts).most_common()))


def parse(
    source: Input,
    form: Annotated[Format | None, Option("--format", show_default="by --out, or brackets")] = None,
    out: Annotated[str | None, Option(help="A file; a new folder for several rs3 or dis trees.")] = None,
    force: Force = False,
    text_column: TextColumn = None,
    id_column: Column = None,
    encoding: Encoding = None,
    given: Given = None,
    parser: Parser = None,
    stanza_models: StanzaModels = None,
    units: Units = None,
    workers: Workers = None,
) -> None:
    """Print each document's tree. Given trees are completed, and converted."""
    from data_pipeline.formats.export import export
    from data_pipeline.jobs.preprocess import parse_in_parts
    from data_pipeline.parsing import Parsing

    file = location(out) if out else None
    if file and not file.is_dir():  # `export` checks a folder.
        check_output(file, force, source)
    documents = common.read(source, given, labelled=False, encoding=encoding, id=id_column, text=text_column)
    parsing = Parsing(parser, units, stanza_models)
    export(parse_in_parts(documents, parsing, workers, file is not None), len(documents), form, file, force)


def train_parser(
    treebanks: Treebanks,
    out: Annotated[Path, Option(help="A folder for the weights. Finished stages in it are kept.")],
    epochs: Annotated[int | None, Option(min=1, help="For every stage.", show_default="as shipped")] = None,
    threads: Annotated[int, Option(min=1, help="Cores to use.")] = 1,
) -> None:
    """Train the built-in parser again."""
    from data_pipeline.parser_training import train_parser

    common.use_threads(threads)
    train_parser(treebanks, out, epochs)
    print(f"wrote {out}")


def score_parser(
    treebanks: Treebanks,
    weights: Annotated[Path | None, Option(help="What train-parser wrote.", show_default="shipped")] = None,
    split: Literal["dev", "test"] = "test",
    as_json: AsJson = False,
) -> None:
    """Score the built-in parser on the treebanks."""
    from data_pipeline.parser.parser import Parser
    from data_pipeline.parser_training.scores import score_parser

    common.print_scores(score_parser(Parser(weights) if weights else Parser(), treebanks, split), as_json)
