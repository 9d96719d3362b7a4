"""The command line. A command reads its options, calls the library and prints.

Each command imports what it needs when it runs, so that `--help` and a mistyped option answer at once.
"""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable

import typer

from data_pipeline.errors import InputError, lack_of_space
from herogeo.cli import answers, curves, doctor, pretraining, reports, reproduce, scoring, training, trees
from herogeo.cli.interrupts import reliable_interrupts

log = logging.getLogger(__name__)
app = typer.Typer(
    help="HERO: parse documents into trees of discourse and syntax, then classify and embed them by style.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _register(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(command)


_register("The main job", trees.preprocess, training.train, pretraining.pretrain, scoring.evaluate)
_register("The main job", answers.predict, answers.embed)
_register("Looking inside", trees.parse, reports.explain, reports.analyze, curves.curves)
_register("Studies", scoring.compare, reproduce.reproduce)
_register("The built-in parser", trees.train_parser, trees.score_parser)
_register("This installation", doctor.doctor)


def main() -> None:
    """Run the command line. A mistake or a failure of the system ends it with one message and status 1."""
    try:
        with reliable_interrupts():
            _prepare_process()
            try:
                app(prog_name="herogeo")
            finally:
                sys.stdout.flush()
    except Exception as error:
        if full := lack_of_space(error):
            where = f"cannot write {full.filename}" if full.filename else "cannot write"
            log.error("%s: %s. Make room, and run the command again.", where, full.strerror)
        elif isinstance(error, InputError | OSError):
            log.error("%s", error)
        else:
            raise
        _drop_unwritable_output()
        sys.exit(1)


def _prepare_process() -> None:
    from data_pipeline.jobs.progress import show_notices

    # PyTorch's idle threads would otherwise spin on the cores that the fused engine needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Arrow's own allocator keeps what it has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # While it compiles, numba would colour thousands of messages that it never shows.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    # A thread that comes back from a kernel would wait 5 ms for one that runs Python, and leave a core idle.
    sys.setswitchinterval(0.0003)
    # Importing PyTorch makes a million objects that live to the end. Collecting them takes half a second.
    gc.set_threshold(200_000)
    atexit.register(_skip_the_last_collection)
    show_notices()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]


def _drop_unwritable_output() -> None:
    """Python flushes standard output again as it exits, and would report the same failure as a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # Triton would report its frozen objects as leaks.
        gc.freeze()
