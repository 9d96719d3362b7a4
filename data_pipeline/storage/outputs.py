"""The one rule for a user's `--out`: replace only what herogeo wrote and nobody has changed, unless forced.

Beside each output lies a hidden receipt with the digest of what was written. A file is herogeo's, and
unchanged, if its digest is on that receipt.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from data_pipeline.errors import InputError
from data_pipeline.storage.digests import path_digest
from data_pipeline.storage.files import is_stream, location, move, replacing, visible


def check_output(out: Path | None, force: bool = False, source: str | Path | None = None) -> None:
    """Refuse an output that may not be written. Commands call this before their work, to fail early.

    Args:
        out: The file to write. None stands for standard output.
        force: Whether to replace a file that herogeo did not write, or that has been changed.
        source: The command's input. No part of it is replaced, even with `force`.
    """
    if out is None or is_stream(out):
        return
    if source is not None and _is_part_of(out, location(source)):
        raise InputError(f"--out {out} would overwrite the input. Choose another name.")
    if out.is_dir():
        raise InputError(f"{out} exists, and is a folder. Choose another --out.")
    if not force and out.is_file() and out.stat().st_size and not _receipted_digest(out):
        cause = "has been changed since herogeo wrote it" if _receipt(out).is_file() else "is not herogeo's"
        raise InputError(f"{out} exists, and {cause}. Choose another --out, or replace it with --force.")


@contextmanager
def writing(out: Path, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same name as `out`. If the block ends well, that file becomes `out`.

    The rule is checked before the block and again after it, since hours may lie between.
    """
    check_output(out, force)
    with replacing(out) as staged:
        yield staged
        if not is_stream(out):
            _sign(staged, out, force)


def move_to_output(finished: Path, out: Path, force: bool = False) -> None:
    """Make a finished file the output, under the same rule. Both must be on one file system."""
    _sign(finished, out, force)
    move(finished, out.resolve())


def write_output(pieces: Iterable[str], out: Path | None, force: bool = False) -> None:
    """Write pieces of text to `out` as UTF-8, or to standard output if `out` is None."""
    if out is None:
        sys.stdout.writelines(map(visible, pieces) if sys.stdout.isatty() else pieces)
        return
    with writing(out, force) as path, path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)


def _sign(finished: Path, out: Path, force: bool) -> None:
    """Write the receipt. It lists the earlier output too, which stays if the run is killed just now."""
    check_output(out, force)
    digests = dict.fromkeys([path_digest(finished), _receipted_digest(out)])
    with replacing(_receipt(out)) as staged:
        staged.write_text("".join(f"{digest}\n" for digest in digests if digest), "ascii")


def _receipt(out: Path) -> Path:
    target = out.resolve()
    return target.with_name(f".{target.name}.digest")


def _receipted_digest(out: Path) -> str | None:
    """The digest of `out`, if its receipt lists it."""
    if not (out.is_file() and _receipt(out).is_file()):
        return None
    digest = path_digest(out)
    return digest if digest.encode() in _receipt(out).read_bytes().split() else None


def _is_part_of(out: Path, source: Path) -> bool:
    return type(out) is type(source) and out.is_file() and out.resolve().is_relative_to(source.resolve())
