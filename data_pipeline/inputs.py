"""Whatever a user names as input, as documents with the usual columns."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from data_pipeline.corpus import RESERVED_COLUMNS, TREE_COLUMNS, is_corpus, read_corpus
from data_pipeline.datasets import DATASETS, read_dataset
from data_pipeline.documents import IMPORTED, SPLIT_NAMES, SPLITS, Documents, ParserInfo, some
from data_pipeline.draft import Draft, Source
from data_pipeline.errors import InputError
from data_pipeline.parser.tokens import Cut, draft
from data_pipeline.tables import read_table
from data_pipeline.tree import Tree

log = logging.getLogger(__name__)
_TREE_FIELDS = {
    name: object if kind == pa.string() else np.int8 if kind == pa.int8() else np.int32
    for name, kind in TREE_COLUMNS.items()
}
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns. None means the usual name, if there is such a column."""

    id: str | None = None
    text: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None


def read_input(
    source: str | Path, columns: Columns | None = None, labelled: bool = True, given: Collection[Cut] = ()
) -> Documents:
    """A file, a folder of text files, a corpus, `-` for standard input, or a data set's name.

    Unless `labelled`, only the id and text are read, so that nothing in other columns can be in the way.
    `given` says what the texts are cut into already.
    """
    path, columns = Path(source), columns or Columns()
    # A name means the data set even after `preprocess recovery --out recovery`; `./recovery` is the folder.
    named = isinstance(source, str) and source in DATASETS and (is_corpus(path) or not path.exists())
    if named or is_corpus(path):
        if columns != Columns() or given:
            raise InputError(f"{source} is read as it is. Leave out the column options and --given.")
        return read_dataset(str(source)) if named else read_corpus(path)
    if str(source) != "-" and not path.exists():
        raise InputError(f"{source}: no such file or folder. The named data sets are {', '.join(DATASETS)}.")
    table = read_table(path, columns.text or "text", "tokens" in given)
    if table.empty:
        raise InputError(f"{source} has no rows.")
    sources: list[Source] | None = None
    cells = table.get(columns.text or "text")
    if set(_TREE_FIELDS) <= set(
        table.columns
    ):  # as `parse --format json` writes it, or one shard of a corpus
        sources = [
            _stored_tree(row, f"{source}, row {number}")
            for number, row in enumerate(table.to_dict("records"), 1)
        ]
        table = table.drop(columns=[*_TREE_FIELDS, "tree", "status"], errors="ignore")
    elif isinstance(cells, pd.Series) and any(isinstance(cell, Draft | Tree) for cell in cells):
        sources = cells.tolist()
        table[cells.name] = [
            cell.tokens.text() if isinstance(cell, Draft) else cell.text() if isinstance(cell, Tree) else cell
            for cell in cells
        ]
    rows = _standardised(table, columns, str(source), labelled)
    if sources is not None:
        return Documents(str(source), rows, parser=ParserInfo(IMPORTED, "", ""), sources=sources)
    return Documents(
        str(source), rows, sources=[draft(text, given) for text in rows["text"]] if given else None
    )


def _stored_tree(row: dict[Any, Any], name: str) -> Source:
    try:
        if not len(row["words"]):
            return ""
        arrays = (np.array(list(row[field]), kind) for field, kind in _TREE_FIELDS.items())
        return Tree(*arrays).check(name)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: the tree's columns are damaged ({error}).") from error


def _standardised(table: pd.DataFrame, columns: Columns, source: str, labelled: bool) -> pd.DataFrame:
    names = [str(name).strip() for name in table.columns]
    rows: dict[str, object] = {"id": [str(number) for number in range(1, len(table) + 1)]}
    taken = set()
    for role in [field.name for field in fields(Columns)] if labelled else ["id", "text"]:
        wanted = getattr(columns, role)
        places = [i for i, name in enumerate(names) if name == (wanted or role)]
        places = places or [
            i for i, name in enumerate(names) if name.lower() == (wanted or role).strip().lower()
        ]
        if len(places) > 1:
            raise InputError(
                f"{source} has {len(places)} columns named {wanted or role!r}. Rename all but one."
            )
        if not places and (wanted or role == "text"):
            raise InputError(
                f"{source} has no column {wanted or role!r}; its columns are {some(names, 20)}. "
                f"Name the {role} column with --{role}-column."
            )
        if places:
            taken.add(places[0])
            rows[role] = _values(table.iloc[:, places[0]], role, source)
    for place, name in enumerate(names if labelled else []):
        values = table.iloc[:, place]
        if place not in taken and (name or any(values.fillna("").astype(str))):
            name = name or f"column_{place + 1}"
            while name in rows or name in RESERVED_COLUMNS:
                name = f"source_{name}"
            rows[name] = _storable(values)
    return pd.DataFrame(rows)


def _values(column: pd.Series, role: str, source: str) -> list[str]:
    values = []
    for number, (value, missing) in enumerate(zip(column.tolist(), column.isna().tolist(), strict=True), 1):
        if isinstance(value, list | dict | bytes):
            raise InputError(
                f"{source}, row {number}: the {role} is {value!r:.60}, but must be one piece of text."
            )
        text = (
            "" if missing else str(int(value) if isinstance(value, float) and value.is_integer() else value)
        )
        # Half an emoji, as left by cutting a post short, cannot be stored.
        values.append(_SURROGATE.sub("\ufffd", text if role == "text" else text.strip()))
    if role == "id":
        values = [value or f"row-{number}" for number, value in enumerate(values, 1)]
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            log.warning("%s: ids that stand on more than one row: %s", source, some(repeated))
    elif role == "split":
        for number, value in enumerate(values, 1):
            if value.lower() not in SPLIT_NAMES:
                raise InputError(
                    f"{source}, row {number}: the split is {value!r}, but must be one of {some(SPLITS)}."
                )
        values = [SPLIT_NAMES[value.lower()] for value in values]
    elif role != "text":
        values = _one_spelling(values, role, source)
    return values


def _one_spelling(values: list[str], role: str, source: str) -> list[str]:
    """`Fake` beside `fake`, or `1.0` beside `1`, is one class. Its commonest spelling wins."""
    commonest: dict[str, str] = {}
    spelling = {
        value: commonest.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", value).casefold(), value)
        for value, _ in Counter(values).most_common()
    }
    if merged := [f"{value} as {kept}" for value, kept in spelling.items() if value != kept]:
        log.warning("%s: read the %s %s", source, role, some(merged))
    return [spelling[value] for value in values]


def _storable(column: pd.Series) -> pd.Series:
    """A column whose values are not all of one type that Parquet knows is kept as JSON text."""
    if column.dtype != object:
        return column
    try:
        array = pa.array(column, from_pandas=True)
        if not pa.types.is_nested(array.type):
            return pd.Series(array, dtype=pd.ArrowDtype(array.type))
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    return column.map(json.dumps, na_action="ignore").astype("string")
