"""Text to tokens, cut as the GUM and English Web treebanks cut them."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import regex

from data_pipeline.arrays import bounds
from data_pipeline.parser.canonical import canonical
from data_pipeline.parser.draft import Draft, Gap, Tokens

#: What a text may be cut into already: tokens by spaces, and sentences or EDUs by line breaks.
Cut = Literal["tokens", "sentences", "edus"]

_TITLES = (
    "Mr Mrs Ms Dr Drs Prof Sr Jr St Mt Ft Gov Sen Sens Rep Reps Gen Lt Col Maj Sgt Capt Cmdr Adm Rev Hon "
    "Pres Supt Inc Corp Co Ltd Bros Dept Ave Blvd Rd Jan Feb Aug Sept Sep Oct Nov Dec Calif Fla Ariz Colo "
    "Conn Mich Minn Tenn Ky Ga Va Ph.D vs"
)
_PREFIXES = "anti bi co counter de e ex inter mid mis multi neo non post pre pro re semi sub un"
# The first halves of words that are written as one: `cannot`, `gonna`, and `dont` without its apostrophe.
_FUSED = r"(?:can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|(?:do|does|did|is|are|was|ca|could|would)(?=nt\b))"
_LETTER = r"[\p{L}\p{N}\p{M}]"
_CLITIC = rf"(?i:n['’]t|['’](?:s|m|d|re|ve|ll))(?!{_LETTER})"
_REST_OF_LINK = r"""[^\s<>"“”]*[^\s<>"“”.,;:!?'’)\]]"""

_TOKEN = regex.compile(
    rf"""
    (?=\S) (?:
      [A-Za-z]++ (?=[ ,\n")?!;]|\.["\s](?<=[a-z]{{5}}..)) (?<!(?i:nt|not|nna|tta))   # the usual, fast
    | [,."()-] (?=\s) | [",()] (?=[A-Za-z])
    | (?i:{_FUSED})
    | (?:https?://|www\.) {_REST_OF_LINK}
    | [\w.+-]{{1,64}}+ @ [\w-]{{1,64}}+ (?:\.[a-z]{{2,20}})+
    | (?:[\w-]{{1,64}}+\.){{1,4}}                                      # a link without a scheme
      (?: [a-z]{{2,20}}+ (?=/|\?\w+=) {_REST_OF_LINK} | (?:com|org|net|gov|edu|int) \b )
    | [@\#] \p{{L}} \w*+
    | (?:{"|".join(map(regex.escape, _TITLES.split()))}) \.
    | (?:[A-Za-z]\.){{2,}} | [A-HJ-Z]\. | (?:etc|al)\. (?=,|\s[a-z(]) | No\. (?=\s\d)
    | \d++ (?:[.,:/]\d++)++
    | {_CLITIC}
    | (?i:(?:{"|".join(_PREFIXES.split())})-(?=\p{{L}}))?
      (?:(?!{_CLITIC}){_LETTER})++ (?:(?!{_CLITIC})['’&_]{_LETTER}++)*+
      (?:(?<=\p{{L}})-\d{{1,2}}\b)?                                     # COVID-19, F-16
    | \.{{2,}} | [!?]++ | -{{2,}} | \*++ | _++ | =++ | `` | '' | [:;]-?[()DP](?!\S)
    | (?:\p{{RI}}\p{{RI}}|\S) (?:[\p{{M}}\p{{Emoji_Modifier}}]|\u200d\S)*+   # any other symbol, whole
    )
    """,
    regex.VERBOSE,
)
_BETWEEN_SPACES = regex.compile(r"\S+")
_LINE_BREAK = re.compile(r"[\n\r\v\x85\u2028](?<!\r\n)")
# Python counts these separators as spaces and Unicode does not.
_SEPARATORS = re.compile(r"[\x1c-\x1f]")


def draft(text: str, given: Collection[Cut] = ()) -> Draft:
    """The tokens of the canonical text, at their offsets in `text`, with any sentences or EDUs given."""
    has_lines = bool({"sentences", "edus"} & set(given))
    plain = canonical(text, keep_lines=has_lines)
    tokens = tokenize(plain.text, "tokens" in given)
    tokens = tokens._replace(offsets=plain.offsets(tokens.offsets))
    if not has_lines:
        return Draft(tokens)
    starts = np.flatnonzero(tokens.gaps >= Gap.LINE)
    # Such line breaks say nothing about paragraphs.
    tokens.gaps[tokens.gaps == Gap.LINE] = Gap.SPACE
    return Draft(tokens, starts if "sentences" in given else None, starts if "edus" in given else None)


def tokenize(text: str, at_spaces: bool = False) -> Tokens:
    """Every character that is not a space ends up in exactly one token, in order."""
    spaced = _SEPARATORS.sub(" ", text)
    words = (_BETWEEN_SPACES if at_spaces else _TOKEN).findall(spaced, concurrent=False)
    # The words' lengths therefore give their offsets, which is quicker than asking each match.
    visible = np.flatnonzero(~np.strings.isspace(np.array([spaced]).view("U1")[: len(spaced)]))
    edges = bounds(np.fromiter(map(len, words), np.int64, len(words)))
    offsets = np.stack([visible[edges[:-1]], visible[edges[1:] - 1] + 1], axis=1).astype(np.int32)
    return Tokens(words, offsets, _gaps(text, offsets))


def tokens_at(text: str, spans: Sequence[tuple[int, int]]) -> Tokens:
    """The tokens that start and end at these places in the text."""
    offsets = np.array(spans, np.int32).reshape(-1, 2)
    return Tokens([text[start:end] for start, end in spans], offsets, _gaps(text, offsets))


def _gaps(text: str, offsets: np.ndarray) -> np.ndarray:
    breaks = [match.start() for match in _LINE_BREAK.finditer(text)]
    lines = np.diff(np.searchsorted(breaks, offsets[:, 0]))
    gaps = np.full(len(offsets), Gap.BLANK_LINE, np.int64)
    gaps[1:] = (offsets[1:, 0] > offsets[:-1, 1]) + np.minimum(lines, 2)
    return gaps
