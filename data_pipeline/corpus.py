"""A corpus on disk: Parquet shards with a row a document, and a JSON manifest. See docs/files.md."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from data_pipeline.arrays import bounds
from data_pipeline.documents import SIGNATURE, Documents
from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo
from data_pipeline.splits.copies import signatures
from data_pipeline.storage.digests import digest, path_digest
from data_pipeline.storage.files import location, move, opening, read_versioned
from data_pipeline.storage.staging import Staging, staging
from data_pipeline.storage.stored_trees import (
    STRING_LISTS,
    Reader,
    Shard,
    StoredTrees,
    open_shard,
    tree_columns,
)
from data_pipeline.tree import FIELDS

FORMAT = 1
# Readers of Parquet folders pass over names that start with `_` or `.`, so pandas opens the whole folder.
MANIFEST, STAGING = "_herogeo_manifest.json", ".herogeo_staging"
RESERVED_COLUMNS = ("id", "text", "label", "group", "split", "status", SIGNATURE, *FIELDS)
_SHARD_NAME = re.compile(r"part-\d{5,}\.parquet")
# Node numbers and offsets climb in small steps, so their differences take few bits.
_CLIMBING = ("parent.list.element", "heads.list.element", "offsets.list.element.list.element")
_WRITING = {
    "compression": "zstd",
    "use_dictionary": [*STRING_LISTS, "node_type.list.element"],
    "column_encoding": dict.fromkeys(_CLIMBING, "DELTA_BINARY_PACKED"),
    "write_statistics": False,
    "write_page_checksum": True,
}


def is_corpus(folder: str | Path) -> bool:
    """Whether the folder holds a finished corpus."""
    return (location(folder) / MANIFEST).is_file()


def read_manifest(folder: str | Path) -> dict[str, Any]:
    """The corpus's manifest: its shards, source, parser, classes and counts."""
    if not is_corpus(folder):
        raise InputError(f"{folder} is not a corpus. Make one with: herogeo preprocess INPUT --out {folder}")
    with _opening(folder):
        manifest = read_versioned(location(folder) / MANIFEST, FORMAT)
        if not (manifest["shards"] and all(map(_SHARD_NAME.fullmatch, manifest["shards"]))):
            raise ValueError("the manifest must name shards in its own folder")
        return manifest


def corpus_digest(folder: str | Path) -> str:
    """A digest of the corpus's content. The shards are read only if the manifest lists no digests."""
    manifest, path = read_manifest(folder), location(folder)
    with _opening(folder):
        return digest(manifest.get("digests") or [path_digest(path / name) for name in manifest["shards"]])


def read_corpus(folder: str | Path, texts: bool = True) -> Documents:
    """The rows are read now, and each tree when it is used.

    Without `texts`, the rows have only each text's MinHash signature, and take little memory.
    """
    manifest, home = read_manifest(folder), location(folder).absolute()
    with _opening(folder):
        shards, tables, present = [], [], []
        start = 0
        for number, name in enumerate(manifest["shards"]):
            path = home / name
            size = manifest["sizes"][number] if "sizes" in manifest else path.stat().st_size
            with open_shard(path, size) as file:
                table = _rows(file, texts)
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                edges = bounds(np.array([group.num_rows for group in groups]))
            own = manifest["digests"][number] if "digests" in manifest else ""
            shards.append(Shard(path, size, own, start, edges[:-1]))
            present.append(pc.list_value_length(table["paragraph_starts"]).to_numpy() > 0)
            tables.append(table.drop_columns("paragraph_starts"))
            start += len(table)
        if start != manifest["documents"]:
            raise ValueError(f"it has {start} documents, not {manifest['documents']}")
        table = pa.concat_tables(tables, promote_options="permissive")
        rows = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        trees = StoredTrees(Reader(shards), np.arange(start), np.concatenate(present))
        name = f"{folder} ({manifest['source']})"
        return Documents(
            name, rows, trees, ParserInfo(**manifest["parser"]), split_seed=manifest["split_seed"]
        )


def staging_corpus(folder: Path) -> AbstractContextManager[Staging]:
    """The folder in which a run keeps its shards until `publish`. Anyone else's folder is refused."""
    own = is_corpus(folder) or (folder / STAGING).is_dir()
    if folder.is_file() or (not own and any(folder.glob("*"))):
        raise InputError(f"{folder} exists and is not a corpus. Choose an empty or new folder with --out.")
    return staging(folder / STAGING, folder)


