"""Documents to trees, on all cores."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from data_pipeline.arrays import runs
from data_pipeline.corpus import write_corpus
from data_pipeline.documents import Documents, ParserInfo, some
from data_pipeline.errors import InputError
from data_pipeline.parser.parser import Parser
from data_pipeline.progress import progress_bar
from data_pipeline.splits import make_split, report_leaks
from data_pipeline.tree import Tree

log = logging.getLogger(__name__)
Units = Literal["edu", "sentence"]
#: In characters: about 350,000 words.
LONGEST_TEXT = 2_000_000
_PART_CHARACTERS = 100_000
#: A worker takes about as long to start as this many parts take to parse.
_PARTS_A_WORKER = 2


@cache
def builtin_parser() -> Parser:
    return Parser()


def builtin_info(units: str = "edu") -> ParserInfo:
    return ParserInfo("builtin", builtin_parser().version, units)


def preprocess(
    documents: Documents, out: Path, *, units: Units = "edu", workers: int | None = None, seed: int = 0
) -> dict[str, Any]:
    """Parse documents into a corpus, and return its manifest. Without a split, they get a seeded one."""
    rows = documents.rows.assign(status=_statuses(documents))
    usable = rows["status"] == "ok"
    if not usable.any():
        raise InputError(f"{documents.name} has no usable text: row {rows['id'][0]} is {rows['status'][0]}, for one.")
    if "label" in rows and (rows["label"] != "").any():
        if len(unlabelled := rows["id"][usable & (rows["label"] == "")]):
            log.warning("no label, so left out of training and scores: %s", some(unlabelled))
        usable &= rows["label"] != ""
    if "split" in rows:
        report_leaks(rows[usable])
    else:
        rows["split"] = "unused"
        if usable.any():
            rows.loc[usable, "split"] = make_split(rows[usable], seed)
    return write_corpus(parse_in_parts(replace(documents, rows=rows), units, workers, show_progress=True), out)


def parse_in_parts(
    documents: Documents, units: str = "edu", workers: int | None = None, show_progress: bool = False
) -> Iterator[Documents]:
    """The documents in order, a few at a time, with their trees and a `status` column.

    Documents that have trees keep them. A row that cannot be parsed stays, with None for its tree.
    """
    rows = documents.rows.assign(status=_statuses(documents))
    for status, ids in rows["id"][rows["status"] != "ok"].groupby(rows["status"]):
        log.warning("%s, so not parsed: %s", status, some(ids))
    texts = rows["text"].where(rows["status"] == "ok", "")
    parts = list(runs(np.maximum(texts.str.len(), 20), _PART_CHARACTERS))
    if documents.trees is not None:
        parser, parsed = documents.parser, (documents.trees[part] for part in parts)
    else:
        parser, parsed = builtin_info(units), _parse_all([texts.iloc[part] for part in parts], units, workers)
    with progress_bar(show_progress and documents.trees is None and len(parts) > 1) as progress:
        task = progress.add_task("parsing", total=len(rows))
        for part, trees in zip(parts, parsed, strict=True):
            progress.advance(task, len(trees))
            yield Documents(documents.name, rows.iloc[part].reset_index(drop=True), trees, parser)


def _statuses(documents: Documents) -> list[str]:
    return [
        "blank text" if not text.strip() else f"longer than {LONGEST_TEXT} characters" if len(text) > LONGEST_TEXT else "ok"
        for text in documents.rows["text"]
    ]


def _parse_all(parts: Sequence[Sequence[str]], units: str, workers: int | None) -> Iterator[list[Tree | None]]:
    if workers == 1 or len(parts) < 2 * _PARTS_A_WORKER:
        return (_parse(list(part), units) for part in parts)
    import joblib

    count = min(workers or joblib.cpu_count(), len(parts) // _PARTS_A_WORKER)
    pool = joblib.Parallel(count, return_as="generator", batch_size=1)
    return pool(joblib.delayed(_parse)(list(part), units) for part in parts)


def _parse(texts: list[str], units: str) -> list[Tree | None]:
    return builtin_parser().parse(texts, sentence_units=units == "sentence")
