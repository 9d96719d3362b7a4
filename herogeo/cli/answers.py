"""The commands that use a model on new documents."""

from pathlib import Path
from typing import Annotated

from typer import Option

from data_pipeline.files import check_not_input
from herogeo.cli import common
from herogeo.cli.common import Column, Device, Given, Input, ModelFolder, OtherParser, StanzaModels, Threads
from herogeo.recipes import Level

OutFile = Annotated[Path | None, Option(help="A .csv, .jsonl or .parquet file.", show_default="stdout")]


def predict(
    source: Input,
    model: ModelFolder = None,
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

    check_not_input(out, Path(source))
    loaded = common.load(model, parser, stanza_models, threads, device)
    documents = common.read(source, given, labelled=False, id=id_column, text=text_column)
    parts = loaded.parsed(documents, show_progress=out is not None)
    write_tables((predictions(loaded, part) for part in parts), out, ".csv")


def embed(
    source: Input,
    model: ModelFolder = None,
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

    check_not_input(out, Path(source))
    loaded = common.load(model, parser, stanza_models, threads, device)
    documents = common.read(source, given, labelled=False, id=id_column, text=text_column)
    parts = loaded.parsed(documents, show_progress=out is not None)
    write_tables((embeddings(loaded, part, level) for part in parts), out, ".jsonl")
