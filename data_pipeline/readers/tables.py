"""Tables of every kind, with their own columns. The type of a value is never guessed."""

import json
import logging
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_pipeline.errors import InputError
from data_pipeline.readers.delimited import read_delimited
from data_pipeline.readers.mmcovid import english_rows, is_mmcovid
from data_pipeline.readers.options import Reading
from data_pipeline.readers.text import Decoder, check_unpacked, suffix_of
from data_pipeline.readers.workbooks import read_workbook

log = logging.getLogger(__name__)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".json", ".parquet")
_JSON = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")


def read_table(path: Path, reading: Reading) -> pd.DataFrame:
    """Read a file of one of `TABLE_SUFFIXES`, with the columns that it has."""
    match suffix_of(path):
        case ".parquet":
            return _read_parquet(path)
        case ".xlsx":
            return read_workbook(path, reading)
        case ".csv" | ".tsv":
            return read_delimited(path, reading)
    return _read_json(path, reading.decoder)


def _read_parquet(path: Path) -> pd.DataFrame:
    data = path.read_bytes()
    try:
        parquet = pq.ParquetFile(pa.BufferReader(data))
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        check_unpacked(path, len(data), size, "Save it uncompressed.")
        table = parquet.read().to_pandas(types_mapper=pd.ArrowDtype)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    named = [name for name in table.index.names if name is not None and name not in table]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _read_json(path: Path, decoder: Decoder) -> pd.DataFrame:
    """Read objects that stand one after another, as in JSON Lines, or one array of them."""
    with decoder.open(path) as file:
        records = _objects(file, path)
        if (first := next(records, None)) is None:
            return pd.DataFrame()
        if is_mmcovid(first):
            log.info("%s is MM-COVID. Its English records are read.", path)
            return pd.DataFrame(english_rows(chain([first], records)), dtype=object)
        return _with_keys_merged(pd.DataFrame([first, *records], dtype=object))


def _with_keys_merged(table: pd.DataFrame) -> pd.DataFrame:
    """`text` in one record and `Text` in another are one column, unless some record has both."""
    first_spelling: dict[str, str] = {}
    for name in list(table.columns):
        first = first_spelling.setdefault(name.strip().lower(), name)
        if first != name and not (table[first].notna() & table[name].notna()).any():
            table[first] = table[first].where(table[first].notna(), table.pop(name))
    return table


def _objects(file: TextIO, path: Path) -> Iterator[dict[str, Any]]:
    values = chain.from_iterable(each if isinstance(each, list) else [each] for each in _values(file, path))
    for number, record in enumerate(values, 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object with a text; got {record!r:.60}")
        yield record


def _values(file: TextIO, path: Path) -> Iterator[Any]:
    """The file's JSON values. It is read a line at a time, until a value spans lines."""
    for number, line in enumerate(file, 1):
        try:
            try:
                yield from list(_decoded(line))
            except json.JSONDecodeError:
                yield from _decoded(line + file.read())
        except json.JSONDecodeError as error:
            place = number + error.lineno - 1
            raise InputError(f"{path}, line {place}: not valid JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}, from line {number}: cannot read this JSON ({error}).") from error


def _decoded(text: str) -> Iterator[Any]:
    place = 0
    while (gap := _SPACE.match(text, place)) and gap.end() < len(text):
        value, place = _JSON.raw_decode(text, gap.end())
        yield value
