"""A user's table, with its id, text, label, group and split under those names and in one form."""

import json
import logging
import re
from collections import Counter
from functools import partial

import pandas as pd
import pyarrow as pa
import regex

from data_pipeline.corpus import RESERVED_COLUMNS
from data_pipeline.documents import SPLITS, class_key, some
from data_pipeline.errors import InputError
from data_pipeline.readers.options import Columns
from data_pipeline.readers.split_names import is_split_name, splits_of_values

log = logging.getLogger(__name__)
# Half an emoji, as left by cutting a post short, cannot be stored.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Invisible characters, and a full stop after a word, do not make another class.
_UNIMPORTANT = regex.compile(r"\p{Cf}|(?<=\p{L})\.$")
_PADDING = regex.compile(r"^[\s\p{Cf}]+|(?<![\s\p{Cf}])[\s\p{Cf}]+$")
_TRUTH_VALUES = {"false": "0", "true": "1", "0": "0", "1": "1", "": ""}


def standardised(table: pd.DataFrame, columns: Columns, source: str, labelled: bool) -> pd.DataFrame:
    """The table as `Documents.rows`. Unless `labelled`, only its id and text are kept."""
    names = [_trimmed(str(name)) for name in table.columns]
    roles = ("id", "label", "group", "split") if labelled else ("id",)
    text_places = find_text_columns(names, columns, source)
    found = {role: _find_column(names, role, getattr(columns, role), source) for role in roles}
    places = {role: place for role, place in found.items() if place is not None}
    # Without ids, a row is known by its number, so even an empty one must stay.
    if "id" in places and (empty := _empty_rows(table, places["id"])).any():
        numbers = some(map(str, table.index[empty] + 1))
        log.warning("%s: rows with nothing in them, passed over: %s", source, numbers)
        table = table[~empty].reset_index(drop=True)
    rows: dict[str, object] = {"id": [str(number) for number in range(1, len(table) + 1)]}
    rows["text"] = _texts([table.iloc[:, place] for place in text_places], source)
    for role, place in places.items():
        values = _strings(table.iloc[:, place], role, source)
        trimmed = {value: _trimmed(value) for value in set(values)}
        rows[role] = _CLEANERS[role]([trimmed[value] for value in values], source)
    # Reports call the groups by their own name, such as `publisher`.
    if "group" in places and names[places["group"]].lower() not in RESERVED_COLUMNS:
        rows[names[places["group"]]] = rows["group"]
    for place, name in enumerate(names if labelled else []):
        column = table.iloc[:, place]
        if place not in (*text_places, *places.values()) and (name or column.astype(str).ne("").any()):
            name = name or f"column_{place + 1}"
            while name in rows or name in RESERVED_COLUMNS:
                name = f"source_{name}"
            rows[name] = _storable(column)
    return pd.DataFrame(rows)


def find_text_columns(names: list[str], columns: Columns, source: str) -> list[int]:
    """The places among `names` of the columns that make up the text. One that is absent is an error."""
    whole = columns.named("text")
    wanted = [whole] if whole.lower() in map(str.lower, names) else whole.split(",")
    places = [_find_column(names, "text", name, source) for name in wanted if name.strip()]
    if not places:
        raise InputError(f"--text-column takes names with commas between; got {whole!r}.")
    return [place for place in places if place is not None]


def _texts(columns: list[pd.Series], source: str) -> pd.Series | list[str]:
    if len(columns) > 1:
        rows = zip(*(_strings(column, "text", source) for column in columns), strict=True)
        return ["\n\n".join(filter(str.strip, pieces)) for pieces in rows]
    if isinstance((column := columns[0]).dtype, pd.StringDtype):  # This avoids a copy of gigabytes.
        return column.fillna("") if column.hasnans else column
    return _strings(column, "text", source)


def _trimmed(value: str) -> str:
    """The value without spaces or invisible characters at its ends."""
    return value.strip() if value.isascii() else _PADDING.sub("", value)


def _empty_rows(table: pd.DataFrame, id_place: int) -> pd.Series:
    without_id = table[table.iloc[:, id_place].astype(str).str.strip().eq("")].astype(str)
    blank = without_id.map(lambda value: not str(value).strip()).all(axis=1)
    return blank.reindex(table.index, fill_value=False)


def _find_column(names: list[str], role: str, chosen: str | None, source: str) -> int | None:
    wanted = (chosen or role).strip()
    exact = [place for place, name in enumerate(names) if name == wanted]
    places = exact or [place for place, name in enumerate(names) if name.lower() == wanted.lower()]
    if len(places) > 1:
        raise InputError(f"{source} has {len(places)} columns named {wanted!r}. Rename all but one.")
    if not places and chosen:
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
        if not is_split_name(value):
            raise InputError(f"{source}, row {row}: the split is {value!r}, not one of {some(SPLITS)}.")
    if blank := [str(row) for row, value in enumerate(values, 1) if not value]:
        log.warning("%s: rows without a split, and so unused: %s", source, some(blank))
    splits = splits_of_values(set(values))
    return [splits[value] for value in values]


def _one_spelling(values: list[str], source: str) -> list[str]:
    """Every spelling of a name becomes its commonest one. In a tie, the plainest wins."""
    counts = Counter(values)
    ranked = sorted(counts, key=lambda name: (-counts[name], not name.isascii(), len(name)))
    keys = [class_key(" ".join(_UNIMPORTANT.sub("", value).split())) for value in ranked]
    if set(keys) <= set(_TRUTH_VALUES):  # Beside other classes, `true` need not be 1.
        keys = [_TRUTH_VALUES[key] for key in keys]
    commonest: dict[str, str] = {}
    spelling = {value: commonest.setdefault(key, value) for value, key in zip(ranked, keys, strict=True)}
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
