"""Writing a file or a folder so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from data_pipeline.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `target` if the block ends well."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as staging:
        yield Path(staging, target.name)
        Path(staging, target.name).replace(target)


def check_unused(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(
            f"{folder} exists already, and is never overwritten. Choose another --out, or delete it."
        )
