"""Finished runs in the user's cache, so that a comparison which is repeated or extended trains nothing twice.

A run's key covers the documents, the method's settings, the files that those name, and the code. What the
user's own code depends on cannot be known, so a method that holds any is never kept.
"""

import io
import logging
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pooch

from data_pipeline.storage.digests import bytes_digest, digest
from data_pipeline.storage.files import replacing
from herogeo.scoring.answers import Answers

log = logging.getLogger(__name__)
_OWN_PACKAGES = ("herogeo", "data_pipeline")
_LIBRARIES = ("numpy", "scipy", "sklearn", "torch", "transformers")


class Run(NamedTuple):
    """The result of training once."""

    answers: list[Answers]  #: for each set of test documents
    seconds: float


def method_key(method: object) -> str | None:
    """A digest of a method and of the code that runs it, or None if that cannot be vouched for."""
    pickler = _Describer(content := io.BytesIO())
    # Without pickle's memo, the bytes do not depend on which equal values are one object.
    pickler.fast = True
    try:
        pickler.dump(method)
    except (pickle.PicklingError, OSError, TypeError, AttributeError, ValueError, RecursionError):
        return None
    return digest(bytes_digest(content.getvalue()), _code_digest())


def load_run(key: str) -> Run | None:
    """The run that was kept under this key, if there is one and it is whole."""
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), _file(key).open("rb") as file:
        kept = np.load(file)
        flags = enumerate(kept["are_probabilities"].tolist())
        answers = [Answers(kept[f"predicted{n}"], kept[f"scores{n}"], flag) for n, flag in flags]
        return Run(answers, float(kept["seconds"]))
    return None


def keep_run(key: str, run: Run) -> None:
    """Store a run. A cache that cannot be written does not stop the comparison."""
    arrays: dict[str, Any] = {"are_probabilities": [answers.are_probabilities for answers in run.answers]}
    for number, answers in enumerate(run.answers):
        arrays |= {f"predicted{number}": answers.predicted, f"scores{number}": answers.scores}
    try:
        with replacing(_file(key)) as staged:
            np.savez(staged, seconds=run.seconds, **arrays)
    except OSError as error:
        log.warning("this run is not kept for later: %s", error)


def _file(key: str) -> Path:
    return Path(pooch.os_cache("herogeo")) / "runs" / f"{key}.npz"


class _Describer(pickle.Pickler):
    """Pickles a method only to hash it. Classes, functions and paths stand with the state of their files."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, type | FunctionType):
            file = getattr(sys.modules.get(value.__module__), "__file__", None)
            if "<" in value.__qualname__ or not _is_library(value.__module__, file):
                raise pickle.PicklingError(f"{value} is the user's own code")
            return digest(value.__module__, value.__qualname__, _stamps([Path(file)] if file else []))
        if isinstance(value, str | Path) and os.path.exists(value):  # noqa: PTH110 (it never raises)
            path = Path(value).resolve()
            return digest(str(value), _stamps(sorted(path.iterdir()) if path.is_dir() else [path]))
        return None


def _is_library(module: str, file: str | None) -> bool:
    package = module.partition(".")[0]
    is_installed = package != "__main__" and bool(
        {"site-packages", "dist-packages"} & set(Path(file or "").parts)
    )
    return is_installed or package in _OWN_PACKAGES or package in sys.stdlib_module_names


@cache
def _code_digest() -> str:
    """A digest of herogeo and its libraries. It is computed once, like the imports of that code."""
    specs = {name: find_spec(name) for name in (*_OWN_PACKAGES, *_LIBRARIES)}
    origins = {name: Path(spec.origin) for name, spec in specs.items() if spec and spec.origin}
    own_files = [file for name in _OWN_PACKAGES for file in _source_files(origins[name].parent)]
    return digest(_stamps([*origins.values(), *own_files]))


def _source_files(package: Path) -> list[Path]:
    """A package's code and weights, without what Python and numba compile from them."""
    return sorted(file for suffix in ("py", "json", "safetensors") for file in package.rglob(f"*.{suffix}"))


def _stamps(files: list[Path]) -> list[tuple[str, int, int]]:
    """Each file's name, size and time of change."""
    return [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
