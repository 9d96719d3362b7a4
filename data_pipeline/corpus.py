"""A corpus on disk: Parquet shards with a row a document, and a JSON manifest. See docs/formats.md."""

import json
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from data_pipeline.arrays import bounds, strings
from data_pipeline.documents import Documents, ParserInfo
from data_pipeline.errors import InputError
from data_pipeline.tree import Tree

FORMAT = 1
# Readers of Parquet folders pass over names that start with `_` or `.`, so pandas opens the whole folder.
MANIFEST = "_manifest.json"
_STAGING, _LOCK = ".staging", ".lock"
TREE_COLUMNS = {
    "parent": pa.int32(),
    "node_type": pa.int8(),
    "node_label": pa.string(),
    "words": pa.string(),
    "offsets": pa.list_(pa.int32(), 2),
    "sentence_starts": pa.int32(),
    "paragraph_starts": pa.int32(),
    "heads": pa.int32(),
    "dependencies": pa.string(),
}
RESERVED_COLUMNS = ("id", "text", "label", "group", "split", "status", *TREE_COLUMNS)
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
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {manifest['format']}, from a newer herogeo. Upgrade to read it."
            )
        rows, trees = [], []
        for shard in manifest["shards"]:
            table = pq.ParquetFile(folder / Path(shard).name, read_dictionary=_dictionary_columns()).read()
            rows.append(table.drop_columns(list(TREE_COLUMNS)))
            trees += _trees(table)
        frame = pa.concat_tables(rows).to_pandas(ignore_metadata=True)
        return Documents(manifest["source"], frame, trees, ParserInfo(**manifest["parser"]))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"the corpus {folder} is damaged ({error!r:.200}). Run preprocess again.") from error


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
        manifest.update(source=part.name, parser=part.parser._asdict())
        classes.update(part.rows.get("label", ()))
        splits.update(part.rows["split"])
        waiting.append(_table(part.rows, part.trees))
        labels.update(waiting[-1]["node_label"].combine_chunks().flatten().unique().to_pylist())
        nodes += sum(len(tree) for tree in part.trees if tree)
        words += sum(len(tree.words) for tree in part.trees if tree)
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
    for name, kind in TREE_COLUMNS.items():
        arrays = [getattr(tree, name) for tree in trees if tree]
        flat = np.concatenate(arrays).ravel() if arrays else np.zeros(0, object)
        values = (
            pa.FixedSizeListArray.from_arrays(pa.array(flat, pa.int32()), 2)
            if name == "offsets"
            else pa.array(flat, kind)
        )
        edges = bounds(np.array([len(getattr(tree, name)) if tree else 0 for tree in trees]))
        table = table.append_column(name, pa.ListArray.from_arrays(edges, values))
    return table


def _dictionary_columns() -> list[str]:
    """Read as dictionaries, each distinct word or label becomes one Python string, not one a use."""
    return [f"{name}.list.element" for name, kind in TREE_COLUMNS.items() if kind == pa.string()]


def _trees(table: pa.Table) -> list[Tree | None]:
    columns = []
    for field in fields(Tree):
        lists = table[field.name].combine_chunks()
        values = lists.values
        if pa.types.is_dictionary(values.type):
            flat = strings(values.dictionary.to_pylist())[values.indices.to_numpy()]
        else:
            flat = np.array(values.values).reshape(-1, 2) if field.name == "offsets" else np.array(values)
        columns.append([flat[start:end] for start, end in pairwise(lists.offsets.to_pylist())])
    return [
        Tree(*arrays).check("a tree") if len(arrays[0]) else None for arrays in zip(*columns, strict=True)
    ]
