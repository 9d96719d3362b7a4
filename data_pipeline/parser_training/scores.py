"""The parser's scores, in per cent, by each task's standard metric."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.parser.draft import Gap, Tokens
from data_pipeline.parser.networks import Units
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.sentences import ParsedSentences
from data_pipeline.parser.tokens import tokenize
from data_pipeline.parser_training import treebanks
from data_pipeline.parser_training.treebanks import Annotated, Sentence

_SPOKEN_GENRES = ("conversation", "court", "podcast", "speech", "vlog")
_PUNCTUATION = (",", ":", "``", "''", ".")


def score_parser(parser: Parser, folder: Path, split: str) -> dict[str, float]:
    """The model card's scores by name, in percent, on a split of the treebanks in `folder`."""
    gum, ewt, masc = (read(folder, split) for read in (treebanks.gum, treebanks.ewt, treebanks.masc))
    news = treebanks.news({"dev": "validation"}.get(split, split))
    return {
        **segmentation_scores(parser, gum),
        **syntax_scores(parser, gum, ewt, masc),
        "ReCOVery brackets F1": _bracket_f1(parser, news),
        **discourse_scores(parser, gum, gold_units(parser, gum)),
        **_right_branching_scores(gum, treebanks.gum(folder, "train")),
    }


def segmentation_scores(parser: Parser, gum: list[Annotated]) -> dict[str, float]:
    """From the raw text of the written genres. A token or sentence counts if both its ends are right."""
    gold, found = [], []
    for document in gum:
        if document.name.split("_")[1] not in _SPOKEN_GENRES:
            written = Tokens.spaced(_layer([document], "words").tolist(), _layer([document], "gaps"))
            gold.append(_segments(document.name, written, bounds(_lengths([document]))[:-1]))
            tokens = tokenize(written.text())
            words = parser.features(tokens.words)
            lengths = np.array([len(tokens.words)])
            starts = np.flatnonzero(parser.sentence_scores(words, tokens.gaps, lengths) > 0)
            found.append(_segments(document.name, tokens, starts))
    return {
        f"GUM {kind} F1": _f1(*(chain.from_iterable(own[kind] for own in side) for side in (gold, found)))
        for kind in ("tokens", "sentences")
    }


def _segments(name: str, tokens: Tokens, sentence_starts: np.ndarray) -> dict[str, list[Hashable]]:
    starts, ends = tokens.offsets.T
    sentences = starts[sentence_starts], ends[np.roll(sentence_starts, -1) - 1]
    return {
        kind: [(name, *span) for span in zip(*edges, strict=True)]
        for kind, edges in (("tokens", (starts, ends)), ("sentences", sentences))
    }


def syntax_scores(
    parser: Parser, gum: list[Annotated], ewt: list[Annotated], masc: list[Annotated]
) -> dict[str, float]:
    """On gold tokens and sentences. EDU starts include those of sentences, as in the DISRPT tasks."""
    on_gum, on_ewt = _parse(parser, gum), _parse(parser, ewt)
    edu_starts = _layer(gum, "edu_starts")
    inner = ~np.isin(np.arange(len(edu_starts)), bounds(_lengths(gum)))
    right_head = on_ewt.heads == _layer(ewt, "heads") + np.repeat(bounds(_lengths(ewt))[:-1], _lengths(ewt))
    right_label = [
        found.split(":")[0] == gold.split(":")[0]
        for found, gold in zip(on_ewt.dependencies, _layer(ewt, "dependencies"), strict=True)
    ]
    return {
        "GUM tags": 100 * float(np.mean(on_gum.tags == _layer(gum, "tags"))),
        "GUM EDUs F1": _f1(np.flatnonzero(edu_starts), np.flatnonzero(on_gum.edu_starts)),
        "GUM EDUs within sentences F1": _f1(
            np.flatnonzero(edu_starts & inner), np.flatnonzero(on_gum.edu_starts & inner)
        ),
        "MASC brackets F1": _bracket_f1(parser, masc),
        "EWT UAS": 100 * float(np.mean(right_head)),
        "EWT LAS": 100 * float(np.mean(right_head & right_label)),
    }


