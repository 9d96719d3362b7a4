"""Excel workbooks, with each cell as the text that it stands for."""

import io
import re
import warnings
from collections.abc import Collection, Iterator
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from data_pipeline.readers.grids import HEAD, MissingValues, is_header, tabulated
from data_pipeline.readers.options import Reading
from data_pipeline.readers.text import check_unpacked


def read_workbook(path: Path, reading: Reading) -> pd.DataFrame:
    """Read the one visible sheet that has the text column."""
    import openpyxl

    data = io.BytesIO(path.read_bytes())
    try:
        size = sum(part.file_size for part in ZipFile(data).infolist())
        check_unpacked(path, len(data.getvalue()), size, "Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
            sheets = {sheet.title: _cells(sheet) for sheet in book if sheet.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on those of its zip and XML libraries, and many more
        raise InputError(f"{path} is not a readable workbook ({error}). Save it anew, or as CSV.") from error
    text_column = reading.columns.named("text")
    text_names = reading.columns.text_names()
    tops = {name: top for name, rows in sheets.items() for top in islice(_headers(rows, text_names), 1)}
    if len(tops) > 1:
        raise InputError(
            f"{path} has a column {text_column!r} on the sheets {some(tops)}. Save one of them on its own."
        )
    # Without such a sheet, the first row of any gives the columns that the error will list.
    firsts = ((name, top) for name, rows in sheets.items() for top, row in enumerate(rows) if any(row))
    for name, top in chain(tops.items(), firsts):
        width = max(map(len, sheets[name][top:]))
        header, *rows = (row + [""] * (width - len(row)) for row in sheets[name][top:])
        missing = MissingValues(header, reading)
        for line, row in enumerate(rows, top + 2):
            missing.clear(row, missing.marked(row), line)
        missing.report(path)
        return tabulated(path, header, iter(rows))
    raise InputError(f"{path} is empty.")


def _headers(rows: list[list[str]], text_names: Collection[str]) -> Iterator[int]:
    return (top for top, row in enumerate(rows[:HEAD]) if is_header(row, rows[:top], text_names))


def _cells(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs state too few rows
    return [[_text(cell) for cell in row] for row in sheet]


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case _ if value is None or cell.data_type == "e":  # an error, such as #N/A
            return ""
        case str():
            return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case bool():
            return str(value)
        case int() | float() if float(value).is_integer():
            padded = re.fullmatch("0+", cell.number_format)
            return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return str(value)
