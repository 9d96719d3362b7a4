"""Trees as Parquet columns, and a sequence of them that is read as it is used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from data_pipeline.arrays import bounds
from data_pipeline.errors import InputError
from data_pipeline.storage.digests import digest, path_digest
from data_pipeline.storage.files import opening
from data_pipeline.tree import FIELDS, Tree

# Read as dictionaries, each distinct word or label becomes one Python string, not one a use.
STRING_LISTS = [f"{name}.list.element" for name, kind in FIELDS.items() if kind is object]
#: Random access keeps the row groups of this many bytes of files: about 200 MB once decoded.
_CACHED_BYTES = 50_000_000


class Shard(NamedTuple):
    """One file of a corpus, as it was when the corpus was opened."""

    path: Path
    size: int
    digest: str
    start: int  #: the number of its first row in the corpus
    groups: np.ndarray  #: the first row of each row group, counted within the file

    def read_group(self, number: int) -> "_Group":
        """The trees of one row group."""
        with open_shard(self.path, self.size) as file:
            return _Group(file.read_row_group(number, list(FIELDS), use_threads=False))


@contextmanager
def open_shard(path: Path, size: int) -> Iterator[pq.ParquetFile]:
    """Open a shard, which must have `size` bytes. No thread is used, so a forked process can read too."""
    with opening(f"the corpus {path.parent}", "Run preprocess again."), path.open("rb") as file:
        if file.seek(0, 2) != size:
            raise InputError(f"{path} is damaged, or was replaced while in use. Run preprocess again.")
        yield pq.ParquetFile(
            file, read_dictionary=STRING_LISTS, pre_buffer=False, page_checksum_verification=True
        )


class StoredTrees(Sequence[Tree | None]):
    """Some rows of a corpus. Slices and `take` read nothing, and iteration holds one row group at a time."""

    def __init__(self, reader: "Reader", rows: np.ndarray, present: np.ndarray) -> None:
        self._reader = reader
        self._rows = rows
        self.present = present  #: which of them have a tree

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, place: int) -> Tree | None: ...
    @overload
    def __getitem__(self, place: slice) -> "StoredTrees": ...
    def __getitem__(self, place: int | slice) -> "Tree | StoredTrees | None":
        if isinstance(place, slice):
            return self.take(place)
        return next(self._reader.trees(self._rows[[place]], keep=True))

    def __iter__(self) -> Iterator[Tree | None]:
        return self._reader.trees(self._rows, keep=bool((np.diff(self._rows) < 0).any()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self._reader.holding(self._rows), self._rows, self.present)

    def take(self, places: Sequence[int] | np.ndarray | slice) -> "StoredTrees":
        """The trees at these places, in this order."""
        index = places if isinstance(places, slice | np.ndarray) else np.array(places, np.int64)
        return StoredTrees(self._reader, self._rows[index], self.present[index])

    def pieces(self) -> Iterator["StoredTrees"]:
        """The same trees in runs that each lie in one row group, for threads to read side by side."""
        return map(self.take, self._reader.runs(self._rows))

    def digest(self) -> str:
        """A digest of these rows, made from their shards' digests."""
        return digest([shard.digest for shard in self._reader.holding(self._rows)], self._rows)


class Reader:
    """Finds a row's tree among some shards."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = list(shards)
        self._starts = np.array([shard.start for shard in shards])
        groups = [(shard, number) for shard in shards for number in range(len(shard.groups))]
        self._paths = [shard.path for shard, _ in groups]
        self._firsts = np.array([shard.start + shard.groups[number] for shard, number in groups], np.int64)
        self._latest = lru_cache(1)(lambda group: Shard.read_group(*groups[group]))
        size = sum(shard.size for shard in shards)
        self._kept = lru_cache(_CACHED_BYTES * len(groups) // max(size, 1))(self._latest)

    def runs(self, rows: np.ndarray) -> Iterator[slice]:
        """The runs of these rows that lie in one row group."""
        starts = np.flatnonzero(np.diff(self._firsts.searchsorted(rows, "right"), prepend=-1))
        return starmap(slice, pairwise([*starts.tolist(), len(rows)]))

    def trees(self, rows: np.ndarray, keep: bool) -> Iterator[Tree | None]:
        """The checked tree of each row. With `keep`, row groups are cached for random access."""
        for run in self.runs(rows):
            number = int(self._firsts.searchsorted(rows[run.start], "right")) - 1
            group, name = (self._kept if keep else self._latest)(number), f"{self._paths[number]} is damaged"
            for tree in map(group.__getitem__, (rows[run] - self._firsts[number]).tolist()):
                yield tree.check(name) if len(tree) else None

    def holding(self, rows: np.ndarray) -> list[Shard]:
        """The shards with those rows. One whose manifest gave no digest is read for it, once."""
        numbers = np.unique(self._starts.searchsorted(rows, "right") - 1)
        for number in numbers:
            shard = self._shards[number]
            self._shards[number] = shard._replace(digest=shard.digest or path_digest(shard.path))
        return [self._shards[number] for number in numbers]


def _reopened(shards: list[Shard], rows: np.ndarray, present: np.ndarray) -> StoredTrees:
    return StoredTrees(Reader(shards), rows, present)


class _Group:
    """A row group's trees, kept as flat arrays until one is asked for."""

    def __init__(self, table: pa.Table) -> None:
        self._columns = {}
        for name, kind in FIELDS.items():
            lists = table[name].chunk(0) if table[name].num_chunks == 1 else table[name].combine_chunks()
            values = lists.values
            names = None
            if kind is object:
                values.validate(full=True)
                values, names = values.indices, values.dictionary.to_numpy(zero_copy_only=False)
            flat = values.values.to_numpy().reshape(-1, 2) if name == "offsets" else values.to_numpy()
            if names is None and flat.dtype != kind:
                raise TypeError(f"{name} holds {flat.dtype}")
            self._columns[name] = flat, names, lists.offsets.to_numpy()

    def __getitem__(self, row: int) -> Tree:
        arrays = {}
        for name, (flat, names, edges) in self._columns.items():
            own = flat[edges[row] : edges[row + 1]]
            arrays[name] = own.copy() if names is None else names.take(own)
        return Tree(**arrays)


def tree_columns(trees: Sequence[Tree | None]) -> Iterator[tuple[str, pa.Array]]:
    """The name and Arrow list column of each of `Tree`'s arrays. A missing tree has empty lists."""
    listed = list(trees)
    for name, kind in FIELDS.items():
        arrays: list[np.ndarray] = [getattr(tree, name) if tree else np.zeros(0, kind) for tree in listed]
        flat = np.concatenate([array.ravel() for array in arrays])
        values = pa.array(flat, pa.string() if kind is object else pa.from_numpy_dtype(kind))
        if name == "offsets":
            values = pa.FixedSizeListArray.from_arrays(values, 2)
        yield name, pa.ListArray.from_arrays(bounds(np.array([len(array) for array in arrays])), values)
