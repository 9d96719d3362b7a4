"""Tables of answers as CSV, JSON Lines and Parquet."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from data_pipeline.errors import InputError
from data_pipeline.storage.outputs import write_output, writing

TABLE_SUFFIXES = (".csv", ".jsonl", ".parquet")
# A cell that only looks escaped is escaped too, so that reading can undo it.
_FORMULA = re.compile(r"'*\s*[=+@-](?![\d.]*$)")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_VECTOR = pa.list_(pa.float32())


def write_tables(tables: Iterable[pa.Table], out: Path | None, default: str, force: bool = False) -> None:
    """Write tables with the same columns as one table.

    Args:
        tables: The pieces, in order.
        out: A file, whose extension picks the format, or None for standard output.
        default: The format of standard output, `.csv` or `.jsonl`.
        force: Whether to replace a file that herogeo did not write, or that has been changed.
    """
    if out is None:
        return write_output(_lines(tables, default), None)
    suffix = checked_suffix(out, TABLE_SUFFIXES)
    with writing(out, force) as path, path.open("wb") as file:
        write_table_file(tables, file, suffix)


def checked_suffix(out: Path, suffixes: tuple[str, ...]) -> str:
    """The extension of `out` in lower case. It must be one of `suffixes`."""
    if out.suffix.lower() not in suffixes:
        raise InputError(
            f"cannot write {out}: the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}."
        )
    return out.suffix.lower()


def write_table_file(tables: Iterable[pa.Table], file: IO[bytes], suffix: str) -> None:
    """Write the tables, end to end, to an open file in the format of `suffix`."""
    if suffix != ".parquet":
        for line in _lines(tables, suffix):
            file.write(line.encode())
        return
    first = next(tables := iter(tables))
    with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def read_answers(path: Path) -> pa.Table:
    """Read a table that `predict` or `embed` wrote, with ids as strings and embeddings as float32 lists."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet":
            return pq.ParquetFile(file).read()
        if path.suffix.lower() == ".jsonl":
            names = json.loads(file.readline())
            file.seek(0)
            known = [field for field in (("id", pa.string()), ("embedding", _VECTOR)) if field[0] in names]
            return pyarrow.json.read_json(file, None, pyarrow.json.ParseOptions(pa.schema(known)))
        return _read_csv(file)


def csv_cell(value: object) -> str:
    """A value as a CSV field, quoted if need be, that no spreadsheet takes for a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if _FORMULA.match(value):
        value = f"'{value}"
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _read_csv(file: IO[bytes]) -> pa.Table:
    texts = pyarrow.csv.ConvertOptions(column_types={"id": pa.string(), "embedding": pa.string()})
    table = pyarrow.csv.read_csv(file, None, pyarrow.csv.ParseOptions(newlines_in_values=True), texts)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    ids = table["id"].to_pylist()
    columns["id"] = [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in ids]
    if "embedding" in columns:
        cells = pc.if_else(pc.equal(table["embedding"], ""), None, pc.utf8_trim(table["embedding"], "[]"))
        columns["embedding"] = pc.split_pattern(cells, ",").cast(_VECTOR)
    return pa.table(columns)


def _lines(tables: Iterable[pa.Table], suffix: str) -> Iterator[str]:
    for number, table in enumerate(tables):
        if suffix == ".csv" and number == 0:
            yield ",".join(map(csv_cell, table.column_names)) + "\n"
        # As text, a vector takes many times its memory.
        for start in range(0, len(table), 2000):
            yield "".join((_csv_lines if suffix == ".csv" else _json_lines)(table.slice(start, 2000)))


def _csv_lines(table: pa.Table) -> Iterator[str]:
    columns = (_vectors(column) if pa.types.is_list(column.type) else column.to_pylist() for column in table)
    return (",".join(map(csv_cell, row)) + "\n" for row in zip(*columns, strict=True))


def _json_lines(table: pa.Table) -> Iterator[str]:
    columns = []
    for name, column in zip(map(json.dumps, table.column_names), table, strict=True):
        cells = _vectors(column) if pa.types.is_list(column.type) else map(json.dumps, column.to_pylist())
        columns.append([f"{name}: {cell or 'null'}" for cell in cells])
    return ("{" + ", ".join(row) + "}\n" for row in zip(*columns, strict=True))


def _vectors(column: pa.ChunkedArray) -> list[str | None]:
    """The vectors as JSON arrays. Arrow prints each float32 in the fewest digits that bring it back."""
    joined = pc.binary_join(column.combine_chunks().cast(pa.list_(pa.string())), ",").to_pylist()
    return [values and f"[{values}]" for values in joined]
