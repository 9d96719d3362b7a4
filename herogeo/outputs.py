"""Predictions and embeddings as tables, and tables as files."""

import csv
import json
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from data_pipeline.arrays import bounds
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.files import replacing
from data_pipeline.tree import NodeType
from herogeo.model import Model
from herogeo.recipes import Level

_FORMULA = re.compile(r"\s*[=+@-](?![\d.]*$)")
_TYPE_NAMES = pa.array([kind.name.lower() for kind in NodeType])


def predictions(model: Model, part: Documents) -> pa.Table:
    probabilities = model.classify(model.embed_trees(part.trees or []))
    labels = model.name_classes(probabilities)
    scores = {
        f"p_{name}": pa.array(column, from_pandas=True)
        for name, column in zip(model.classes, probabilities.T, strict=True)
    }
    ids, statuses = (pa.array(part.rows[name], pa.string()) for name in ("id", "status"))
    return pa.table({"id": ids, "label": pa.array(labels, mask=labels == ""), **scores, "status": statuses})


def embeddings(model: Model, part: Documents, level: Level) -> pa.Table:
    """A row a document, EDU or node. A document without a tree gets one row, empty but for its status."""
    trees = part.trees or []
    counts = np.array([tree is not None for tree in trees], int)
    details: dict[str, pa.Array] = {}
    if level == "document":
        vectors = model.embed_trees(trees)[counts > 0]
    else:
        nodes: list[Any] = [
            np.flatnonzero((tree.node_type == NodeType.EDU) | (level == "node")) if tree else []
            for tree in trees
        ]
        counts = np.array([len(own) for own in nodes])
        vectors = np.concatenate(
            [table[own] for table, own in zip(model.embed_nodes(trees), nodes, strict=True)]
        )
        columns = []
        for tree, own in zip(trees, nodes, strict=True):
            if tree:
                labels = tree.node_label.copy()
                labels[tree.node_type == NodeType.WORD] = tree.words
                columns.append(
                    (own, tree.parent[own], tree.node_type[own], labels[own], *tree.character_spans()[own].T)
                )
        node, parent, kind, label, start, end = (
            map(np.concatenate, zip(*columns, strict=True)) if columns else np.zeros((6, 0), int)
        )
        details = {
            "node": pa.array(node, pa.int32()),
            "parent": pa.array(parent, pa.int32()),
            "type": _TYPE_NAMES.take(kind),
            "label": pa.array(label.tolist(), pa.string()),
            "start": pa.array(start, pa.int32()),
            "end": pa.array(end, pa.int32()),
        }
    document = np.repeat(np.arange(len(trees)), np.maximum(counts, 1))
    present = counts[document] > 0
    places = pa.array(np.cumsum(present) - 1, mask=~present)
    embedding = pa.ListArray.from_arrays(
        bounds(present * vectors.shape[1]), vectors.ravel(), mask=pa.array(~present)
    )
    ids, statuses = (pa.array(part.rows[name], pa.string()).take(document) for name in ("id", "status"))
    details = {name: column.take(places) for name, column in details.items()}
    return pa.table({"id": ids, **details, "embedding": embedding, "status": statuses})


def write_tables(tables: Iterable[pa.Table], out: Path | None, default: str) -> None:
    """To `out`, in the format that its extension names, or else to standard output in the `default` one."""
    suffix = out.suffix.lower() if out else default
    if suffix not in (".csv", ".jsonl", ".parquet"):
        raise InputError(f"cannot write {out}: the name must end in .csv, .jsonl or .parquet.")
    with ExitStack() as stack:
        path = stack.enter_context(replacing(out)) if out else None
        if suffix == ".parquet":
            writer = None
            for table in tables:
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(path, table.schema, use_dictionary=False)
                )
                writer.write_table(table)
            return
        file = stack.enter_context(path.open("w", encoding="utf-8", newline="")) if path else sys.stdout
        for number, table in enumerate(tables):
            _write_text(table, file, suffix, header=not number)


def _write_text(table: pa.Table, file: TextIO, suffix: str, header: bool) -> None:
    columns = {name: _cells(table[name].combine_chunks(), suffix) for name in table.column_names}
    if suffix == ".csv":
        csv.writer(file).writerows([*[list(columns)] * header, *zip(*columns.values(), strict=True)])
    else:
        keys = [json.dumps(name) for name in columns]
        for row in zip(*columns.values(), strict=True):
            file.write("{" + ", ".join(f"{key}: {cell}" for key, cell in zip(keys, row, strict=True)) + "}\n")


def _cells(column: pa.Array, suffix: str) -> list[object]:
    if pa.types.is_list(column.type):  # Arrow prints each float32 in the fewest digits that bring it back
        lists = pc.binary_join(column.cast(pa.list_(pa.string())), ",").to_pylist()
        return [f"[{values}]" if values else "null" if suffix == ".jsonl" else "" for values in lists]
    if suffix == ".jsonl":
        return [json.dumps(value) for value in column.to_pylist()]
    # A spreadsheet would run such a cell as a formula.
    return [
        f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
        for value in column.to_pylist()
    ]
