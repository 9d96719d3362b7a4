"""A user's table, with its id, text, label, group and split under those names and in one form."""

import json
import logging
import re
from collections import Counter
from dataclasses import asdict, dataclass
from functools import partial

import pandas as pd
import pyarrow as pa

from data_pipeline.corpus import RESERVED_COLUMNS
from data_pipeline.documents import SPLIT_NAMES, SPLITS, class_key, some
from data_pipeline.errors import InputError

log = logging.getLogger(__name__)
# Half an emoji, as left by cutting a post short, cannot be stored.
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns. None means the usual name, if there is such a column."""

    id: str | None = None
    text: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None

    def named(self, role: str) -> str:
        return (getattr(self, role) or role).strip()


def standardised(table: pd.DataFrame, columns: Columns, source: str, labelled: bool) -> pd.DataFrame:
    names = [str(name).strip() for name in table.columns]
    wanted = {role: name for role, name in asdict(columns).items() if labelled or role in ("id", "text")}
    found = {role: find_column(names, role, name, source) for role, name in wanted.items()}
    places = {role: place for role, place in found.items() if place is not None}
    # Without ids, a row is known by its number, so even an empty one must stay.
    if "id" in places and (empty := _empty_rows(table, places["id"])).any():
        numbers = some(map(str, table.index[empty] + 1))
        log.warning("%s: rows with nothing in them, passed over: %s", source, numbers)
        table = table[~empty].reset_index(drop=True)
    rows: dict[str, object] = {"id": [str(number) for number in range(1, len(table) + 1)]}
    for role, place in places.items():
        column = table.iloc[:, place]
        if role != "text":
            rows[role] = _CLEANERS[role]([value.strip() for value in _strings(column, role, source)], source)
        elif isinstance(column.dtype, pd.StringDtype):  # no copy of what may be gigabytes
            rows[role] = column.fillna("") if column.hasnans else column
        else:
            rows[role] = _strings(column, role, source)
    for place, name in enumerate(names if labelled else []):
        column = table.iloc[:, place]
        if place not in places.values() and (name or column.astype(str).ne("").any()):
            name = name or f"column_{place + 1}"
            while name in rows or name in RESERVED_COLUMNS:
                name = f"source_{name}"
            rows[name] = _storable(column)
    return pd.DataFrame(rows)


def _empty_rows(table: pd.DataFrame, id_place: int) -> pd.Series:
    without_id = table[table.iloc[:, id_place].astype(str).str.strip().eq("")].astype(str)
    blank = without_id.map(lambda value: not str(value).strip()).all(axis=1)
    return blank.reindex(table.index, fill_value=False)


def find_column(names: list[str], role: str, chosen: str | None, source: str) -> int | None:
    wanted = (chosen or role).strip()
    exact = [place for place, name in enumerate(names) if name == wanted]
    places = exact or [place for place, name in enumerate(names) if name.lower() == wanted.lower()]
    if len(places) > 1:
        raise InputError(f"{source} has {len(places)} columns named {wanted!r}. Rename all but one.")
    if not places and (chosen or role == "text"):
        raise InputError(
            f"{source} has no column {wanted!r}; its columns are {some(names, 20)}. "
            f"Name the {role} column with --{role}-column."
        )
    return places[0] if places else None


def _strings(column: pd.Series, role: str, source: str) -> list[str]:
    values = []
    for row, (value, missing) in enumerate(zip(column.tolist(), column.isna().tolist(), strict=True), 1):
        if isinstance(value, list | dict | bytes):
            raise InputError(f"{source}, row {row}: the {role} is {value!r:.60}, but must be one string.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        values.append("" if missing else _SURROGATE.sub("\ufffd", str(value)))
    return values


def _ids(values: list[str], source: str) -> list[str]:
    ids = [value or f"row-{row}" for row, value in enumerate(values, 1)]
    first: dict[str, int] = {}
    places = ((value, first.setdefault(value, row), row) for row, value in enumerate(ids, 1))
    if repeated := [f"{value} (rows {earlier} and {row})" for value, earlier, row in places if earlier < row]:
        log.warning("%s: ids that stand on more than one row: %s", source, some(repeated, 20))
    return ids


def _splits(values: list[str], source: str) -> list[str]:
    for row, value in enumerate(values, 1):
        if value.lower() not in SPLIT_NAMES:
            raise InputError(f"{source}, row {row}: the split is {value!r}, not one of {some(SPLITS)}.")
    if blank := [str(row) for row, value in enumerate(values, 1) if not value]:
        log.warning("%s: rows without a split, and so unused: %s", source, some(blank))
    return [SPLIT_NAMES[value.lower()] for value in values]


def _one_spelling(values: list[str], source: str) -> list[str]:
    """Of a name's spellings, the commonest wins."""
    commonest: dict[str, str] = {}
    ranked = (value for value, _ in Counter(values).most_common())
    spelling = {value: commonest.setdefault(class_key(value), value) for value in ranked}
    if merged := [f"{value} as {kept}" for value, kept in spelling.items() if value != kept]:
        log.warning("%s: read %s", source, some(merged))
    return [spelling[value] for value in values]


def _storable(column: pd.Series) -> pd.Series:
    """A column whose values are not all of one plain type is kept as JSON text."""
    if column.dtype != object:
        return column
    try:
        array = pa.array(column, from_pandas=True)
        if not pa.types.is_nested(array.type):
            return pd.Series(array, dtype=pd.ArrowDtype(array.type))
    except (pa.ArrowException, OverflowError, UnicodeError):
        pass
    return column.map(partial(json.dumps, default=str), na_action="ignore").astype("string")


_CLEANERS = {"id": _ids, "label": _one_spelling, "group": _one_spelling, "split": _splits}
