"""Documents to trees, on all cores."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.arrays import slices_within_budget
from data_pipeline.corpus import publish, shard_content, staging_corpus
from data_pipeline.documents import SIGNATURE, Documents, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.shards import Job
from data_pipeline.parser.canonical import is_blank
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.splits import make_split, report_leaks
from data_pipeline.splits.copies import signatures
from data_pipeline.splits.giveaways import grouped_by_giveaway
from data_pipeline.storage.files import location

log = logging.getLogger(__name__)
#: In characters: about 350,000 words.
LONGEST_TEXT = 2_000_000
_PART_CHARACTERS = 100_000
#: A document costs as much as this many characters, however short it is.
_LEAST_CHARACTERS = 20


def preprocess(
    documents: Documents,
    out: str | Path,
    parsing: Parsing | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    auto_group: bool = True,
) -> dict[str, Any]:
    """Parse documents into a corpus, and return its manifest. With no split given, one is made.

    A run that was stopped goes on where it was. `scheduler` is the address of a Dask cluster.
    `seed` and `auto_group` are those of `with_split`.
    """
    job = plan(with_split(documents, seed, auto_group), parsing, workers, scheduler, show_progress=True)
    with staging_corpus(folder := location(out)) as staged:
        return publish(job.files(shard_content, staged), job.documents, folder)


def with_split(documents: Documents, seed: int = 0, auto_group: bool = True) -> Documents:
    """The documents with each row's `status`, signature and `split`. A given split stays as it is.

    With `auto_group`, a split that is made here keeps apart the values of a column that gives the label
    away, and that column becomes the `group`.
    """
    rows = _with_status(documents.rows)
    usable = rows["status"] == "ok"
    if not usable.any():
        raise InputError(f"{documents.name} has no usable text. Its first row: {some(rows['status'][:1])}.")
    if "label" in rows and (rows["label"] != "").any():
        if len(unlabelled := rows["id"][usable & (rows["label"] == "")]):
            log.warning("no label, so left out of training and scores: %s", some(unlabelled))
        usable &= rows["label"] != ""
    rows[SIGNATURE] = signatures(rows["text"])
    if documents.has_given_split():
        report_leaks(rows[usable])
        return replace(documents, rows=rows)
    rows["split"] = "unused"
    if usable.any():
        dealt = rows[usable]
        if auto_group:
            dealt = grouped_by_giveaway(dealt, "To let them cross the split, pass --no-auto-group.")
        rows.loc[usable, "split"] = make_split(dealt, seed)
        if "group" in dealt:
            rows.loc[usable, "group"] = dealt["group"]
            rows["group"] = rows["group"].fillna("")
    return replace(documents, rows=rows, split_seed=seed)


def parse_in_parts(
    documents: Documents,
    parsing: Parsing | None = None,
    workers: int | None = None,
    show_progress: bool = False,
) -> Iterator[Documents]:
    """The documents in order, a few at a time, with their trees and a `status` column.

    A row that cannot be parsed stays, with None for its tree.
    """
    return plan(documents, parsing, workers, None, show_progress).parsed()


def plan(
    documents: Documents,
    parsing: Parsing | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    show_progress: bool = False,
) -> Job:
    """Settle which rows are parsed, by what, and in which parts."""
    parsing = parsing or Parsing()
    rows = _with_status(documents.rows)
    if documents.parser and not parsing.accepts(documents.parser):
        log.info("the trees from %s are set aside, and the text is parsed anew", documents.parser)
        documents = replace(documents, trees=None, sources=None, parser=None)
    elif (given := documents.present()) is not None:
        rows.loc[(rows["status"] == "ok") & ~given, "status"] = "no tree"
    usable = rows["status"] == "ok"
    for status, ids in rows["id"][~usable].groupby(rows["status"]):
        log.warning("%s, so not parsed: %s", status, some(ids))
    lengths = np.fromiter(map(len, rows["text"]), np.int64, len(rows))
    parts = list(slices_within_budget(lengths.clip(_LEAST_CHARACTERS, LONGEST_TEXT), _PART_CHARACTERS))
    info = _origin(documents, parsing) if documents.trees is None else documents.parser
    return Job(replace(documents, rows=rows, parser=info), parts, parsing, workers, scheduler, show_progress)


def _origin(documents: Documents, parsing: Parsing) -> ParserInfo:
    if documents.parser:
        return documents.parser._replace(units=parsing.units or "edu")
    if documents.sources and parsing.parser == "stanza":
        raise InputError("only the built-in parser takes text that is cut already. Leave out --given.")
    info = parsing.info()
    return info._replace(version=f"{info.version}+given") if documents.sources else info


def _with_status(rows: pd.DataFrame) -> pd.DataFrame:
    def status(text: str, as_read: str) -> str:
        if len(text) > LONGEST_TEXT:
            return f"longer than {LONGEST_TEXT} characters"
        if is_blank(text):
            return "unreadable" if as_read == "unreadable" else "blank text"
        return "ok"

    return rows.assign(status=list(map(status, rows["text"], rows.get("status", repeat("ok")))))
