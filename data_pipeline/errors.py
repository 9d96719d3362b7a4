"""The one exception that a user's mistake raises."""

from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Its message names the cause and the remedy. The command line prints it without a traceback."""


def need(module: str, extra: str) -> Any:
    """Import a library that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module} ({error}). Install herogeo with its [{extra}] extra."
        ) from error
