"""The results of `evaluate` and `compare` as tables for a reader, and as files."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from data_pipeline.storage.table_files import write_tables
from herogeo.output.result_tables import write_table

#: The columns of a comparison that a reader is shown, and their headings.
_HEADINGS = {
    "method": "method",
    "train": "trained on",
    "test": "tested on",
    "macro_f1": "macro-F1",
    "macro_f1_interval": "95% interval",
    "leaked": "leaked",
    "macro_f1_without_leaks": "without leaks",
    "gain": "gain",
    "gain_interval": "95% interval",
    "p": "p",
    "auc": "AUC",
    "seconds": "seconds",
    "error": "error",
}
_DETAILS = ("per_class", "confusion", "by", "warnings")


def comparison_table(table: pd.DataFrame) -> pd.DataFrame:
    """The main columns of `Comparison.table`, under headings. Leaks are shown only if there are any."""
    hidden = () if table["leaked"].any() else ("leaked", "macro_f1_without_leaks")
    shown = [name for name in _HEADINGS if name in table and name not in hidden]
    return table[shown].reset_index(drop=True).rename(columns=_HEADINGS)


def evaluation_tables(scores: dict[str, Any], by: str | None) -> list[pd.DataFrame]:
    """An evaluation's scores and confusion counts for each class, and its scores for each value of `by`."""
    confusion = pd.DataFrame.from_dict(scores["confusion"], orient="index").add_prefix("predicted ")
    per_class = pd.DataFrame.from_dict(scores["per_class"], orient="index")
    found = [per_class.join(confusion).reset_index(names="class")]
    if by is not None:
        values = pd.DataFrame.from_dict(scores["by"], orient="index")
        found.append(values.reset_index(names=by, allow_duplicates=True))
    return found


def main_scores(scores: dict[str, Any]) -> dict[str, Any]:
    """An evaluation without its tables and warnings."""
    return {name: value for name, value in scores.items() if name not in _DETAILS}


def write_comparison(table: pd.DataFrame, out: Path, force: bool) -> None:
    """Write every column as CSV, or the main ones as Markdown or LaTeX."""
    write_table(
        table.reset_index(drop=True) if out.suffix.lower() == ".csv" else comparison_table(table), out, force
    )


def write_rows(frame: pd.DataFrame, out: Path, force: bool) -> None:
    """Write predictions or folds as CSV, JSON Lines or Parquet. What is no number becomes text."""
    texts = {name: "string" for name, kind in frame.dtypes.items() if not is_numeric_dtype(kind)}
    write_tables([pa.Table.from_pandas(frame.astype(texts), preserve_index=False)], out, ".csv", force)
