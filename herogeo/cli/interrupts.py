"""Ctrl-C that cannot be lost.

Python raises `KeyboardInterrupt` in whatever code is running. If that is a finaliser, a callback from C or
an import that tries alternatives, the exception is dropped, or turned into another. PyTorch's start-up is
full of such places.
"""

import _thread
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from data_pipeline.errors import causes

_SECONDS_BETWEEN_REPEATS = 0.1


@contextmanager
def reliable_interrupts() -> Iterator[None]:
    """Repeat a Ctrl-C until the block ends. Whatever exception then ends it, the exit status is 130."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # A background job ignores Ctrl-C.
        yield
        return
    handler, earlier_hook = _Handler(), sys.unraisablehook

    def hide_dropped_interrupts(dropped: Any) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            earlier_hook(dropped)

    sys.unraisablehook = hide_dropped_interrupts
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    except BaseException:
        if handler.pressed:
            sys.exit(128 + signal.SIGINT)
        raise
    finally:
        handler.finished = True
        sys.unraisablehook = earlier_hook
        if not handler.pressed:  # Otherwise a last repeat may be on its way, and the handler must take it.
            signal.signal(signal.SIGINT, signal.default_int_handler)


class _Handler:
    def __init__(self) -> None:
        self.pressed = False
        self.finished = False
        self._is_repeat = False

    def __call__(self, *_: object) -> None:
        is_repeat = self._is_repeat
        self._is_repeat = False
        if not self.pressed:
            self.pressed = True
            _thread.start_new_thread(self._repeat, ())  # `threading` takes locks, which a handler must not.
        # A repeat leaves the clean-up alone. The user's own second Ctrl-C stops that too.
        is_cleaning_up = any(isinstance(error, KeyboardInterrupt) for error in causes(sys.exception()))
        if not (is_repeat and (is_cleaning_up or self.finished)):
            raise KeyboardInterrupt

    def _repeat(self) -> None:
        time.sleep(_SECONDS_BETWEEN_REPEATS)
        while not self.finished:
            self._is_repeat = True
            _thread.interrupt_main()
            time.sleep(_SECONDS_BETWEEN_REPEATS)
