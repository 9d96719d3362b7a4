"""Predictions and embeddings as tables, and tables as files."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import getitem
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from data_pipeline.arrays import bounds
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.files import replacing, write_text
from data_pipeline.tree import NodeType, Tree
from herogeo.model import Model
from herogeo.recipes import Level

_FORMULA = re.compile(r"\s*[=+@-](?![\d.]*$)")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_TYPE_NAMES = np.array([kind.name.lower() for kind in NodeType], object)
_NODES = pa.schema(
    {"node": pa.int32(), "parent": pa.int32(), "type": pa.string(), "label": pa.string()}
    | {"start": pa.int32(), "end": pa.int32()}
)


def predictions(model: Model, part: Documents) -> pa.Table:
    probabilities = model.judge(part)[0]
    labels = model.name_classes(probabilities)
    columns = {"label": pa.array(labels, mask=labels == "")}
    for name, column in zip(model.classes, probabilities.T, strict=True):
        columns[f"p_{name}"] = pa.array(column, from_pandas=True)
    return _table(part, np.arange(len(part)), columns)


def embeddings(model: Model, part: Documents, level: Level) -> pa.Table:
    """A row a document, EDU or node. A document without a tree gets one row, empty but for its status."""
    trees, counts = part.parsed_trees(), np.array([tree is not None for tree in part.trees or []], int)
    if level == "document":
        vectors, details = model.embed_trees(trees), pa.table({})
    else:
        kept = [np.flatnonzero((tree.node_type == NodeType.EDU) | (level == "node")) for tree in trees]
        counts[counts > 0] = [len(nodes) for nodes in kept]
        vectors = np.concatenate([model.embed_trees([]), *map(getitem, model.embed_nodes(trees), kept)])
        details = pa.Table.from_batches(map(_describe, trees, kept), _NODES)
    document = np.repeat(np.arange(len(part)), np.maximum(counts, 1))
    present = counts[document] > 0
    places = pa.array(np.cumsum(present) - 1, mask=~present)
    columns = {name: details[name].take(places) for name in details.column_names}
    edges = bounds(present * vectors.shape[1])
    columns["embedding"] = pa.ListArray.from_arrays(edges, vectors.ravel(), mask=pa.array(~present))
    return _table(part, document, columns)


def write_tables(tables: Iterable[pa.Table], out: Path | None, default: str) -> None:
    """To `out`, in the format that its extension names, or else to standard output in the `default` one."""
    suffix = out.suffix.lower() if out else default
    if suffix not in (".csv", ".jsonl", ".parquet"):
        raise InputError(f"cannot write {out}: the name must end in .csv, .jsonl or .parquet.")
    first = next(tables := iter(tables))
    tables = chain([first], tables)
    if out and suffix == ".parquet":
        with replacing(out) as path, pq.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            for table in tables:
                writer.write_table(table)
    elif suffix == ".csv":
        header = ",".join(map(_csv_cell, first.column_names)) + "\n"
        write_text(chain([header], chain.from_iterable(map(_csv_lines, tables))), out)
    else:
        write_text(chain.from_iterable(map(_json_lines, tables)), out)


def _describe(tree: Tree, nodes: np.ndarray) -> pa.RecordBatch:
    labels = tree.node_label.copy()
    labels[tree.node_type == NodeType.WORD] = tree.words
    start, end = tree.character_spans().T
    columns = np.arange(len(tree)), tree.parent, _TYPE_NAMES[tree.node_type], labels, start, end
    return pa.record_batch([column[nodes] for column in columns], schema=_NODES)


def _table(part: Documents, document: np.ndarray, columns: dict[str, pa.Array]) -> pa.Table:
    ids, statuses = (
        pa.array(part.rows[name].tolist(), pa.string()).take(document) for name in ("id", "status")
    )
    return pa.table({"id": ids, **columns, "status": statuses})


def _csv_lines(table: pa.Table) -> Iterator[str]:
    columns = (_vectors(column) if pa.types.is_list(column.type) else column.to_pylist() for column in table)
    return (",".join(map(_csv_cell, row)) + "\n" for row in zip(*columns, strict=True))


def _csv_cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if _FORMULA.match(value):  # a spreadsheet would run it
        value = f"'{value}"
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _json_lines(table: pa.Table) -> Iterator[str]:
    columns = []
    for name, column in zip(map(json.dumps, table.column_names), table, strict=True):
        cells = _vectors(column) if pa.types.is_list(column.type) else map(json.dumps, column.to_pylist())
        columns.append([f"{name}: {cell or 'null'}" for cell in cells])
    return ("{" + ", ".join(row) + "}\n" for row in zip(*columns, strict=True))


def _vectors(column: pa.ChunkedArray) -> list[str | None]:
    """As JSON arrays. Arrow prints each float32 in the fewest digits that bring it back."""
    joined = pc.binary_join(column.cast(pa.list_(pa.string())), ",").to_pylist()
    return [values and f"[{values}]" for values in joined]
