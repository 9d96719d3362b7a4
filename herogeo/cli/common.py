"""The options and small steps that several commands share."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from data_pipeline.errors import InputError
from data_pipeline.storage.files import visible
from herogeo.recipes import ParserName

if TYPE_CHECKING:
    from data_pipeline.documents import Documents
    from herogeo.model.model import Model

log = logging.getLogger(__name__)

INPUT = "A table, a file of text or trees, a folder or .zip, a corpus, - for stdin, or a data set's name."
_CUTS = "What the text is cut into already: any of tokens (by spaces), sentences, edus (by lines)."
Input = Annotated[str, Argument(metavar="INPUT", help=INPUT)]
Column = Annotated[str | None, Option(help="The column, if it does not have the usual name.", metavar="NAME")]
TextColumn = Annotated[
    str | None, Option(metavar="A,B", help="The text's column, or several to join.", show_default="text")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The files' encoding.", show_default="detected")]
Labels = Annotated[
    str | None, Option(metavar="OLD=NEW,...", help="Rename classes, as in 0=fake,1=real, and drop the rest.")
]
Force = Annotated[bool, Option("--force", help="Replace an output that was changed, or is not herogeo's.")]
Given = Annotated[str | None, Option(metavar="A,B", help=_CUTS)]
Parser = Annotated[ParserName | None, Option(help="Parse the text with this.", show_default="builtin")]
OtherParser = Annotated[
    ParserName | None, Option(help="Parse the text with this.", show_default="as trained")
]
StanzaModels = Annotated[Path | None, Option(envvar="HEROGEO_STANZA", help="A folder of Stanza's models.")]
Units = Annotated[
    Literal["edu", "sentence"] | None, Option(help="The units of discourse.", show_default="edu")
]
Workers = Annotated[int | None, Option(min=1, help="Processes that parse.", show_default="one a core")]
Threads = Annotated[int | None, Option(min=1, help="Cores to use.", show_default="all")]
ModelFolder = Annotated[Path | None, Option(help="A folder that train wrote.", show_default="bundled")]
Device = Annotated[str, Option(help="A PyTorch device.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The random seed.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def read(
    source: str,
    given: str | None,
    *,
    labelled: bool = True,
    encoding: str | None = None,
    labels: str | None = None,
    **columns: str | None,
) -> "Documents":
    """Read a command's INPUT. `columns` has the values of `--id-column` as `id`, and so on."""
    from data_pipeline.readers import Columns, read_input

    cuts: list[Any] = [cut.strip() for cut in given.split(",")] if given else []
    if not set(cuts) <= {"tokens", "sentences", "edus"}:
        raise InputError(f"--given takes tokens, sentences or edus, with commas between; got {given!r}")
    return read_input(source, Columns(**columns), labelled, cuts, encoding=encoding, labels=labels)


def load(
    folder: str | Path | None,
    parser: ParserName | None,
    stanza: Path | None,
    threads: int | None,
    device: str,
) -> "Model":
    """Load a command's model, by default the bundled one, and apply `--threads`."""
    from herogeo.model.model import load

    use_threads(threads)
    return load(folder, parser=parser, stanza_models=stanza, device=device)


def mention_sample(documents: "Documents") -> None:
    """Say so if the documents are the bundled sample."""
    if "the bundled sample" in documents.name:
        log.info(
            "using the bundled sample: invented, model-written and model-labelled; its scores are no result"
        )


def use_threads(threads: int | None) -> None:
    """Apply `--threads`. With None, the usable cores are taken."""
    from herogeo.engines.threads import use_threads

    use_threads(threads)


def print_scores(scores: dict[str, Any], as_json: bool) -> None:
    """Print named scores as one JSON object, or a line for each."""
    if as_json:
        print(json.dumps(scores))
    else:
        print_table(scores.items())


def print_table(rows: Iterable[Iterable[Any]], headings: Sequence[str] = ()) -> None:
    """Print aligned columns, with floats to three decimals."""
    from rich.console import Console
    from rich.table import Table

    def cell(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(cell, value))}]"
        return f"{value:.3f}" if isinstance(value, float) else visible(str(value))

    table = Table(*headings, box=None, show_header=bool(headings), pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    Console(markup=False, highlight=False, width=200).print(table)


def expect_inference(threads: int | None, device: str) -> None:
    """Call this before PyTorch is imported. On a first run, spare cores then compile kernels meanwhile."""
    from herogeo import first_run

    if device == "cpu":
        first_run.expect_inference(threads)