def gold_units(parser: Parser, documents: list[Annotated]) -> Units:
    """The treebank's own EDUs, as the discourse network sees them."""
    parsed = _parse(parser, documents, _layer(documents, "edu_starts"))
    breaks = np.where(_layer(documents, "gaps") == Gap.BLANK_LINE, 2, 0)
    sentence_starts = bounds(_lengths(documents))[:-1]
    breaks[sentence_starts] = np.maximum(breaks[sentence_starts], 1)
    return parsed.units(breaks, np.array([_lengths([document]).sum() for document in documents]))


def discourse_scores(parser: Parser, gum: list[Annotated], units: Units) -> dict[str, float]:
    """Span, nuclearity and relation F1 of the discourse trees over these documents' gold `units`."""
    found = parser.relate(units, np.arange(len(units.words)))
    return _parseval("RST", gum, zip(*found, strict=True))


def _right_branching_scores(gum: list[Annotated], training: list[Annotated]) -> dict[str, float]:
    """The baseline: each EDU hangs on the one before, under the commonest relation."""
    ((label, _),) = Counter(chain.from_iterable(d.relations.values() for d in training)).most_common(1)
    edges = bounds(np.array([len(document.relations) + 1 for document in gum]))
    found = [(start, end, label) for first, end in pairwise(edges) for start in range(first, end - 1)]
    return _parseval("right-branching", gum, found)


def _parseval(name: str, gum: list[Annotated], found: Iterable[tuple[int, int, str]]) -> dict[str, float]:
    """Original Parseval (Morey et al. 2017): micro-F1 over inner nodes, the root included."""
    found = list(found)
    gold = []
    base = 0
    for document in gum:
        gold += [(base + start, base + end, label) for (start, _, end), label in document.relations.items()]
        base += len(document.relations) + 1
    return {
        f"{name} {view}": _f1(
            *([(start, end, label[part]) for start, end, label in nodes] for nodes in (gold, found))
        )
        for view, part in (("span", slice(0)), ("nuclearity", slice(2)), ("relation", slice(3, None)))
    }


def _bracket_f1(parser: Parser, documents: list[Annotated]) -> float:
    """As EVALB with Collins's settings: punctuation is left out, and PRT counts as ADVP."""
    words_before = bounds(~np.isin(_layer(documents, "tags"), _PUNCTUATION))
    gold = (
        (base + start, base + end, label)
        for base, sentence in zip(bounds(_lengths(documents)), _sentences(documents), strict=False)
        for (start, end), label in sentence.phrases.items()
    )

    def brackets(phrases: Iterable[tuple[int, int, str]]) -> Iterator[Hashable]:
        for start, end, labels in phrases:
            if words_before[start] < words_before[end]:
                for label in labels.split("+"):
                    yield words_before[start], words_before[end], label.replace("PRT", "ADVP")

    found = _parse(parser, documents).phrases
    return _f1(brackets(gold), brackets(zip(*found, strict=True)))


def _f1(gold: Iterable[Hashable], found: Iterable[Hashable]) -> float:
    expected, got = Counter(gold), Counter(found)
    return 200 * (expected & got).total() / (expected.total() + got.total())


def _parse(
    parser: Parser, documents: list[Annotated], edu_starts: np.ndarray | None = None
) -> ParsedSentences:
    words = parser.features(chain.from_iterable(sentence.words for sentence in _sentences(documents)))
    return parser.parse_sentences(words, _lengths(documents), edu_starts)


def _sentences(documents: list[Annotated]) -> Iterator[Sentence]:
    return chain.from_iterable(document.sentences for document in documents)


def _lengths(documents: list[Annotated]) -> np.ndarray:
    return np.array([len(sentence.words) for sentence in _sentences(documents)])


def _layer(documents: list[Annotated], name: str) -> np.ndarray:
    return np.array([value for sentence in _sentences(documents) for value in getattr(sentence, name)])
