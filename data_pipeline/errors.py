"""The exception for a user's mistake, and the failures that need a plain message."""

import errno
import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

_LACK_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """A mistake whose message names the cause and the remedy. A command prints it without a traceback."""


def need(module: str, extra: str) -> Any:
    """Import and return a module that only one of herogeo's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module} ({error}). Install herogeo with its [{extra}] extra."
        ) from error


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, the one during which it was raised, and so on."""
    while error is not None:
        yield error
        error = error.__context__


def lack_of_space(error: BaseException) -> OSError | None:
    """The full disk, quota or limit on a file's size behind an exception, if there is one."""
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.errno in _LACK_OF_SPACE:
            return cause
        # safetensors has an exception of its own, which holds only the system's message.
        for code in () if isinstance(cause, InputError) else _LACK_OF_SPACE:
            if os.strerror(code) in str(cause):
                return OSError(code, os.strerror(code))
    return None
