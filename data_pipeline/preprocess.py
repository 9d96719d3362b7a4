"""Documents to trees, on all cores."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from data_pipeline.arrays import runs
from data_pipeline.corpus import write_corpus
from data_pipeline.documents import IMPORTED, Documents, ParserInfo, some
from data_pipeline.draft import Draft, Source
from data_pipeline.errors import InputError
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.tokens import draft
from data_pipeline.progress import progress_bar
from data_pipeline.splits import make_split, report_leaks
from data_pipeline.tree import Tree

log = logging.getLogger(__name__)
#: In characters: about 350,000 words.
LONGEST_TEXT = 2_000_000
_PART_CHARACTERS = 100_000
#: A worker takes about as long to start as this many parts take to parse.
_PARTS_A_WORKER = 2


@dataclass(frozen=True)
class Parsing:
    """How texts become trees. The discourse tree is always the built-in parser's."""

    parser: str = "builtin"  #: or `stanza`, for tokens, sentences, tags, phrases and dependencies
    units: str = "edu"  #: or `sentence`
    stanza_models: Path | None = None

    def info(self) -> ParserInfo:
        version = _builtin().version
        if self.parser == "stanza":
            version = f"{_stanza(self.stanza_models).version}+{version}"
        return ParserInfo(self.parser, version, self.units)

    def parse(self, sources: Sequence[Source]) -> list[Tree | None]:
        """A tree for each, or None for a blank text."""
        texts = [source for source in sources if isinstance(source, str) and source.strip()]
        fresh = iter(
            _stanza(self.stanza_models).drafts(texts) if self.parser == "stanza" else map(draft, texts)
        )
        sources_so_far = [
            (next(fresh) if item.strip() else None) if isinstance(item, str) else item for item in sources
        ]
        trees = _builtin().complete(
            (item for item in sources_so_far if isinstance(item, Draft)), self.units == "sentence"
        )
        return [next(trees) if isinstance(item, Draft) else item for item in sources_so_far]


def preprocess(
    documents: Documents,
    out: Path,
    parsing: Parsing = Parsing(),
    *,
    workers: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Parse documents into a corpus, and return its manifest. Without a split, they get a seeded one."""
    rows = documents.rows.assign(status=_statuses(documents))
    usable = rows["status"] == "ok"
    if not usable.any():
        raise InputError(
            f"{documents.name} has no usable text; the first row, {rows['id'][0]}: {rows['status'][0]}."
        )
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
    return write_corpus(
        parse_in_parts(replace(documents, rows=rows), parsing, workers, show_progress=True), out
    )


def parse_in_parts(
    documents: Documents,
    parsing: Parsing = Parsing(),
    workers: int | None = None,
    show_progress: bool = False,
) -> Iterator[Documents]:
    """The documents in order, a few at a time, with their trees and a `status` column.

    Documents that have trees keep them. A row that cannot be parsed stays, with None for its tree.
    """
    if parsing.parser != "builtin" and documents.sources is not None:
        raise InputError(f"{documents.name} brings its own tokens, which only the built-in parser takes.")
    rows = documents.rows.assign(status=_statuses(documents))
    for status, ids in rows["id"][rows["status"] != "ok"].groupby(rows["status"]):
        log.warning("%s, so not parsed: %s", status, some(ids))
    parts = list(runs(np.clip(rows["text"].map(len), 20, LONGEST_TEXT), _PART_CHARACTERS))
    if documents.trees is not None:
        info, parsed = documents.parser, iter([documents.trees[part] for part in parts])
    else:
        sources = [
            item if status == "ok" else ""
            for item, status in zip(documents.sources or rows["text"], rows["status"], strict=True)
        ]
        info = ParserInfo(IMPORTED, "", parsing.units) if documents.parser else parsing.info()
        parsed = _parse_all([sources[part] for part in parts], parsing, workers)
    with progress_bar(show_progress and documents.trees is None and len(parts) > 1) as progress:
        task = progress.add_task("parsing", total=len(rows))
        for part, trees in zip(parts, parsed, strict=True):
            progress.advance(task, len(trees))
            yield Documents(documents.name, rows.iloc[part].reset_index(drop=True), trees, info)


def _statuses(documents: Documents) -> list[str]:
    too_long = f"longer than {LONGEST_TEXT} characters"
    return [
        too_long if len(text) > LONGEST_TEXT else "ok" if text.strip() else "blank text"
        for text in documents.rows["text"]
    ]


def _parse_all(
    parts: list[list[Source]], parsing: Parsing, workers: int | None
) -> Iterator[list[Tree | None]]:
    # Stanza spreads its own work over the cores or a GPU, and each copy of it takes gigabytes.
    if (workers or parsing.parser) in (1, "stanza") or len(parts) < 2 * _PARTS_A_WORKER:
        return map(parsing.parse, parts)
    import joblib

    count = min(workers or joblib.cpu_count(), len(parts) // _PARTS_A_WORKER)
    return joblib.Parallel(count, return_as="generator", batch_size=1)(
        map(joblib.delayed(parsing.parse), parts)
    )


@cache
def _builtin() -> Parser:
    return Parser()


@cache
def _stanza(models: Path | None) -> Any:
    from data_pipeline.parser.stanza import StanzaParser

    return StanzaParser(models)
