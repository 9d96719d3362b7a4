"""CSV and TSV files."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data_pipeline.errors import InputError
from data_pipeline.readers.grids import HEAD, MissingValues, is_header, tabulated
from data_pipeline.readers.options import MISSING_MARKS, Reading
from data_pipeline.readers.text import suffix_of

_QUOTED_MARK = re.compile(f'"({"|".join(map(re.escape, sorted(MISSING_MARKS)))})"')


class Record(NamedTuple):
    """One row of the file, which may span several lines."""

    line: int  #: where it starts
    fields: list[str]
    lines: list[str]  #: as they stand in the file


def read_delimited(path: Path, reading: Reading) -> pd.DataFrame:
    """The table with every value as text. The delimiter and the header's line are found first."""
    csv.field_size_limit(2**31 - 1)
    with reading.decoder.open(path) as file:
        head = list(islice(file, HEAD))
        if not any(line.strip(",;\t\r\n ") for line in head):
            raise InputError(f"{path} is empty.")
        usual = "\t" if suffix_of(path) == ".tsv" else ","
        top, delimiter = _find_header(head, reading.columns.text_names(), usual)
        spaced = delimiter != "\t" and f"{delimiter} " in head[top]
        dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced, "strict": True}

        def records(**changes: Any) -> Iterator[Record]:
            file.seek(0)
            return _records(path, islice(file, top, None), top + 1, dialect | changes)

        if delimiter == "\t" and _quotes_are_text(records):
            dialect["quoting"] = csv.QUOTE_NONE
        header = next(body := records()).fields
        return tabulated(path, header, _rows(path, header, body, reading, dialect))


def _find_header(lines: list[str], text_names: Collection[str], usual: str) -> tuple[int, str]:
    """The header's line and delimiter."""
    import clevercsv

    def delimiter_of(line: str) -> str:
        dialect = clevercsv.Sniffer().sniff(line[:2000].replace("\0", ""), delimiters=list(",;\t|"))
        return (dialect and dialect.delimiter) or usual

    for top, line in enumerate(lines):
        if any(name in line.lower() for name in text_names):
            delimiter = delimiter_of(line)
            titles = (title.split(delimiter) for title in lines[:top])
            if is_header(line.split(delimiter), titles, text_names):
                return top, delimiter
    top = next(top for top, line in enumerate(lines) if line.strip())
    return top, delimiter_of(lines[top])


def _records(path: Path, lines: Iterable[str], line: int, dialect: dict[str, Any]) -> Iterator[Record]:
    lines, again = tee(lines)
    reader = csv.reader(lines, **dialect)
    first = line
    try:
        for fields in reader:
            yield Record(line, fields, list(islice(again, first + reader.line_num - line)))
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is out of place ({error}). "
            "Put the field in double quotes, and double any quote inside it."
        ) from error


def _quotes_are_text(records: Callable[..., Iterator[Record]]) -> bool:
    """In a TSV with the same fields on every line, no field spans lines or tabs, whatever its quotes say."""
    widths = {len(record.fields) for record in records(quoting=csv.QUOTE_NONE) if any(record.fields)}
    if len(widths) > 1 or widths == {1}:
        return False
    try:
        return any(
            len(lines) > 1 or (any(fields) and len(fields) not in widths) for _, fields, lines in records()
        )
    except InputError:
        return True


def _rows(
    path: Path, header: list[str], records: Iterable[Record], reading: Reading, dialect: dict[str, Any]
) -> Iterator[list[str]]:
    missing = MissingValues(header, reading)
    for line, fields, lines in records:
        if not any(map(str.strip, fields)) and len(fields) != len(header):
            # With one column, an empty line is a blank text. With more, it is only spacing.
            if len(header) == 1 or len(fields) > 1:
                yield [""] * len(header)
            continue
        if len(fields) < len(header) or any(map(str.strip, fields[len(header) :])):
            raise InputError(
                f"{path}, line {line}: {len(fields)} fields, but the header has {len(header)}. "
                f"Put a text that holds {dialect['delimiter']!r} or a line break in double quotes."
            )
        if marked := missing.marked(fields):
            # R quotes a class that is called "NA", and not a missing value. A second reading tells which.
            bare = next(csv.reader((_QUOTED_MARK.sub('"quoted"', text) for text in lines), **dialect))
            missing.clear(fields, set(marked) & set(missing.marked(bare)), line)
        yield fields[: len(header)]
    missing.report(path)
