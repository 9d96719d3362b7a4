"""What CSV files and workbooks share: a header that may stand under a title, and rows of text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pandas as pd

#: The header is among this many rows from the top.
HEAD = 20
_ROWS_AT_ONCE = 500


def is_header(row: Sequence[str], above: Iterable[Sequence[str]], text_column: str) -> bool:
    """It names the text column, and only a title stands above it."""

    def names(cells: Sequence[str]) -> list[str]:
        return [name for cell in cells if (name := cell.strip().strip('"').strip().lower())]

    own = names(row)
    return text_column.lower() in own and all(len(names(title)) < min(len(own), 3) for title in above)


def tabulated(header: Sequence[str], rows: Iterator[list[str]]) -> pd.DataFrame:
    """Without the empty rows at its end. It is packed as it comes, since Python's strings take more room."""
    parts, count, kept = [], 0, 0
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        parts.append(pd.DataFrame(some, dtype=str))
        for row in some:
            count += 1
            kept = count if any(map(str.strip, row)) else kept
    if not kept:
        return pd.DataFrame(columns=header)
    return pd.concat(parts, ignore_index=True).iloc[:kept].set_axis(header, axis=1)
