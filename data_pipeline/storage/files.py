"""Our own files. They appear whole or not at all, and say so when they are damaged."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from safetensors import SafetensorError

from data_pipeline.errors import InputError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_URL = re.compile(r"([a-z]\w*::)*[a-z][\w+.-]+://")


def location(name: str | Path) -> Path:
    """A local path, or for a URL such as `s3://bucket/corpus` a `UPath`, which has the same methods."""
    if not (isinstance(name, str) and _URL.match(name)):
        return Path(name) if isinstance(name, str) else name
    from upath import UPath

    try:
        path = UPath(name)
        path.fs  # noqa: B018 (fails now if the protocol's package is missing)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open {name}: {error}") from error
    return Path(path.path) if path.protocol in ("file", "local") else cast(Path, path)


def move(source: Any, target: Any) -> None:
    """Within one file system, and over any file that is there."""
    if isinstance(source, Path):
        source.replace(target)
    else:
        source.fs.mv(source.path, target.path)


def make_folder(folder: Any) -> None:
    """Make a folder and those above it. An object store's bucket must be there already."""
    if not isinstance(folder, Path) and folder.drive and not folder.fs.exists(folder.drive):
        raise InputError(f"cannot write to {folder}: there is no bucket {folder.drive}, or no access to it.")
    folder.mkdir(parents=True, exist_ok=True)


def remove_folder(folder: Any) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder)
    elif folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and not replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A local path to write to, which takes the place of `target` if the block ends well."""
    if is_stream(target):
        yield target
        return
    if not isinstance(target, Path):
        make_folder(target.parent)
        with TemporaryDirectory() as staging:
            yield Path(staging, target.name)
            target.fs.put(str(Path(staging, target.name)), target.path, recursive=True)
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as staging:
        yield Path(staging, target.name)
        Path(staging, target.name).replace(target)


def write_text(pieces: Iterable[str], out: Path | None) -> None:
    """To a file, or to standard output."""
    if out is None:
        sys.stdout.writelines(map(visible, pieces) if sys.stdout.isatty() else pieces)
        return
    with replacing(out) as path, path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def visible(text: str) -> str:
    """With control characters spelt out, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def check_unused(folder: Path) -> None:
    """Fail now, not after the work, if a new folder cannot be made here."""
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} exists, and is never overwritten. Choose another --out, or delete it.")
    if isinstance(folder, Path):
        folder.parent.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=folder.parent).cleanup()


def check_replaceable(out: Path, made_here: Callable[[Path], bool]) -> None:
    """Only an empty file, or one that herogeo made, is replaced."""
    if out.is_dir() or (out.is_file() and out.stat().st_size and not made_here(out)):
        raise InputError(
            f"{out} exists, and is not an output of this kind. Choose another --out, or delete it."
        )


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def check_not_input(out: Path | None, source: Path) -> None:
    if out and type(out) is type(source) and out.is_file() and out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--out {out} would overwrite the input. Choose another name.")


@contextmanager
def opening(what: str, remedy: str) -> Iterator[None]:
    """Whatever goes wrong in reading something that we wrote means that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{what} is damaged ({error!r:.200}). {remedy}") from error


def read_versioned(file: Path, newest: int) -> dict[str, Any]:
    content = json.loads(file.read_text("utf-8"))
    if content["format"] > newest:
        raise InputError(
            f"{file.parent} has format {content['format']}, from a newer herogeo. Upgrade herogeo."
        )
    return content
