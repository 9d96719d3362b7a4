"""What CSV files and workbooks share: a header that may stand under a title, and rows of text."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from data_pipeline.documents import some
from data_pipeline.readers.options import Reading

log = logging.getLogger(__name__)
#: The header is among this many rows from the top.
HEAD = 20
_ROWS_AT_ONCE = 500


def is_header(row: Sequence[str], above: Iterable[Sequence[str]], text_names: Collection[str]) -> bool:
    """Whether the row names a text column, and only a title stands above it."""
    own = _names(row)
    only_titles = all(len(_names(title)) < min(len(own), 3) for title in above)
    return only_titles and any(name in text_names for name in own)


def tabulated(path: Path, header: Sequence[str], rows: Iterator[list[str]]) -> pd.DataFrame:
    """The rows as a table, without repeats of the header and without empty rows at the end."""
    parts = []
    count = kept = 0
    rows = _without_repeats(path, header, rows)
    # The table is packed as it comes, since Python's strings take more room.
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        parts.append(pd.DataFrame(chunk, dtype=str))
        for row in chunk:
            count += 1
            kept = count if any(map(str.strip, row)) else kept
    if not kept:
        return pd.DataFrame(columns=header)
    return pd.concat(parts, ignore_index=True).iloc[:kept].set_axis(header, axis=1)


class MissingValues:
    """Empties the cells of the label, group and split columns that hold a mark such as `N/A`."""

    def __init__(self, header: Sequence[str], reading: Reading) -> None:
        categories = {reading.columns.named(role).lower() for role in ("label", "group", "split")}
        self._places = [place for place, name in enumerate(header) if _name(name) in categories]
        self._marks = reading.missing_marks
        self._found: set[str] = set()
        self._lines: dict[str, None] = {}

    def marked(self, row: Sequence[str]) -> list[int]:
        """The places in a row that hold a mark."""
        return [place for place in self._places if row[place].strip() in self._marks]

    def clear(self, row: list[str], places: Iterable[int], line: int) -> None:
        """Empty those places of the row, and remember its line for the notice."""
        for place in places:
            self._found.add(row[place].strip())
            self._lines[str(line)] = None
            row[place] = ""

    def report(self, path: Path) -> None:
        """Log one notice for all the cells that were emptied."""
        if self._found:
            message = "%s: %s read as missing. To keep one as a class, name it in --labels. Lines: %s"
            log.warning(message, path, some(sorted(self._found)), some(self._lines, 10))


def _without_repeats(path: Path, header: Sequence[str], rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """Files that were joined end to end bring a header each. In a single column, such a row may be a text."""
    names = _names(header)
    repeats = 0
    for row in rows:
        if len(names) > 1 and _name(row[0]) == _name(header[0]) and _names(row) == names:
            repeats += 1
        else:
            yield row
    if repeats:
        log.warning("%s: rows that repeat the header, passed over: %d", path, repeats)


def _names(cells: Sequence[str]) -> list[str]:
    return [name for name in map(_name, cells) if name]


def _name(cell: str) -> str:
    return cell.strip().strip('"\ufeff').strip().lower()
