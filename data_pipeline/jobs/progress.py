"""Progress bars and notices, on standard error."""

import logging

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from data_pipeline.storage.files import visible

_console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def progress_bar(shown: bool = True) -> Progress:
    """A rich progress bar that notices print above. It draws nothing unless `shown`."""
    clock = TimeRemainingColumn(elapsed_when_finished=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), clock
    return Progress(*columns, console=_console, disable=not shown, redirect_stdout=False)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "")
        _console.print(prefix + visible(record.getMessage()))


def show_notices() -> None:
    """Print both packages' log messages above any progress bar."""
    for package in ("data_pipeline", "herogeo"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.handlers = [_Notices()]
