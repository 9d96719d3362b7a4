"""CSV and TSV files."""

import csv
import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from data_pipeline.readers.columns import Columns
from data_pipeline.readers.grids import HEAD, is_header, tabulated
from data_pipeline.readers.text import open_text, suffix_of

log = logging.getLogger(__name__)


class Record(NamedTuple):
    line: int  #: where it starts
    fields: list[str]
    lines: list[str]  #: as they stand in the file


def read_delimited(path: Path, columns: Columns, encoding: str | None) -> pd.DataFrame:
    csv.field_size_limit(2**31 - 1)
    with open_text(path, encoding) as file:
        head = list(islice(file, HEAD))
        if not any(line.strip(",;\t\r\n ") for line in head):
            raise InputError(f"{path} is empty.")
        top, delimiter = _find_header(head, columns.named("text"), "\t" if suffix_of(path) == ".tsv" else ",")
        spaced = delimiter != "\t" and f"{delimiter} " in head[top]
        dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced, "strict": True}

        def records(**changes: Any) -> Iterator[Record]:
            file.seek(0)
            return _records(path, islice(file, top, None), top + 1, dialect | changes)

        if delimiter == "\t" and _quotes_are_text(records):
            dialect["quoting"] = csv.QUOTE_NONE
        header = next(body := records()).fields
        return tabulated(header, _rows(path, header, body, columns, dialect))


def _find_header(lines: list[str], text_column: str, usual: str) -> tuple[int, str]:
    """The header's line and delimiter."""
    import clevercsv

    def delimiter_of(line: str) -> str:
        dialect = clevercsv.Sniffer().sniff(line[:2000].replace("\0", ""), delimiters=list(",;\t|"))
        return (dialect and dialect.delimiter) or usual

    for top, line in enumerate(lines):
        if text_column.lower() in line.lower():
            delimiter = delimiter_of(line)
            if is_header(
                line.split(delimiter), (title.split(delimiter) for title in lines[:top]), text_column
            ):
                return top, delimiter
    top = next(top for top, line in enumerate(lines) if line.strip())
    return top, delimiter_of(lines[top])


def _records(path: Path, lines: Iterable[str], line: int, dialect: dict[str, Any]) -> Iterator[Record]:
    lines, again = tee(lines)
    reader, first = csv.reader(lines, **dialect), line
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
    path: Path, header: list[str], records: Iterable[Record], columns: Columns, dialect: dict[str, Any]
) -> Iterator[list[str]]:
    categories = {columns.named(role).lower() for role in ("label", "group", "split")}
    may_be_missing = [place for place, name in enumerate(header) if name.strip().lower() in categories]
    with_missing = []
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
        if doubtful := [place for place in may_be_missing if fields[place] == "NA"]:
            # R writes a missing value as NA without quotes. A second reading tells which had them.
            bare = next(csv.reader((text.replace('"NA"', '"na"') for text in lines), **dialect))
            for place in (place for place in doubtful if bare[place] == "NA"):
                fields[place] = ""
                with_missing.append(str(line))
        yield fields[: len(header)]
    if with_missing:
        lines_named = some(dict.fromkeys(with_missing), 10)
        log.warning('%s: NA is read as missing, unless it is written "NA". Lines: %s', path, lines_named)
