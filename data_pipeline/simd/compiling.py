"""How kernels are compiled, and where their machine code is kept.

This module alone reaches into numba's internals, which is why pyproject.toml bounds numba's version.
"""

import atexit
import gc
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, Popen
from types import SimpleNamespace
from typing import Any
from zlib import crc32

import numba
from llvmlite import binding as llvm
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import infer_global

log = logging.getLogger(__name__)
#: What numba compiles for, after its own settings such as NUMBA_ENABLE_AVX: system, processor, features.
TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
_SOURCES = tuple(sorted(map(str, Path(__file__).parent.glob("*.py"))))
#: In seconds: how long to wait for a kernel that another process is compiling.
_LONGEST_WAIT = 60
_OUT_OF_LINE = set[str]()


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
        with global_compiler_lock, saved.held:
            return load_or_compile(signature)

    dispatcher.compile = compile_and_unlock
    return dispatcher


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Mark a helper that compiled code may call. It must allocate nothing. Python can call it uncompiled."""
    # `register_jitable` would compile it again for each caller's options.
    options.update(_nrt=False, no_cpython_wrapper=True)
    options.setdefault("forceinline", False)  # or it would take over that of its first caller
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    infer_global(function, numba.types.Dispatcher(dispatcher))
    vars(function)["dispatcher"] = dispatcher  # numba holds it only weakly.
    return function


def out_of_line(function: Callable[..., Any]) -> Any:
    """`kernel`, for a large helper with many callers, each of which would otherwise compile a copy."""
    _OUT_OF_LINE.add(function.__qualname__)
    return kernel(function)


def compile_ahead(calls: Sequence[str], spare_cores: Callable[[], int]) -> None:
    """Have other processes compile kernels that this run will need later, unless that was done before.

    Each call is the `module:function` that compiles some. If a process fails, this one compiles its kernels
    when it needs them, and reports any error.
    """
    modules = (find_spec(call.partition(":")[0]) for call in calls)
    times = [Path(module.origin).stat().st_mtime for module in modules if module and module.origin]
    stamp = repr([calls, times, _digest(_SOURCES)])
    mark = Path(_SharedCache(compile_ahead).cache_path, f"ahead_{crc32(stamp.encode()):x}")
    if mark.exists():
        return
    with suppress(OSError):
        mark.touch(exist_ok=False)
        count = min(spare_cores(), len(calls))
        for first in range(count):
            program = (
                f"import gc, pkgutil, sys; gc.disable(); sys.path[:] = {list(map(str, sys.path))!a}\n"
                f"for call in {calls[first::count]!a}: pkgutil.resolve_name(call)()"
            )
            process = Popen([sys.executable, "-c", program], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            atexit.register(_stop, process)


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel that allocates nothing."""

    def _optimize_functions(self, module: Any) -> None:
        """Skip numba's early passes over each function. Those over the whole kernel repeat them."""
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._link_callees(self._final_module)
        self._linking_libraries.clear()
        super().finalize()

    def _link_callees(self, module: Any) -> None:
        """Link all that this calls, once each. numba would copy it again at each level of callers."""
        libraries = list(dict.fromkeys(self._linking_libraries))
        for library in libraries:
            if isinstance(library, _HelperLibrary):
                module.link_in(library._final_module, preserve=True)
                callees = dict.fromkeys(library._linking_libraries)
                libraries += [one for one in callees if one not in libraries]
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)

    def _optimize_final_module(self) -> None:
        """Optimise once. numba's other round only serves to drop reference counts from loops."""
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        # Most loops are over a few registers. Unrolled, they take longer both to compile and to run.
        tuning.loop_vectorization, tuning.slp_vectorization, tuning.loop_unrolling = True, False, False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Code that is only ever linked into a kernel, and is optimised there.

    numba would optimise each helper and generate machine code for it, with all that it calls, which would be
    half of the first run's wait.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if self.name in _OUT_OF_LINE else ():
            if function.blocks and not function.linkage:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def finalize(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """For a caller that numba's own library compiles."""
        self._link_callees(module := self._final_module.clone())
        return module


class _Flags(Flags):
    """numba looks up every operator by the flags in force, and its own way to compare them is slow."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flags) and self._values == other._values

    def __hash__(self) -> int:
        return 0


class _Compiler(Compiler):
    """numba's compiler, with the libraries above."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        flags = self.state.flags = _Flags(self.state.flags)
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
        #: What is undone once a missing kernel has been compiled.
        self.held = ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        if found := super().load_overload(signature, context):
            return found
        from filelock import FileLock

        _announce()
        if gc.isenabled():  # Collecting would visit all of PyTorch's objects, again and again.
            gc.disable()
            self.held.callback(gc.enable)
        lock = FileLock(Path(self.cache_path, f"{self._impl.filename_base}.lock"), timeout=_LONGEST_WAIT)
        with suppress(OSError, NotImplementedError):  # without the lock, work is repeated and no more
            self.held.enter_context(lock)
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


def _stop(process: Popen[bytes]) -> None:
    process.kill()
    process.wait()
