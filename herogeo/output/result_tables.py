"""A table of results as CSV, Markdown or LaTeX. This module imports no PyTorch."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pylatexenc.latexencode import unicode_to_latex

from data_pipeline.storage.outputs import write_output
from data_pipeline.storage.table_files import checked_suffix, csv_cell

RESULT_SUFFIXES = (".csv", ".md", ".tex")
# An underscore inside a word, as in macro_f1, is no markup, and reads better bare.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def write_table(frame: pd.DataFrame, path: str | Path, force: bool = False) -> None:
    """Write `format_table(frame, suffix)` to a file whose name ends in `.csv`, `.md` or `.tex`.

    Without `force`, a file that exists is replaced only if herogeo wrote it and nobody has changed it.
    """
    path = Path(path)
    write_output([format_table(frame, checked_suffix(path, RESULT_SUFFIXES))], path, force)


def format_table(frame: pd.DataFrame, suffix: str) -> str:
    """The frame as CSV, as a Markdown table, or as a LaTeX `tabular` that needs `booktabs`.

    CSV keeps every digit, and the other two round to three decimals. A missing value is an empty cell, and a
    list, such as an interval, is written `[0.812, 0.907]`. Text stays text: it becomes no formula or markup.
    An index that has a name, or is not of integers, becomes the first column.
    """
    if any(frame.index.names) or not is_numeric_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    return {".csv": _csv, ".md": _markdown, ".tex": _latex}[suffix](frame)


def _csv(frame: pd.DataFrame) -> str:
    cells = _as_text(frame, str, repr)
    columns = [
        cells.iloc[:, place] if is_numeric_dtype(kind) else cells.iloc[:, place].map(csv_cell)
        for place, kind in enumerate(frame.dtypes)
    ]
    return "".join(
        ",".join(row) + "\n" for row in [map(csv_cell, cells.columns), *zip(*columns, strict=True)]
    )


def _markdown(frame: pd.DataFrame) -> str:
    cells = _as_text(frame, lambda text: _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _one_line(text)), "{:.3f}".format)
    sides = ["right" if is_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    return cells.to_markdown(index=False, disable_numparse=True, colalign=sides if len(frame) else ()) + "\n"


def _latex(frame: pd.DataFrame) -> str:
    sides = "".join("r" if is_numeric_dtype(kind) else "l" for kind in frame.dtypes)
    # A minus sign is set in math mode, where a hyphen would be too short.
    cells = _as_text(frame, _latex_text, lambda number: f"{number:.3f}".replace("-", "$-$"))
    # The line break before a row would take a leading bracket or star for its own argument.
    cells = cells.rename(columns=_braced).map(_braced)
    return cells.style.hide().to_latex(column_format=sides, hrules=True)


def _latex_text(text: str) -> str:
    escaped = unicode_to_latex(_one_line(text), unknown_char_policy="keep", unknown_char_warning=False)
    # TeX would join two hyphens into a dash, and print a bar as one.
    return re.sub("-(?=-)", "-{}", escaped).replace("|", r"\textbar{}")


def _braced(cell: str) -> str:
    return f"{{{cell}}}" if cell.startswith(("[", "*")) else cell


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()


def _as_text(
    frame: pd.DataFrame, escape: Callable[[str], str], number: Callable[[float], str]
) -> pd.DataFrame:
    """The frame with every cell and heading as a string. `number` writes floats, and `escape` all else."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray):
            return f"[{', '.join(map(text, value))}]"
        if pd.isna(value):
            return ""
        return number(float(value)) if isinstance(value, float | np.floating) else escape(str(value))

    headings = [escape(" ".join(map(str, name)) if isinstance(name, tuple) else str(name)) for name in frame]
    rows = [list(map(text, row)) for row in frame.astype(object).to_numpy()]
    return pd.DataFrame(rows, columns=headings, dtype=object)
