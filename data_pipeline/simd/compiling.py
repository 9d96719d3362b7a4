"""How kernels are compiled, and where their machine code is kept.

This module alone reaches into numba's internals, which is why pyproject.toml bounds numba's version.
"""

import atexit
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, Popen
from types import SimpleNamespace
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

log = logging.getLogger(__name__)
#: What numba compiles for, after its own settings such as NUMBA_ENABLE_AVX: system, processor, features.
TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
_SOURCES = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
#: In seconds: how long to wait for a kernel that another process is compiling.
_LONGEST_WAIT = 60
#: The calls that `compile_ahead` was given, and whether each has been started.
_ahead: dict[tuple[Callable[..., None], tuple[Any, ...]], bool] = {}


def compiled(function: Callable[..., Any], helpers: tuple[str, ...] = (), **options: Any) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk.

    numba watches only the function's own file, so `helpers` names any other whose code is built into it.
    `options` go to `numba.njit`.
    """
    # The name gives each processor files of its own, so a shared cache cannot mix their code.
    function.__qualname__ += f"_{_digest(_SOURCES + helpers):x}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS | options)(function)
    saved = dispatcher._cache = _SharedCache(function)
    load_or_compile = dispatcher.compile

    def compile_and_unlock(signature: Any) -> Any:
        with global_compiler_lock, saved.locks:
            return load_or_compile(signature)

    dispatcher.compile = compile_and_unlock
    return dispatcher


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Mark a helper that compiled code may call. It must allocate nothing. Python can call it uncompiled."""
    return register_jitable(_nrt=False, **_OPTIONS | options)(function)


def compile_ahead(function: Callable[..., None], *arguments: bool) -> None:
    """Name a call of a module-level function that compiles kernels which this run will need later.

    If this process finds a kernel missing from the cache, another process makes the call meanwhile.
    """
    _ahead.setdefault((function, arguments), False)


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel that allocates nothing."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip numba's early passes over each function. Those over the whole kernel repeat them."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Optimise once. numba's other round only serves to drop reference counts from loops."""
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Code that is only ever linked into a kernel, and is optimised there.

    numba would optimise each helper and generate machine code for it, with all that it calls, which would be
    half of the first run's wait.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(Compiler):
    """numba's compiler, with the libraries above."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        flags = self.state.flags
        if flags.no_cpython_wrapper or not flags.nrt:
            library = _HelperLibrary if flags.no_cpython_wrapper else _KernelLibrary
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
        return super().compile_extra(function)


_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}


class _SharedCache(FunctionCache):
    """numba's cache, in which one process compiles a missing kernel while the others wait for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            super().__init__(function)
        except RuntimeError:  # numba can write neither beside the source nor in the user's home
            _use_temporary_folder()
            super().__init__(function)
        self.locks = ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        if found := super().load_overload(signature, context):
            return found
        from filelock import FileLock

        _announce()
        _start_ahead()
        lock = FileLock(Path(self.cache_path, f"{self._impl.filename_base}.lock"), timeout=_LONGEST_WAIT)
        with suppress(OSError, NotImplementedError):  # without the lock, work is repeated and no more
            self.locks.enter_context(lock)
        return super().load_overload(signature, context)


@cache
def _digest(files: tuple[str, ...]) -> int:
    return crc32(b"".join(Path(file).read_bytes() for file in files) + repr(TARGET).encode())


@cache
def _announce() -> None:
    log.info("compiling kernels for this processor. That takes some seconds, on the first run only.")


def _use_temporary_folder() -> None:
    """Keep kernels in a private folder until this process ends. Its workers inherit the setting."""
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="herogeo-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    numba.config.reload_config()
    log.warning("compiled kernels cannot be kept. To keep them, set NUMBA_CACHE_DIR to a writable folder.")


def _start_ahead() -> None:
    for function, arguments in [call for call, is_started in list(_ahead.items()) if not is_started]:
        _ahead[function, arguments] = True
        program = (
            f"import gc, sys; gc.disable(); sys.path[:] = {list(map(str, sys.path))!a}; "
            f"from {function.__module__} import {function.__name__} as run; run(*{arguments})"
        )
        # If that process fails, this one compiles the kernels when it needs them, and reports any error.
        with suppress(OSError):
            process = Popen([sys.executable, "-c", program], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            atexit.register(_stop, process)


def _stop(process: Popen[bytes]) -> None:
    process.kill()
    process.wait()
