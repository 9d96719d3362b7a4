"""Progress bars and notices, on standard error."""

import logging

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def progress_bar(shown: bool = True) -> Progress:
    columns = (
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    return Progress(
        *columns, console=_console, disable=not shown, redirect_stdout=False, refresh_per_second=4
    )


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "")
        # A user's id or text must not steer the terminal.
        _console.print(
            prefix
            + "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in record.getMessage())
        )


def show_notices() -> None:
    """Print both packages' log messages above any progress bar."""
    for package in ("data_pipeline", "herogeo"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [_Notices()]
