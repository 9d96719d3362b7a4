"""A hidden folder beside an output, where a run keeps its finished shards until all are there."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from data_pipeline.errors import InputError
from data_pipeline.storage.digests import bytes_digest, path_digest
from data_pipeline.storage.files import make_folder, remove_folder

LOCK = "lock"


class Staging:
    """A run's finished shards. A file's name has the digest of its bytes, which exposes one cut short."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._earlier = {path.stem: path for path in folder.glob("*.*")}

    def find(self, key: str) -> Path | None:
        """The file of the shard with this key, if an earlier run finished it."""
        path = self._earlier.get(key)
        if path and path.suffix != f".{path_digest(path)}":
            path.unlink()
            return None
        return path

    def keep(self, key: str, content: bytes) -> Path:
        """Save a finished shard, and return its file."""
        path = self.folder / f"{key}.{bytes_digest(content)}"
        path.write_bytes(content)
        return path


def work_folder(out: Path) -> Path:
    """The hidden folder beside `out` in which an unfinished run keeps its work."""
    target = out.resolve()
    return target.with_name(f".{target.name}.herogeo")


@contextmanager
def staging(folder: Path, out: Path) -> Iterator[Staging]:
    """Lock the work `folder` of the output `out`. It stays only if the block fails after keeping a shard."""
    make_folder(folder)
    # The system frees this lock when its holder dies. An object store has nothing like it.
    lock = FileLock(folder / LOCK, blocking=False) if isinstance(folder, Path) else nullcontext()
    try:
        with lock:
            finished = False
            try:
                yield Staging(folder)
                finished = True
            finally:
                with suppress(OSError):  # Windows and NFS hold on to an open lock file
                    if finished or not any(folder.glob("*.*")):
                        remove_folder(folder)
    except Timeout:
        raise InputError(f"another run is writing {out}. Wait for it, or choose another --out.") from None


def is_busy(folder: Path) -> bool:
    """Whether a live run is using this folder."""
    with suppress(Timeout), FileLock(folder / LOCK, blocking=False) if folder.is_dir() else nullcontext():
        return False
    return True
