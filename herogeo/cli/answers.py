"""The commands that use a model on new documents."""

import logging
from typing import Annotated

from typer import Option

from data_pipeline.storage.files import location
from data_pipeline.storage.outputs import check_output
from herogeo.cli import common
from herogeo.cli.common import (
    Column,
    Device,
    Encoding,
    Force,
    Given,
    Input,
    ModelFolder,
    OtherParser,
    StanzaModels,
    TextColumn,
    Threads,
)
from herogeo.cli.trees import Scheduler
from herogeo.recipes import Level

log = logging.getLogger(__name__)
_TABLE = "A .csv, .jsonl or .parquet file"
_MATRIX = "for documents, also .npy or .safetensors"
OutFile = Annotated[str | None, Option(help=f"{_TABLE}.", metavar="FILE", show_default="stdout")]
OutVectors = Annotated[
    str | None, Option(help=f"{_TABLE}; {_MATRIX}.", metavar="FILE", show_default="stdout")
]


def predict(
    source: Input,
    model: ModelFolder = None,
    out: OutFile = None,
    force: Force = False,
    text_column: TextColumn = None,
    id_column: Column = None,
    encoding: Encoding = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Give each document a class and probabilities. This judges style; it checks no facts."""
    common.expect_inference(threads, device)
    from herogeo.output.jobs import answer

    check_output(file := location(out) if out else None, force, source)
    loaded = common.load(model, parser, stanza_models, threads, device)
    documents = common.read(source, given, labelled=False, encoding=encoding, id=id_column, text=text_column)
    log.info("a prediction judges style, by the training corpus. It checks no facts.")
    answer(loaded, documents, file, scheduler=scheduler, folder=model, device=device, force=force)


def embed(
    source: Input,
    model: ModelFolder = None,
    out: OutVectors = None,
    level: Annotated[Level, Option(help="What gets a row.")] = "document",
    force: Force = False,
    text_column: TextColumn = None,
    id_column: Column = None,
    encoding: Encoding = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Write the vector of each document, EDU or node."""
    common.expect_inference(threads, device)
    from herogeo.output.jobs import answer

    check_output(file := location(out) if out else None, force, source)
    loaded = common.load(model, parser, stanza_models, threads, device)
    documents = common.read(source, given, labelled=False, encoding=encoding, id=id_column, text=text_column)
    answer(loaded, documents, file, level, scheduler=scheduler, folder=model, device=device, force=force)
