"""Documents to trees, on all cores."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.arrays import runs
from data_pipeline.corpus import publish, shard_content, staging_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.shards import Job
from data_pipeline.parser.canonical import is_blank
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.splits import make_split, report_leaks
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
) -> dict[str, Any]:
    """Parse documents into a corpus, and return its manifest. With no split given, one is made.

    A run that was stopped goes on where it was. `scheduler` is the address of a Dask cluster.
    """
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
    job = plan(replace(documents, rows=rows), parsing, workers, scheduler, show_progress=True)
    with staging_corpus(folder := location(out)) as staged:
        return publish(job.files(shard_content, staged), job.documents, folder)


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
    parsing, rows = parsing or Parsing(), _with_status(documents.rows)
    if documents.parser and not parsing.accepts(documents.parser):
        log.info("the trees from %s are set aside, and the text is parsed anew", documents.parser)
        documents = replace(documents, trees=None, sources=None, parser=None)
    elif (given := documents.present()) is not None:
        rows.loc[(rows["status"] == "ok") & ~given, "status"] = "no tree"
    usable = rows["status"] == "ok"
    for status, ids in rows["id"][~usable].groupby(rows["status"]):
        log.warning("%s, so not parsed: %s", status, some(ids))
    lengths = np.fromiter(map(len, rows["text"]), np.int64, len(rows))
    parts = list(runs(lengths.clip(_LEAST_CHARACTERS, LONGEST_TEXT), _PART_CHARACTERS))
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
    def status(text: str) -> str:
        if len(text) > LONGEST_TEXT:
            return f"longer than {LONGEST_TEXT} characters"
        return "blank text" if is_blank(text) else "ok"

    return rows.assign(status=[status(text) for text in rows["text"]])
