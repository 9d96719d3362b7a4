"""The command that reruns the papers' tables."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from herogeo.cli import common
from herogeo.cli.common import Device, Threads
from herogeo.reproduction.papers import TABLES

log = logging.getLogger(__name__)


def reproduce(
    tables: Annotated[list[str] | None, Argument(help=f"Of {', '.join(TABLES)}.", show_default="all")] = None,
    out: Annotated[Path, Option(help="Where corpora, checkpoints and results are kept.")] = Path(
        "reproduction"
    ),
    rows: Annotated[str, Option(metavar="A,B", help="Run only these rows.", show_default="all")] = "",
    data: Annotated[str, Option(metavar="A,B", help="Run on only these data sets.", show_default="all")] = "",
    sample: Annotated[bool, Option("--sample", help="Try it quickly, on the bundled sample.")] = False,
    vectors: Annotated[str | None, Option(help="builtin, glove, or a file.", show_default="glove")] = None,
    seeds: Annotated[int | None, Option(min=1, help="A row.", show_default="3 a variant, else 1")] = None,
    epochs: Annotated[int | None, Option(min=1, help="At most.", show_default="50")] = None,
    patience: Annotated[int | None, Option(min=0, help="Stop after this many epochs with no gain.")] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Documents a step.")] = None,
    lr: Annotated[float | None, Option(help="Adam's learning rate.", show_default="as printed")] = None,
    grid: Annotated[bool, Option("--grid", help="Try the paper's four rates; validation chooses.")] = False,
    run: Annotated[bool, Option(help="Do the missing runs, or only show what is there.")] = True,
    page: Annotated[Path | None, Option(help="A Markdown page whose marked tables are to be filled.")] = None,
    threads: Threads = None,
    device: Device = "cpu",
) -> None:
    """Rerun the papers' tables. Stop it at any time: the same command goes on where it was."""
    from herogeo.reproduction.folder import Folder
    from herogeo.reproduction.plan import Plan
    from herogeo.reproduction.tables import check_page, markdown, update

    plan = Plan(
        tables=tables or (),
        rows=rows.replace(",", " ").split(),
        data=data.replace(",", " ").split(),
        sample=sample,
        seeds=seeds,
        grid=grid,
        lr=lr,
        vectors=vectors,
        epochs=epochs,
        patience=patience,
        batch_size=batch_size,
    )
    folder = Folder(out, device)
    if page:
        check_page(page)
    if sample:
        log.info("the bundled sample is invented, model-written and model-labelled; its scores are no result")
    if run:
        common.use_threads(threads)
        folder.complete(plan.runs())
    results = folder.results()
    for name in tables or TABLES:
        print(f"## {name}\n\n{markdown(name, results, sample)}")
    if page:
        update(page, results)
