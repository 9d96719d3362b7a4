"""The command line. A command reads its options, calls the library and prints.

Each imports what it needs when it runs, so that `--help` and a mistyped option answer at once.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable

import typer

from data_pipeline.errors import InputError
from herogeo.cli import answers, reports, reproduce, scoring, training, trees

app = typer.Typer(
    help="HERO: parse documents into trees of discourse and syntax, then classify and embed them by style.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "The main job": [trees.preprocess, training.train, scoring.evaluate, answers.predict, answers.embed],
    "Looking inside": [trees.parse, reports.explain, reports.analyze],
    "Studies": [scoring.compare, reproduce.reproduce],
    "The built-in parser": [trees.train_parser, trees.score_parser],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    from data_pipeline.jobs.progress import show_notices

    # PyTorch's idle threads would otherwise spin on the cores that the fused engine needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Arrow's own allocator keeps what it has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Importing PyTorch makes a million objects that live to the end. Collecting them takes half a second.
    gc.set_threshold(200_000)
    atexit.register(_skip_the_last_collection)
    show_notices()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app(prog_name="herogeo")
    except (InputError, OSError) as error:
        logging.getLogger(__name__).error("%s", error)
        sys.exit(1)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # which would report its objects as leaks
        gc.freeze()