def shard_content(parts: Iterable[Documents]) -> bytes:
    """A Parquet file with a row group for each part. Its footer has what the manifest needs of it."""
    tables = [_table(part) for part in parts]
    whole = pa.concat_tables(tables, promote_options="permissive")
    sink = pa.BufferOutputStream()
    summary = {
        "words": pc.sum(pc.list_value_length(whole["words"])).as_py(),
        "splits": Counter(whole["split"].to_pylist()),
        "classes": Counter(whole["label"].to_pylist() if "label" in whole.column_names else []),
        "node_labels": pc.list_flatten(whole["node_label"]).unique().to_pylist(),
    }
    with pq.ParquetWriter(sink, whole.schema, **_WRITING) as writer:
        for table in tables:
            writer.write_table(table.cast(whole.schema))
        writer.add_key_value_metadata({"herogeo": json.dumps(summary)})
    return sink.getvalue().to_pybytes()


def publish(files: list[Path], origin: Documents, folder: Path) -> dict[str, Any]:
    """Make staged shards the corpus, and return its manifest. An earlier corpus lasts until this call."""
    assert origin.parser is not None
    names = [f"part-{number:0{max(5, len(str(len(files))))}}.parquet" for number in range(len(files))]
    manifest = {"format": FORMAT, "shards": names, "source": origin.name, "parser": origin.parser._asdict()}
    manifest |= {"split_seed": origin.split_seed, **_totals(files)}
    manifest |= {"sizes": [file.stat().st_size for file in files]}
    manifest |= {"digests": [file.suffix[1:] for file in files]}
    (folder / STAGING / MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
    old = there = {path.name for path in folder.iterdir() if _SHARD_NAME.fullmatch(path.name)}
    with suppress(InputError):  # a damaged or half-replaced corpus lists none
        old = there & set(read_manifest(folder)["shards"])
    if foreign := (there - old) & set(names):
        raise InputError(f"{folder / min(foreign)} is no part of the corpus, and is in the way. Move it.")
    for name in (MANIFEST, *old):
        (folder / name).unlink(missing_ok=True)
    for file, name in zip([*files, folder / STAGING / MANIFEST], [*names, MANIFEST], strict=True):
        move(file, folder / name)
    return manifest


def _opening(folder: str | Path) -> AbstractContextManager[None]:
    return opening(f"the corpus {folder}", "Run preprocess again.")


def _rows(file: pq.ParquetFile, texts: bool) -> pa.Table:
    """A shard's rows, and one short column of its trees, which shows the rows that have a tree."""
    names = [name for name in file.schema_arrow.names if name not in FIELDS] + ["paragraph_starts"]
    if texts:
        return file.read(names, use_threads=False)
    if SIGNATURE in names:
        return file.read([name for name in names if name != "text"], use_threads=False)
    table = file.read(names, use_threads=False)
    computed = pa.array(signatures(table["text"].to_pylist()), pa.string())
    return table.drop_columns("text").append_column(SIGNATURE, computed)


def _table(part: Documents) -> pa.Table:
    assert part.trees is not None
    table = pa.Table.from_pandas(part.rows, preserve_index=False, nthreads=1).replace_schema_metadata()
    for name, column in tree_columns(part.trees):
        table = table.append_column(name, column)
    return table.combine_chunks()


def _totals(files: list[Path]) -> dict[str, Any]:
    words, labels = 0, set[str]()
    splits, classes = Counter[str](), Counter[str]()
    for summary in _summaries(files):
        words += summary["words"]
        splits.update(summary["splits"])
        classes.update(summary["classes"])
        labels.update(summary["node_labels"])
    counts = {"documents": splits.total(), "words": words, "splits": dict(splits)}
    class_counts = {name: count for name, count in sorted(classes.items()) if name}
    names = {"classes": list(class_counts), "node_labels": sorted(labels - {""})}
    return counts | names | {"class_counts": class_counts}


def _summaries(files: list[Path]) -> Iterator[dict[str, Any]]:
    for path in files:
        with path.open("rb") as file:
            yield json.loads(pq.read_metadata(file).metadata[b"herogeo"])
