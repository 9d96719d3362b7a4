"""CSV, TSV, JSON and Parquet files, exactly as they stand. Nothing is guessed about the values."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_pipeline.errors import InputError
from data_pipeline.readers.text import read_text, suffix_of

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
#: The number of the line on which a row starts, and its fields.
Record = tuple[int, list[str]]


def read_table(path: Path, text_column: str) -> pd.DataFrame:
    if suffix_of(path) == ".parquet":
        return _read_parquet(path)
    if suffix_of(path) in (".csv", ".tsv"):
        return _read_delimited(path, text_column)
    return _read_json(path)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pq.read_table(path).to_pandas(types_mapper=pd.ArrowDtype)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    named = [name for name in table.index.names if name is not None and name not in table]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _read_delimited(path: Path, text_column: str) -> pd.DataFrame:
    lines = io.StringIO(read_text(path), newline="").readlines()
    while lines and not lines[-1].strip(",;\t\r\n "):
        lines.pop()
    if not lines:
        raise InputError(f"{path} is empty.")
    top, delimiter = _find_header(lines, text_column, "\t" if suffix_of(path) == ".tsv" else ",")
    (_, header), *body = _records(path, lines, top, delimiter)
    # With one column, an empty line is a blank text. With more, it is only spacing.
    if len(header) > 1:
        body = [(line, fields) for line, fields in body if len(fields) > 1 or "".join(fields).strip()]
    for line, fields in body:
        if len(fields) < len(header) or "".join(fields[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(fields)} fields, but the header has {len(header)}. "
                f"Put a text that holds {delimiter!r} or a line break in double quotes."
            )
    return pd.DataFrame([fields[: len(header)] for _, fields in body], columns=header, dtype=object)


def _find_header(lines: list[str], text_column: str, usual: str) -> tuple[int, str]:
    """The header's line and delimiter. It names the text column, and only a title may stand above it."""
    import clevercsv

    def delimiter_of(line: str) -> str:
        dialect = clevercsv.Sniffer().sniff(line[:2000].replace("\0", ""), delimiters=list(",;\t|"))
        return (dialect and dialect.delimiter) or usual

    def cells(line: str, delimiter: str) -> list[str]:
        return [name for cell in line.split(delimiter) if (name := cell.strip().strip('"').lower())]

    for top, line in enumerate(lines[:20]):
        if text_column.lower() in line.lower():
            names = cells(line, delimiter := delimiter_of(line))
            above = (len(cells(title, delimiter)) for title in lines[:top])
            if text_column.lower() in names and all(count < min(len(names), 3) for count in above):
                return top, delimiter
    return 0, delimiter_of(lines[0])


def _records(path: Path, lines: list[str], top: int, delimiter: str) -> list[Record]:
    plain = [line.rstrip("\r\n").split("\t") for line in lines[top:]] if delimiter == "\t" else [[]]
    # In a TSV with the same fields on every line, no row spans lines, whatever its quotes suggest.
    line_by_line = len(plain[0]) > 1 and {len(fields) for fields in plain if any(fields)} == {len(plain[0])}
    try:
        records = list(_quoted_records(path, lines, top, delimiter))
        if not line_by_line or len(records) == len(plain):
            return records
    except InputError:
        if not line_by_line:
            raise
    return list(enumerate(plain, top + 1))


def _quoted_records(path: Path, lines: list[str], top: int, delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)
    spaced = delimiter != "\t" and f"{delimiter} " in lines[top]
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=spaced, strict=True)
    line = top + 1
    try:
        for fields in reader:
            yield line, fields or [""]
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is out of place ({error}). "
            "Put the field in double quotes, and double any quote inside it."
        ) from error


def _read_json(path: Path) -> pd.DataFrame:
    """Objects one after another, as in JSON Lines, or one array of them."""
    text, decoder, space = read_text(path), json.JSONDecoder(), re.compile(r"[\s\ufeff]*")
    place, records = 0, []
    while (gap := space.match(text, place)) and gap.end() < len(text):
        try:
            value, place = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
        records += value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object with a text; got {record!r:.60}")
    return pd.DataFrame(records, dtype=object)
