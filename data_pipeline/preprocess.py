"""Documents to trees, on all cores."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.arrays import runs
from data_pipeline.corpus import write_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.draft import Source
from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.progress import progress_bar
from data_pipeline.splits import make_split, report_leaks
from data_pipeline.tree import Tree

log = logging.getLogger(__name__)
#: In characters: about 350,000 words.
LONGEST_TEXT = 2_000_000
_PART_CHARACTERS = 100_000
#: A worker takes about as long to start as this many parts take to parse.
_PARTS_A_WORKER = 2


def preprocess(
    documents: Documents,
    out: Path,
    parsing: Parsing | None = None,
    *,
    workers: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Parse documents into a corpus, and return its manifest. With no split given, one is made."""
    rows = _with_status(documents.rows)
    usable = rows["status"] == "ok"
    if not usable.any():
        raise InputError(f"{documents.name} has no usable text. Its first row: {some(rows['status'][:1])}.")
    if "label" in rows and (rows["label"] != "").any():
        if len(unlabelled := rows["id"][usable & (rows["label"] == "")]):
            log.warning("no label, so left out of training and scores: %s", some(unlabelled))
        usable &= rows["label"] != ""
    if documents.has_given_split():
        report_leaks(rows[usable])
    else:
        rows["split"] = "unused"
        if usable.any():
            rows.loc[usable, "split"] = make_split(rows[usable], seed)
        documents = replace(documents, split_seed=seed)
    parts = parse_in_parts(replace(documents, rows=rows), parsing, workers, show_progress=True)
    return write_corpus(parts, out)


def parse_in_parts(
    documents: Documents,
    parsing: Parsing | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> Iterator[Documents]:
    """The documents in order, a few at a time, with their trees and a `status` column.

    A row that cannot be parsed stays, with None for its tree.
    """
    parsing, rows = parsing or Parsing(), _with_status(documents.rows)
    usable = rows["status"] == "ok"
    for status, ids in rows["id"][~usable].groupby(rows["status"]):
        log.warning("%s, so not parsed: %s", status, some(ids))
    if documents.parser and not parsing.accepts(documents.parser):
        log.info("the trees from %s are set aside, and the text is parsed anew", documents.parser)
        documents = replace(documents, trees=None, sources=None, parser=None)
    parts = list(runs(np.clip(rows["text"].map(len), 20, LONGEST_TEXT), _PART_CHARACTERS))
    if documents.trees is not None:
        info, parsed = documents.parser, iter([documents.trees[part] for part in parts])
    else:
        info = _origin(documents, parsing)
        sources = [
            item if ok else "" for item, ok in zip(documents.sources or rows["text"], usable, strict=True)
        ]
        parsed = _parse_all([sources[part] for part in parts], parsing, workers)
    with progress_bar(show_progress and documents.trees is None and len(parts) > 1) as progress:
        task = progress.add_task("parsing", total=len(rows))
        for part, trees in zip(parts, parsed, strict=True):
            progress.advance(task, len(trees))
            own = rows.iloc[part].reset_index(drop=True)
            yield replace(documents, rows=own, trees=trees, parser=info, sources=None)


def _origin(documents: Documents, parsing: Parsing) -> ParserInfo:
    if documents.parser:
        return documents.parser._replace(units=parsing.units or "edu")
    if documents.sources and parsing.parser == "stanza":
        raise InputError("only the built-in parser takes text that is cut already. Leave out --given.")
    info = parsing.info()
    return info._replace(version=f"{info.version}+given") if documents.sources else info


def _with_status(rows: pd.DataFrame) -> pd.DataFrame:
    def status(text: str) -> str:
        if len(text) > LONGEST_TEXT:
            return f"longer than {LONGEST_TEXT} characters"
        return "ok" if text.strip() else "blank text"

    return rows.assign(status=[status(text) for text in rows["text"]])


def _parse_all(
    parts: list[list[Source]], parsing: Parsing, workers: int | None
) -> Iterator[list[Tree | None]]:
    # Stanza spreads its own work over the cores or a GPU, and each copy of it takes gigabytes.
    if workers == 1 or parsing.parser == "stanza" or len(parts) < 2 * _PARTS_A_WORKER:
        return map(parsing.parse, parts)
    import joblib

    # A reader that stops early, as `head` does, is no cause for a warning.
    warnings.filterwarnings("ignore", ".*adjusting the input task iterator", module="joblib")
    count = min(workers or joblib.cpu_count(), len(parts) // _PARTS_A_WORKER)
    pool = joblib.Parallel(count, return_as="generator", batch_size=1)
    return pool(map(joblib.delayed(parsing.parse), parts))
