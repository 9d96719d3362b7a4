"""The command that shows a model's learning curves."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herogeo.cli import common
from herogeo.cli.common import Force
from herogeo.cli.options import MODEL_HELP

log = logging.getLogger(__name__)
_OUT_HELP = "A table (.csv, .md, .tex) or a plot (.png, .svg, .pdf). Repeat for more."


def curves(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    out: Annotated[list[Path] | None, Option(help=_OUT_HELP)] = None,
    force: Force = False,
) -> None:
    """Show a model's training loss and validation scores, epoch by epoch."""
    from data_pipeline.storage.outputs import check_output
    from data_pipeline.storage.table_files import checked_suffix
    from herogeo.output.curves import CURVE_SUFFIXES, learning_curves, write_curves

    for path in out or []:
        checked_suffix(path, CURVE_SUFFIXES)
        check_output(path, force)
    from herogeo.model.model import load

    table = learning_curves(load(model))
    common.print_table(table.fillna("").itertuples(index=False), list(table.columns))
    for path in out or []:
        write_curves(table, path, force)
        log.info("wrote %s", path)
