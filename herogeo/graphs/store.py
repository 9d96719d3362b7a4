"""A processed data set on disk: one memory-mapped Arrow file, with a row a graph."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import pyarrow as pa
from filelock import FileLock

from data_pipeline.errors import InputError
from data_pipeline.storage.files import opening, replacing

_CHUNK_BYTES = 8_000_000
_REMEDY = "Open the data set again with force_reload=True."


class Entry(NamedTuple):
    row: int  #: in the corpus
    id: str
    label: str
    split: str
    content: bytes


_SCHEMA = pa.schema(
    zip(
        (*Entry._fields, "checksum"),
        (pa.int64(), pa.string(), pa.string(), pa.string(), pa.large_binary(), pa.uint32()),
        strict=True,
    )
)
#: Yields the entries, and meanwhile fills a dict with JSON values that belong to all of them.
Producer = Callable[[dict[str, Any]], Iterable[Entry]]


class Store:
    """`stamp` stands for all that the file was made from. An open store outlives its file's replacement."""

    def __init__(self, file: Path, stamp: str) -> None:
        self.file, self.stamp = file, stamp
        with opening(str(file), _REMEDY):
            reader = pa.ipc.open_file(pa.memory_map(str(file)))
            if reader.schema.metadata[b"stamp"].decode() != stamp:
                raise InputError(f"the data set's input has changed since it was opened. {_REMEDY}")
            last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
            self.shared: dict[str, Any] = json.loads(last.custom_metadata["shared"])
            self.table = reader.read_all()
        self._columns = self.table.columns

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, place: int) -> Entry:
        *values, checksum = (column[place].as_py() for column in self._columns)
        # Compiled code walks what is read here.
        if crc32(values[-1]) != checksum:
            raise InputError(f"{self.file} is damaged. {_REMEDY}")
        return Entry(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        """A DataLoader's worker maps the file for itself."""
        return Store, (self.file, self.stamp)


def stored(file: Path, stamp: str, produce: Producer, force: bool) -> Store:
    """The store with this stamp, written first if need be. Of two processes, one writes and one waits."""
    if not force:
        with suppress(InputError):
            return Store(file, stamp)
    with _locked(file):
        if not force:
            with suppress(InputError):
                return Store(file, stamp)
        shared: dict[str, Any] = {}
        schema = _SCHEMA.with_metadata({"stamp": stamp})
        with replacing(file) as staged, staged.open("wb") as sink, pa.ipc.new_file(sink, schema) as writer:
            for chunk in _chunks(produce(shared)):
                writer.write_batch(pa.RecordBatch.from_pylist(chunk, schema))
            writer.write_batch(pa.RecordBatch.from_pylist([], schema), {"shared": json.dumps(shared)})
        return Store(file, stamp)


def _locked(path: Path) -> Any:
    """Held from now until the end of a `with` block."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{path}.lock").acquire()
    except OSError as error:
        raise InputError(
            f"cannot write to {path.parent} ({error}). Name another folder with cache=."
        ) from error


def _chunks(entries: Iterable[Entry]) -> Iterator[list[dict[str, Any]]]:
    chunk, size = [], 0
    for entry in entries:
        chunk.append(entry._asdict() | {"checksum": crc32(entry.content)})
        size += len(entry.content)
        if size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    yield chunk
