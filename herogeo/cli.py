"""The command line. A command reads its options, calls the library and prints.

Each imports what it needs when it runs, so that `--help` and a mistyped option answer at once.
"""

import json
import logging
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from data_pipeline.errors import InputError
from herogeo.recipes import EngineName, Level, ParserName, RecipeName, Variant

if TYPE_CHECKING:
    from data_pipeline.documents import Documents
    from herogeo.model import Model

log = logging.getLogger(__name__)
app = typer.Typer(
    help="HERO: parse documents into trees of discourse and syntax, then classify and embed them by style.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_INPUT = "A table, a text file, a folder of them, a corpus, - for standard input, or a data set's name."
_SAMPLE_NOTICE = (
    "%s the bundled sample: invented articles, model-written and model-labelled. Its scores are no result."
)
Input = Annotated[str, Argument(metavar="INPUT", help=_INPUT)]
Column = Annotated[str | None, Option(help="The column, if it does not have the usual name.", metavar="NAME")]
ModelFolder = Annotated[Path, Option("--model", help="A folder that train wrote.")]
OutFile = Annotated[
    Path | None, Option(help="A .csv, .jsonl or .parquet file.", show_default="standard output")
]
Threads = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all")]
Workers = Annotated[int | None, Option(min=1, help="Processes that parse.", show_default="one a core")]
Units = Annotated[Literal["edu", "sentence"], Option(help="The leaves of the discourse tree.")]
Device = Annotated[str, Option(help="A PyTorch device.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1)]
Parser = Annotated[ParserName, Option(help="Where tokens and syntax come from.")]
OtherParser = Annotated[
    ParserName | None, Option(help="Parse the text with this.", show_default="the model's own")
]
StanzaModels = Annotated[
    Path | None, Option(envvar="HEROGEO_STANZA", help="A folder of Stanza's models.", show_default="its hub")
]
Given = Annotated[
    str | None,
    Option(
        metavar="CUTS",
        help="What the text is cut into already: any of tokens (by spaces), sentences, edus (by lines).",
    ),
]
Treebanks = Annotated[Path, Argument(help="The folder with gum.tar.gz, ewt.tar.gz and masc.tar.gz.")]


@app.command()
def preprocess(
    source: Annotated[str, Argument(metavar="[INPUT]", help=_INPUT)] = "sample",
    out: Annotated[Path, Option(help="The corpus folder.")] = Path("corpus"),
    text_column: Column = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    split_column: Column = None,
    given: Given = None,
    parser: Parser = "builtin",
    stanza_models: StanzaModels = None,
    units: Units = "edu",
    workers: Workers = None,
    seed: Seed = 0,
) -> None:
    """Parse documents into a corpus of trees."""
    from data_pipeline.inputs import Columns, read_input
    from data_pipeline.preprocess import Parsing, preprocess

    documents = read_input(
        source, Columns(id_column, text_column, label_column, group_column, split_column), given=_cuts(given)
    )
    if documents.name == "sample":
        log.info(_SAMPLE_NOTICE, "reading")
    corpus = preprocess(documents, out, Parsing(parser, units, stanza_models), workers=workers, seed=seed)
    splits = ", ".join(
        f"{size} {split}" for split, size in sorted(corpus["splits"].items(), key=lambda item: -item[1])
    )
    classes = f"{len(corpus['classes'])} classes" if corpus["classes"] else "no labels"
    print(f"wrote {out}: {corpus['documents']} documents ({splits}), {corpus['words']} words, {classes}")


@app.command()
def train(
    corpus: Annotated[Path, Argument(help="A folder that preprocess wrote.")] = Path("corpus"),
    out: Annotated[
        Path | None, Option(help="The model folder.", show_default="a new one under runs/")
    ] = None,
    variant: Annotated[Variant, Option(help="One Bi-GRU, one a level, or one a label.")] = "attribute",
    recipe: Annotated[
        RecipeName, Option(help="Ours or the paper's. The options below override it.")
    ] = "default",
    vectors: Annotated[str | None, Option(help="builtin, glove, or a text file of word vectors.")] = None,
    dim: Annotated[int | None, Option(help="The width of every vector.")] = None,
    epochs: int | None = None,
    batch_size: Annotated[int | None, Option(help="Documents a step.")] = None,
    lr: Annotated[float | None, Option(help="Adam's learning rate.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    engine: Annotated[EngineName, Option(help="auto is fused on a CPU and scatter elsewhere.")] = "auto",
) -> None:
    """Train a model, keep its best epoch on validation, and save it."""
    from data_pipeline.corpus import read_corpus
    from data_pipeline.files import check_unused
    from herogeo import recipes

    settings = recipes.recipe(
        recipe,
        variant=variant,
        vectors=vectors,
        dim=dim,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        seed=seed,
    )
    if out:
        check_unused(out)
    documents = read_corpus(corpus)
    if documents.name == "sample":
        log.info(_SAMPLE_NOTICE, "training on")

    from herogeo.training import train

    _use_threads(threads)
    model = train(documents, settings, device=device, engine=engine, show_progress=True)
    names = (Path("runs", f"{variant}-{number}" if number > 1 else variant) for number in count(1))
    out = out or next(name for name in names if not name.exists())
    model.save(out)
    best = model.training["history"][model.training["best_epoch"] - 1]
    print(f"wrote {out}: epoch {best['epoch']}, validation macro-F1 {best['validation']['macro_f1']:.3f}")


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="A folder that train wrote.")],
    corpus: Annotated[str, Argument(help="A corpus, or any other input with labels.")],
    split: Annotated[
        str | None, Option(help="train, validation, test or all.", show_default="test, if there is a split")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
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
    from data_pipeline.inputs import Columns, read_input
    from herogeo.evaluation import evaluate

    loaded = _load(model, parser, stanza_models, threads, device)
    documents = read_input(
        corpus, Columns(id_column, text_column, label_column, split=split_column), given=_cuts(given)
    )
    if documents.name == "sample":
        log.info(_SAMPLE_NOTICE, "scoring on")
    _print_scores(evaluate(loaded, documents, split), as_json)


@app.command()
def predict(
    source: Input,
    model: ModelFolder,
    out: OutFile = None,
    text_column: Column = None,
    id_column: Column = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Give each document a class and probabilities. This judges style; it checks no facts."""
    from herogeo.outputs import predictions, write_tables

    loaded = _load(model, parser, stanza_models, threads, device)
    parts = loaded.parsed(
        _read_texts(source, id_column, text_column, given, out), show_progress=out is not None
    )
    write_tables((predictions(loaded, part) for part in parts), out, ".csv")


@app.command()
def embed(
    source: Input,
    model: ModelFolder,
    out: OutFile = None,
    level: Annotated[Level, Option(help="What gets a row.")] = "document",
    text_column: Column = None,
    id_column: Column = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Write the vector of each document, EDU or node."""
    from herogeo.outputs import embeddings, write_tables

    loaded = _load(model, parser, stanza_models, threads, device)
    parts = loaded.parsed(
        _read_texts(source, id_column, text_column, given, out), show_progress=out is not None
    )
    write_tables((embeddings(loaded, part, level) for part in parts), out, ".jsonl")


@app.command()
def parse(
    source: Input,
    form: Annotated[Literal["brackets", "json", "conllu", "rs3", "dis"], Option("--format")] = "brackets",
    out: Annotated[
        Path | None,
        Option(help="A file; a new folder for several rs3 or dis trees.", show_default="standard output"),
    ] = None,
    text_column: Column = None,
    id_column: Column = None,
    given: Given = None,
    parser: Parser = "builtin",
    stanza_models: StanzaModels = None,
    units: Units = "edu",
    workers: Workers = None,
) -> None:
    """Print each document's tree. Given trees are completed, and converted."""
    from data_pipeline.formats.export import export
    from data_pipeline.preprocess import Parsing, parse_in_parts

    documents = _read_texts(source, id_column, text_column, given, out)
    parts = parse_in_parts(
        documents, Parsing(parser, units, stanza_models), workers, show_progress=out is not None
    )
    export(parts, len(documents), form, out)


@app.command(rich_help_panel="The built-in parser")
def train_parser(
    treebanks: Treebanks,
    out: Annotated[Path, Option(help="A folder for the weights. Finished stages in it are kept.")],
    epochs: Annotated[int | None, Option(min=1, help="For every stage.", show_default="as shipped")] = None,
    threads: Threads = 1,
) -> None:
    """Train the built-in parser again."""
    from data_pipeline.parser.training import train_parser

    _use_threads(threads)
    train_parser(treebanks, out, epochs)
    print(f"wrote {out}")


@app.command(rich_help_panel="The built-in parser")
def score_parser(
    treebanks: Treebanks,
    weights: Annotated[
        Path | None, Option(help="A folder that train-parser wrote.", show_default="shipped")
    ] = None,
    split: Literal["dev", "test"] = "test",
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score the built-in parser on the treebanks."""
    from data_pipeline.parser.parser import Parser
    from data_pipeline.parser.training.scores import score_parser

    _print_scores(score_parser(Parser(weights) if weights else Parser(), treebanks, split), as_json)


def main() -> None:
    from data_pipeline.progress import show_notices

    show_notices()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="herogeo")
    except (InputError, OSError) as error:
        log.error("%s", error)
        sys.exit(1)


def _use_threads(threads: int | None) -> None:
    import torch

    if threads:
        torch.set_num_threads(threads)


def _load(
    folder: Path, parser: ParserName | None, stanza_models: Path | None, threads: int | None, device: str
) -> "Model":
    from herogeo.model import load

    _use_threads(threads)
    return load(folder, parser=parser, stanza_models=stanza_models, device=device)


def _read_texts(
    source: str, id_column: str | None, text_column: str | None, given: str | None, out: Path | None
) -> "Documents":
    from data_pipeline.inputs import Columns, read_input

    if out and Path(source).exists() and out.exists() and Path(source).samefile(out):
        raise InputError(f"--out {out} would overwrite the input. Choose another name.")
    return read_input(source, Columns(id_column, text_column), labelled=False, given=_cuts(given))


def _cuts(given: str | None) -> Any:
    cuts = [cut.strip() for cut in given.split(",")] if given else []
    if not set(cuts) <= {"tokens", "sentences", "edus"}:
        raise InputError(f"--given takes tokens, sentences or edus, with commas between; got {given!r}")
    return cuts


def _print_scores(scores: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores))
        return
    import rich
    from rich.table import Table

    table = Table(box=None, show_header=False, pad_edge=False)
    for name, value in scores.items():
        table.add_row(name, f"{value:.3f}" if isinstance(value, float) else str(value))
    rich.print(table)
