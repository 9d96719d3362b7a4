"""The commands that write a report."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from data_pipeline.errors import InputError
from herogeo.cli import common
from herogeo.cli.common import Column, Device, Given, Input, ModelFolder, OtherParser, StanzaModels, Threads

if TYPE_CHECKING:
    from data_pipeline.documents import Documents

log = logging.getLogger(__name__)
#: A page takes about 30 bytes for each character of text.
_PAGE_CHARACTERS = 2_000_000


def analyze(
    source: Input,
    out: Annotated[Path, Option(help="The report. A .csv is written beside it.")] = Path("analysis.html"),
    figure: Annotated[Path | None, Option(help="Draw the largest differences: .svg or .pdf.")] = None,
    table: Annotated[Path | None, Option(help="Write the largest differences: .csv, .md or .tex.")] = None,
    top: Annotated[int, Option(min=1, help="How many differences count as the largest.")] = 15,
    embeddings: Annotated[bool, Option("--embeddings", help="Plot the bundled model's embeddings.")] = False,
    model: Annotated[Path | None, Option(help="Plot this model's embeddings.")] = None,
    text_column: common.TextColumn = None,
    label_column: Column = None,
    id_column: Column = None,
    group_column: Column = None,
    labels: common.Labels = None,
    encoding: common.Encoding = None,
    given: Given = None,
    parser: common.Parser = None,
    stanza_models: StanzaModels = None,
    units: common.Units = None,
    workers: common.Workers = None,
    force: common.Force = False,
) -> None:
    """Test how the classes differ in the shapes and labels of their trees."""
    import rich

    from data_pipeline.parsing import Parsing
    from data_pipeline.storage.outputs import write_output
    from herogeo.analysis import analyze
    from herogeo.analysis.plots import FIGURE_SUFFIXES
    from herogeo.output.result_tables import RESULT_SUFFIXES, write_table

    _check_out(out, (".html",), source, force)
    _check_out(csv := out.with_suffix(".csv"), (".csv",), source, force)
    _check_out(figure, FIGURE_SUFFIXES, source, force)
    _check_out(table, RESULT_SUFFIXES, source, force)
    if table and table.resolve() == csv.resolve():
        raise InputError(f"{csv} is where every test is written. Choose another name for --table.")
    if units and (embeddings or model):
        raise InputError("a model has the text parsed into the units that it knows. Leave out --units.")
    columns = {"id": id_column, "text": text_column, "label": label_column, "group": group_column}
    documents = common.read(source, given, labelled=True, encoding=encoding, labels=labels, **columns)
    common.mention_sample(documents)
    loaded = common.load(model, parser, stanza_models, workers, "cpu") if embeddings or model else None
    parsing = Parsing(parser, units, stanza_models)
    report = analyze(documents, loaded, parsing=parsing, workers=workers, show_progress=True)
    write_output([report.html(top)], out, force)
    write_table(report.all_tests(), csv, force)
    if figure:
        report.save_figure(figure, top, force)
    if table:
        write_table(report.largest(top), table, force)
    rich.print(report.table(top))
    log.info("wrote %s", ", ".join(str(path) for path in (out, csv, figure, table) if path))


def explain(
    source: Input,
    model: ModelFolder = None,
    out: Annotated[Path | None, Option(help="A .html or .jsonl file.", show_default="stdout")] = None,
    as_json: Annotated[bool, Option("--json", help="Print a JSON object for each document.")] = False,
    ids: Annotated[list[str] | None, Option("--id", help="Only this document. Repeat for more.")] = None,
    toward: Annotated[str | None, Option(metavar="CLASS", show_default="the predicted class")] = None,
    top: Annotated[int, Option(min=1, help="Passages, phrases and words to list on each side.")] = 5,
    text_column: common.TextColumn = None,
    id_column: Column = None,
    encoding: common.Encoding = None,
    given: Given = None,
    parser: OtherParser = None,
    stanza_models: StanzaModels = None,
    threads: Threads = None,
    device: Device = "cpu",
    force: common.Force = False,
) -> None:
    """Show which passages, phrases and words moved each prediction. This judges style; it checks no facts."""
    import rich

    from data_pipeline.storage.outputs import write_output

    _check_out(out, (".jsonl", ".json") if as_json else (".html", ".jsonl", ".json"), source, force)
    documents = common.read(source, given, labelled=False, encoding=encoding, id=id_column, text=text_column)
    documents = _chosen(documents, ids)
    as_page = out is not None and out.suffix.lower() == ".html"
    if as_page and len(documents) > 1 and documents.rows["text"].map(len).sum() > _PAGE_CHARACTERS:
        raise InputError(
            f"{len(documents)} documents of over {_PAGE_CHARACTERS:,} characters are too much for one page. "
            "Choose some with --id, or write a .jsonl file."
        )
    from herogeo.explanation import explain_documents, views

    loaded = common.load(model, parser, stanza_models, threads, device)
    name = str(model or "bundled")
    explanations = explain_documents(
        loaded, documents, toward, show_progress=out is not None, model_name=name
    )
    if as_page:
        write_output([views.page(explanations, top)], out, force)
    elif out or as_json:
        write_output((json.dumps(explanation.record()) + "\n" for explanation in explanations), out, force)
    else:
        for explanation in explanations:
            rich.get_console().print(views.in_terminal(explanation, top), soft_wrap=True)
        print(views.FOOTNOTE)
    if out:
        log.info("wrote %s", out)


def _check_out(out: Path | None, suffixes: tuple[str, ...], source: str, force: bool) -> None:
    """Refuse an output of the wrong kind, or one that may not be replaced, before any work is done."""
    from data_pipeline.storage.outputs import check_output

    if out and out.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {out}: the name must end in {' or '.join(suffixes)}.")
    check_output(out, force, source)


def _chosen(documents: "Documents", ids: list[str] | None) -> "Documents":
    from data_pipeline.documents import some

    if not ids:
        return documents
    known = documents.rows["id"]
    if missing := sorted(set(ids) - set(known)):
        raise InputError(f"{documents.name} has no id {some(missing)}. Its ids are {some(known, 5)}.")
    return documents.where(known.isin(ids))
