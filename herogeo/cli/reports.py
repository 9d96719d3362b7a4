"""The commands that write a report."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import check_not_input, check_replaceable, first_bytes, write_text
from herogeo.cli import common
from herogeo.cli.common import Column, Device, Given, Input, ModelFolder, OtherParser, StanzaModels, Threads

if TYPE_CHECKING:
    from data_pipeline.documents import Documents

log = logging.getLogger(__name__)
#: A page takes about 30 bytes for each character of text.
_PAGE_CHARACTERS = 2_000_000
# What stands near the start of each kind of file, if these commands wrote it.
_PAGE, _TESTS, _RECORD = b'name="generator" content="herogeo"', b"measure,class,other,n,", b', "toward": '


def analyze(
    source: Input,
    out: Annotated[Path, Option(help="The report. A .csv is written beside it.")] = Path("analysis.html"),
    top: Annotated[int, Option(min=1, help="Differences to print.")] = 15,
    embeddings: Annotated[bool, Option("--embeddings", help="Plot the bundled model's embeddings.")] = False,
    model: Annotated[Path | None, Option(help="Plot this model's embeddings.")] = None,
    text_column: Column = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    given: Given = None,
    parser: common.Parser = None,
    stanza_models: StanzaModels = None,
    units: common.Units = None,
    workers: common.Workers = None,
) -> None:
    """Test how the classes differ in the shapes and labels of their trees."""
    import pyarrow as pa
    import rich

    from data_pipeline.parsing import Parsing
    from data_pipeline.storage.table_files import write_tables
    from herogeo.analysis import analyze

    _check_out(out, source, {".html": _PAGE})
    _check_out(csv := out.with_suffix(".csv"), source, {".csv": _TESTS})
    if units and (embeddings or model):
        raise InputError("a model has the text parsed into the units that it knows. Leave out --units.")
    columns = {"id": id_column, "text": text_column, "label": label_column, "group": group_column}
    documents = common.read(source, given, labelled=True, **columns)
    common.mention_sample(documents)
    loaded = common.load(model, parser, stanza_models, workers, "cpu") if embeddings or model else None
    parsing = Parsing(parser, units, stanza_models)
    analysis = analyze(documents, loaded, parsing=parsing, workers=workers, show_progress=True)
    write_text([analysis.html()], out)
    write_tables([pa.Table.from_pandas(analysis.tests.assign(found=analysis.found()))], csv, ".csv")
    rich.print(analysis.table(top))
    log.info("wrote %s and %s", out, csv)


def explain(
    source: Input,
    model: ModelFolder = None,
    out: Annotated[Path | None, Option(help="A .html or .jsonl file.", show_default="stdout")] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object for each document.")] = False,
    ids: Annotated[list[str] | None, Option("--id", help="Only this document. Repeat for more.")] = None,
    toward: Annotated[str | None, Option(metavar="CLASS", show_default="the predicted class")] = None,
    top: Annotated[int, Option(min=1, help="EDUs, phrases and words to list.")] = 5,
    text_column: Column = None,
    id_column: Column = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Show which EDUs, phrases and words moved each prediction. This judges style; it checks no facts."""
    import rich

    if out:
        _check_out(out, source, {".jsonl": _RECORD, ".json": _RECORD} | ({} if as_json else {".html": _PAGE}))
    documents = _chosen(common.read(source, given, labelled=False, id=id_column, text=text_column), ids)
    as_page = out is not None and out.suffix.lower() == ".html"
    if as_page and len(documents) > 1 and documents.rows["text"].map(len).sum() > _PAGE_CHARACTERS:
        raise InputError(
            f"{len(documents)} documents of over {_PAGE_CHARACTERS:,} characters are too much for one page. "
            "Choose some with --id, or write a .jsonl file."
        )
    from herogeo.explanation import explain_documents, views

    loaded = common.load(model, parser, stanza_models, threads, device)
    explanations = explain_documents(loaded, documents, toward, show_progress=out is not None)
    if as_page:
        write_text([views.page(explanations, top)], out)
    elif out or as_json:
        write_text((json.dumps(explanation.record()) + "\n" for explanation in explanations), out)
    else:
        for explanation in explanations:
            rich.get_console().print(views.in_terminal(explanation, top), soft_wrap=True)
        print(views.NOTICE)
    if out:
        log.info("wrote %s", out)


def _check_out(out: Path, source: str, marks: dict[str, bytes]) -> None:
    if (mark := marks.get(out.suffix.lower())) is None:
        raise InputError(f"cannot write {out}: the name must end in {' or '.join(marks)}.")
    check_not_input(out, Path(source))
    check_replaceable(out, lambda path: mark in first_bytes(path))


def _chosen(documents: "Documents", ids: list[str] | None) -> "Documents":
    from data_pipeline.documents import some

    if not ids:
        return documents
    known = documents.rows["id"]
    if missing := sorted(set(ids) - set(known)):
        raise InputError(f"{documents.name} has no id {some(missing)}. Its ids are {some(known, 5)}.")
    return documents.where(known.isin(ids))
