"""From a user's texts or documents to trees of the kind that a model was trained on."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import get_args

import pandas as pd

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import ParserInfo, Parsing
from herogeo.engines.threads import thread_count
from herogeo.first_run import expect_inference
from herogeo.hero.classifier import Hero
from herogeo.model.state import ModelState
from herogeo.recipes import ParserName

log = logging.getLogger(__name__)


def as_documents(texts: Iterable[str]) -> Documents:
    """A user's texts as documents. Anything that would be read wrongly as a list of texts is refused."""
    if isinstance(texts, str | bytes | pd.DataFrame | Mapping | Set):
        raise InputError(f"expected a list of texts, not one {type(texts).__name__}")
    texts = ["" if pd.isna(text) is True else text for text in texts]
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"text {place} is {text!r:.60}, not a string")
    ids = [f"text {place}" for place in range(len(texts))]
    return Documents("the input", pd.DataFrame({"id": ids, "text": texts}, dtype=object))


def parsed(model: ModelState, documents: Documents, show_progress: bool = False) -> Iterator[Documents]:
    """The documents in parts, with their trees."""
    parts = parse_in_parts(documents, parsing_for(model, documents), thread_count(), show_progress)
    for number, part in enumerate(parts):
        if not number:
            check_parser(model, part.parser)
        yield part


def parsing_for(model: ModelState, documents: Documents) -> Parsing:
    """How these documents get trees of the kind that the model was trained on."""
    if isinstance(model.method, Hero):
        expect_inference(thread_count())
    trained, given = model.parser, documents.parser
    name = model.other_parser or trained.name
    can_parse = name in get_args(ParserName)
    parsing = Parsing(name if can_parse else None, trained.units or None, model.stanza_models)
    fits = given.name == name and parsing.accepts(given) if given else can_parse
    if not (fits or model.other_parser):
        remedy = f"--parser {name if can_parse else 'builtin'}"
        found = f"has trees from {given}" if given else "is raw text"
        raise InputError(
            f"the model was trained on trees from {trained}, but {documents.name} {found}. "
            f"Give it trees like its own, or have the text parsed with {remedy}."
        )
    return parsing


def check_parser(model: ModelState, parser: ParserInfo | None) -> None:
    """Warn if the trees are from another parser, or another version, than the model's."""
    if parser != model.parser:
        log.warning(f"the model learned from trees from {model.parser}; it may do worse on {parser}")
