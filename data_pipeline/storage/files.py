"""Local and remote files that appear whole or not at all, and that are reported when damaged."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from safetensors import SafetensorError

from data_pipeline.errors import InputError, lack_of_space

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
    """Move a file within one file system, over any file that is at `target`."""
    if isinstance(source, Path):
        source.replace(target)
    else:
        source.fs.mv(source.path, target.path)


def make_folder(folder: Any) -> None:
    """Make a folder and those above it. An object store's bucket must be there already."""
    if str(folder).startswith(("http://", "https://")):
        raise InputError(f"cannot write to {folder}: a web address can only be read.")
    if not isinstance(folder, Path) and folder.drive and not folder.fs.exists(folder.drive):
        raise InputError(f"cannot write to {folder}: there is no bucket {folder.drive}, or no access to it.")
    folder.mkdir(parents=True, exist_ok=True)


def remove_folder(folder: Any) -> None:
    """Delete a local or remote folder with all that is in it."""
    if isinstance(folder, Path):
        shutil.rmtree(folder)
    elif folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, which is written to and not replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a local path for a file or folder, which takes the place of `target` if the block ends well.

    Nothing is checked first. For a file that a user named, see `outputs.writing`.
    """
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
        try:
            yield Path(staging, target.name)
        except Exception as error:
            if full := lack_of_space(error):
                raise OSError(full.errno, full.strerror, str(target)) from error
            raise
        Path(staging, target.name).replace(target)


def write_text(pieces: Iterable[str], out: Path) -> None:
    """Write pieces of text as UTF-8, in place of any file that is there. See `replacing`."""
    with replacing(out) as path, path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def visible(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def check_unused(folder: Path) -> None:
    """Fail now, not after the work, if a new folder cannot be made here."""
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} exists, and is never overwritten. Choose another --out, or delete it.")
    make_folder(folder.parent)
    if isinstance(folder, Path):
        TemporaryDirectory(dir=folder.parent).cleanup()


@contextmanager
def opening(what: str, remedy: str) -> Iterator[None]:
    """Report any failure to read one of herogeo's own files as damage to `what`, with the `remedy`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{what} is damaged ({error!r:.200}). {remedy}") from error


def read_versioned(file: Path, newest: int) -> dict[str, Any]:
    """The content of a JSON file, whose `format` number must be at most `newest`."""
    content = json.loads(file.read_text("utf-8"))
    if content["format"] > newest:
        raise InputError(
            f"{file.parent} has format {content['format']}, from a newer herogeo. Upgrade herogeo."
        )
    return content
