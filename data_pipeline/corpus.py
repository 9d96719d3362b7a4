"""A corpus on disk: Parquet shards with a row a document, and a JSON manifest. See docs/files.md."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from data_pipeline.arrays import bounds, strings
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.files import opening, read_versioned
from data_pipeline.formats.records import FIELDS
from data_pipeline.parsing import ParserInfo
from data_pipeline.tree import Tree

FORMAT = 1
# Readers of Parquet folders pass over names that start with `_` or `.`, so pandas opens the whole folder.
MANIFEST = "_herogeo_manifest.json"
_STAGING, _LOCK = ".herogeo_staging", ".herogeo_lock"
RESERVED_COLUMNS = ("id", "text", "label", "group", "split", "status", *FIELDS)
# Read as dictionaries, each distinct word or label becomes one Python string, not one a use.
_STRING_LISTS = [f"{name}.list.element" for name, kind in FIELDS.items() if kind is object]
_SHARD_NODES = 1_000_000


def is_corpus(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_corpus(parts: Iterable[Documents], folder: Path) -> dict[str, Any]:
    """Write parsed documents, and return the manifest. An earlier corpus stays whole until all are staged."""
    own = is_corpus(folder) or (folder / _STAGING).is_dir()
    if folder.is_file() or (not own and any(path.name != _LOCK for path in folder.glob("*"))):
        raise InputError(f"{folder} exists and is not a corpus. Choose an empty or new folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / _LOCK, blocking=False):
            staging = folder / _STAGING
            staging.mkdir(exist_ok=True)
            manifest = _stage(parts, staging)
            (folder / MANIFEST).unlink(missing_ok=True)
            for old in folder.glob("part-[0-9][0-9][0-9][0-9][0-9].parquet"):
                old.unlink()
            for name in (*manifest["shards"], MANIFEST):
                (staging / name).replace(folder / name)
            shutil.rmtree(staging)
    except Timeout:
        raise InputError(f"another run is writing {folder}. Wait for it, or choose another --out.") from None
    return manifest


def read_corpus(folder: Path) -> Documents:
    if not is_corpus(folder):
        raise InputError(f"{folder} is not a corpus. Make one with: herogeo preprocess INPUT --out {folder}")
    with opening(f"the corpus {folder}", "Run preprocess again."):
        manifest = read_versioned(folder / MANIFEST, FORMAT)
        tables, trees = [], list[Tree | None]()
        for shard in manifest["shards"]:
            table = pq.ParquetFile(folder / Path(shard).name, read_dictionary=_STRING_LISTS).read()
            tables.append(table.drop_columns(list(FIELDS)))
            trees += _trees(table)
        rows = pa.concat_tables(tables).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        name, parser = f"{folder} ({manifest['source']})", ParserInfo(**manifest["parser"])
        return Documents(name, rows, trees, parser, split_seed=manifest["split_seed"])


def _stage(parts: Iterable[Documents], staging: Path) -> dict[str, Any]:
    manifest: dict[str, Any] = {"format": FORMAT, "shards": []}
    labels: set[str] = set()
    classes, splits = Counter[str](), Counter[str]()
    waiting: list[pa.Table] = []
    nodes = words = 0

    def flush() -> None:
        manifest["shards"].append(f"part-{len(manifest['shards']):05d}.parquet")
        pq.write_table(pa.concat_tables(waiting), staging / manifest["shards"][-1], compression="zstd")
        waiting.clear()

    for part in parts:
        assert part.trees is not None and part.parser is not None
        manifest.update(source=part.name, parser=part.parser._asdict(), split_seed=part.split_seed)
        classes.update(part.rows.get("label", ()))
        splits.update(part.rows["split"])
        waiting.append(_table(part.rows, part.trees))
        labels.update(waiting[-1]["node_label"].combine_chunks().flatten().unique().to_pylist())
        nodes += sum(len(tree) for tree in part.parsed_trees())
        words += sum(len(tree.words) for tree in part.parsed_trees())
        if nodes >= _SHARD_NODES:
            flush()
            nodes = 0
    if waiting:
        flush()
    manifest.update(documents=splits.total(), words=words, splits=dict(splits))
    manifest.update(classes=sorted(set(classes) - {""}), node_labels=sorted(labels - {""}))
    (staging / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
    return manifest


def _table(rows: pd.DataFrame, trees: list[Tree | None]) -> pa.Table:
    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    for name, kind in FIELDS.items():
        arrays: list[np.ndarray] = [getattr(tree, name) if tree else np.zeros(0, kind) for tree in trees]
        flat = np.concatenate([array.ravel() for array in arrays])
        values = pa.array(flat, pa.string() if kind is object else pa.from_numpy_dtype(kind))
        if name == "offsets":
            values = pa.FixedSizeListArray.from_arrays(values, 2)
        edges = bounds(np.array([len(array) for array in arrays]))
        table = table.append_column(name, pa.ListArray.from_arrays(edges, values))
    return table


def _trees(table: pa.Table) -> Iterator[Tree | None]:
    columns = []
    for name, kind in FIELDS.items():
        lists = table[name].combine_chunks()
        values = lists.values
        if kind is object:
            flat = strings(values.dictionary.to_pylist())[values.indices.to_numpy()]
        else:
            flat = np.array(values.values).reshape(-1, 2) if name == "offsets" else np.array(values)
        columns.append([flat[start:end] for start, end in pairwise(lists.offsets.to_pylist())])
    for arrays in zip(*columns, strict=True):
        tree = Tree(**dict(zip(FIELDS, arrays, strict=True)))
        yield tree.check("a stored tree") if len(tree) else None
