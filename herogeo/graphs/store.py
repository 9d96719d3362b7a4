"""A processed data set on disk: one memory-mapped Arrow file, with a row a graph."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
from filelock import FileLock

from data_pipeline.arrays import within_budget
from data_pipeline.errors import InputError
from data_pipeline.storage.files import opening, replacing

_CHUNK_BYTES = 8_000_000
_REMEDY = "Open the data set again with force_reload=True."


class Entry(NamedTuple):
    """One document in a store."""

    row: int  #: its row in the corpus
    id: str
    label: str
    split: str
    content: bytes  #: its tree's nodes, as an array of `NODE`


_SCHEMA = pa.schema(
    zip(
        (*Entry._fields, "checksum"),
        (pa.int64(), pa.string(), pa.string(), pa.string(), pa.large_binary(), pa.uint32()),
        strict=True,
    )
)
#: A function that yields the entries, and fills the dict it is given with JSON values for `Store.shared`.
Producer = Callable[[dict[str, Any]], Iterable[Entry]]


class Store:
    """An open file of entries. It stays readable if another process replaces the file.

    Args:
        file: the Arrow file.
        stamp: a digest of all that the file must have been made from. Any other file is refused.
    """

    def __init__(self, file: Path, stamp: str) -> None:
        self.file = file
        self.stamp = stamp
        with opening(str(file), _REMEDY):
            reader = pa.ipc.open_file(pa.memory_map(str(file)))
            if reader.schema.metadata[b"stamp"].decode() != stamp:
                raise InputError(f"the data set's input has changed since it was opened. {_REMEDY}")
            last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
            #: What belongs to the whole data set, such as its vocabulary and classes.
            self.shared: dict[str, Any] = json.loads(last.custom_metadata["shared"])
            self._table = reader.read_all()
        self._of_graph = self._table.select(["id", "label", "content", "checksum"]).columns

    def __len__(self) -> int:
        return len(self._table)

    def column(self, name: str) -> np.ndarray:
        """(entries,): one field of `Entry`, for all of them."""
        return self._table[name].to_numpy()

    def read(self, place: int) -> tuple[str, str, bytes]:
        """One entry's id, label and content."""
        document_id, label, content, checksum = [column[place].as_py() for column in self._of_graph]
        # Compiled code walks the tree without checking its bounds.
        if crc32(content) != checksum:
            raise InputError(f"{self.file} is damaged. {_REMEDY}")
        return document_id, label, content

    def __reduce__(self) -> tuple[Any, ...]:
        """A DataLoader's worker maps the file for itself."""
        return Store, (self.file, self.stamp)


def open_or_write(file: Path, stamp: str, produce: Producer, force: bool) -> Store:
    """Open the store with this stamp. Write it first if there is none, or with `force`.

    When two processes need the same file, one writes it and the other waits.
    """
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
            for chunk in within_budget(produce(shared), lambda entry: len(entry.content), _CHUNK_BYTES):
                rows = [entry._asdict() | {"checksum": crc32(entry.content)} for entry in chunk]
                writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
            writer.write_batch(pa.RecordBatch.from_pylist([], schema), {"shared": json.dumps(shared)})
        return Store(file, stamp)


def _locked(path: Path) -> Any:
    """Lock the path now. The result releases the lock at the end of a `with` block."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{path}.lock").acquire()
    except OSError as error:
        raise InputError(
            f"cannot write to {path.parent} ({error}). Name another folder with cache=."
        ) from error
