"""The canonical text: what a reader sees of a text, with its typography made uniform.

The parser and every method read this and not the raw text, so no verdict can rest on markup, on the
kind of a quote or on where a line was wrapped.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import regex

_BLOCK_TAGS = (
    "address|article|aside|blockquote|body|caption|center|dd|details|div|dl|dt|fieldset|figcaption|figure|"
    "footer|form|h[1-6]|head|header|hgroup|hr|html|legend|li|main|nav|ol|p|pre|section|summary|table|tbody|"
    "td|tfoot|th|thead|title|tr|ul"
)
_INLINE_TAGS = (
    "a|abbr|acronym|audio|b|bd[io]|big|button|canvas|cite|code|col|colgroup|del|dfn|em|embed|font|i|iframe|"
    "img|input|ins|kbd|label|link|mark|meta|nobr|noscript|o:p|object|option|path|picture|q|s|samp|select|"
    "small|source|span|strike|strong|su[bp]|svg|textarea|time|tt|u|var|video|wbr"
)
# One attribute must have a value, or `if a <b and c> d` would hold a tag.
_ATTRIBUTES = r"""(?:\s(?=[^<>=]*+=)(?:"[^"<]*+"|[^<>])*+|\s*+/?)"""
# A comment or a script ends before the next one starts, which keeps the search linear.
_MARKUP = regex.compile(
    rf"""
    <(?: (?P<line> br{_ATTRIBUTES}> \n? )
       | (?P<block> /?(?:{_BLOCK_TAGS}){_ATTRIBUTES}> )
       | /?(?:{_INLINE_TAGS}){_ATTRIBUTES}>
       | !--(?:(?!<!--).)*?--> | (?:!doctype|\?xml)[^<>]*+>
       | (?P<code>script|style){_ATTRIBUTES}> (?:(?!<script|<style).)*? </(?P=code)>
       | [a-z][\w:-]*+ \s++ [\w:-]++=["'] [^<>]*+> | /[a-z][\w:-]*+>   # any other name, if surely a tag
    )
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
)
_TERMINAL_CODE = regex.compile(r"\x1b\[[\d;]*+[a-zA-Z]")
_ENTITY = regex.compile(r"&(?:amp;)*+(?:\#?\w{1,32};)?")
_NOT_ASCII = regex.compile(r"[^\t\n -~]+")
_INVISIBLE = regex.compile(
    r"(?!(?<=\p{Extended_Pictographic}[\p{Emoji_Modifier}\ufe0f]?)\u200d\p{Extended_Pictographic})"
    r"[\p{Default_Ignorable_Code_Point}\p{Cc}\ufffc](?<![\t\n])"
)
_UNIFORM = str.maketrans(
    {
        **dict.fromkeys("‐‑‒–—―−", "-"),
        **dict.fromkeys("«»″", '"'),
        **dict.fromkeys("‹›′´", "'"),
        **dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n"),
        **dict.fromkeys("\x1c\x1d\x1e\x1f", " "),
        "…": "...",
    }
)
_TYPEWRITER = regex.compile(r"--+|``|''|`")
_LINK = regex.compile(r"://|www\.|\.[a-z]{2,20}/")
#: Any run of spaces but a single plain one. `re` skips to the next space twice as fast as `regex`.
_SPACES = re.compile(r"\s(?:\s+|(?<! ))")
#: In characters: the widths at which text is taken to be hard-wrapped.
_NARROWEST, _WIDEST = 30, 132
_LONGEST_LINK = 500
_SENTENCE_ENDS = tuple('.!?"')
#: The start and end of some characters, and what replaces them.
Edit = tuple[int, int, str]


class Canonical(NamedTuple):
    """A rewritten text, and where each of its characters stands in the original."""

    text: str
    #: (characters, 2): the start and end in the original of what each character stands for.
    origins: np.ndarray

    def offsets(self, spans: np.ndarray) -> np.ndarray:
        """(spans, 2): ordered spans of `text` as spans of the original. Those that touch still touch."""
        starts, ends = self.origins[spans[:, 0], 0], self.origins[spans[:, 1] - 1, 1]
        touching = spans[:-1, 1] == spans[1:, 0]
        ends[:-1] = np.where(touching, starts[1:], np.minimum(ends[:-1], starts[1:]))
        return np.stack([starts, ends], axis=1)

    def replaced(
        self, pattern: re.Pattern[str] | regex.Pattern[str], rewrite: Callable[[Any], str]
    ) -> "Canonical":
        """With each match of `pattern` replaced by what `rewrite` makes of it."""
        return self.edited(
            [(match.start(), match.end(), rewrite(match)) for match in pattern.finditer(self.text)]
        )

    def edited(self, edits: list[Edit]) -> "Canonical":
        """With the text from each `start` to `end` replaced. The edits must be in order and not overlap."""
        pieces, origins, done, traced = [], [], 0, 0
        for start, end, new in edits:
            if new == self.text[start:end]:
                continue
            pieces += [self.text[done:start], new]
            done = end
            if len(new) != end - start:  # Each new character then stands for the whole span.
                whole = np.full((len(new), 2), (self.origins[start, 0], self.origins[end - 1, 1]), np.int32)
                origins += [self.origins[traced:start], whole]
                traced = end
        if not pieces:
            return self
        return Canonical(
            "".join([*pieces, self.text[done:]]), np.concatenate([*origins, self.origins[traced:]])
        )


def canonical(text: str, keep_lines: bool = False) -> Canonical:
    """The text without markup, entities or invisible characters, and with plain quotes and dashes.

    One space stands between words, and one blank line between paragraphs. With `keep_lines`, for text that
    has a sentence on each line, single line breaks stay as they are.
    """
    places = np.arange(len(text), dtype=np.int32)
    found = Canonical(text, np.stack([places, places + 1], axis=1))
    if "\x1b" in text:
        found = found.replaced(_TERMINAL_CODE, lambda _: "")
    if "&" in text:
        found = found.replaced(_ENTITY, lambda match: _unescaped(match[0]))
    found = found.edited([edit for match in _NOT_ASCII.finditer(found.text) for edit in _plain_run(match)])
    if "<" in found.text:
        found = found.replaced(
            _MARKUP, lambda match: "\n\n" if match["block"] else "\n" * bool(match["line"])
        )
    found = found.replaced(_TYPEWRITER, _plain_mark)
    found = found.replaced(_SPACES, lambda match: "\n" * min(match[0].count("\n"), 2) or " ")
    start, end = len(found.text) - len(found.text.lstrip()), len(found.text.rstrip())
    found = Canonical(found.text[start:end], found.origins[start:end])
    return found if keep_lines or "\n" not in found.text else found.edited(_line_breaks(found.text))


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing of the text."""
    start = text.lstrip()[:1]
    return not (start.isascii() and start.isalnum()) and not canonical(text, keep_lines=True).text


@lru_cache(2**10)
def _unescaped(entity: str) -> str:
    """`&amp;quot;` was escaped twice, and is a quote."""
    from ftfy.fixes import unescape_html

    return unescape_html(regex.sub("^&(?:amp;)+", "&", entity))


def _plain_run(match: regex.Match[str]) -> list[Edit]:
    """The edits for a run of characters that are not printable ASCII."""
    start, end = match.span()
    if match[0].endswith("\r") and match.string[end : end + 1] == "\n":
        return [(start, end, _plain_characters(match[0][:-1]))]
    if start and "\u0300" <= match[0][0] <= "\u036f":  # An accent joins the letter before it.
        start -= 1
    run = match.string[start:end]
    singly = list(map(_plain_characters, run))
    if "".join(singly) != _plain_characters(run):
        return [(start, end, _plain_characters(run))]
    return [(place, place + 1, new) for place, new in enumerate(singly, start)]


@lru_cache(2**12)
def _plain_characters(run: str) -> str:
    import ftfy

    visible = ftfy.fix_text(run.translate({0x85: "\n"}), unescape_html=False, normalization=None)
    return ftfy.fix_text(_INVISIBLE.sub("", visible.translate(_UNIFORM)), unescape_html=False)


def _plain_mark(match: regex.Match[str]) -> str:
    """A typewriter's dash or quote as the plain one. Within a link it stays."""
    before = match.string[max(match.start() - _LONGEST_LINK, 0) : match.start()]
    if before[-1:].strip() and _LINK.search(before.rsplit(maxsplit=1)[-1]):
        return match[0]
    return "-" if match[0][0] == "-" else "'" if match[0] == "`" else '"'


def _line_breaks(text: str) -> list[Edit]:
    """Edits that make each single line break a space, if it only wraps a line, or else a paragraph break.

    A break wraps if the next line goes on in lower case. In a text that is hard-wrapped, which shows in a
    full line that ends within a sentence, it also wraps if the next word would not have fitted.
    """
    lines = text.split("\n")
    # A line without a space, such as a long link, could not have been wrapped.
    lengths = sorted(len(line) for line in lines if " " in line)
    # A few overlong lines, such as a caption or a table's row, do not make a wrapped text an unwrapped one.
    fitting = bisect_right(lengths, _WIDEST)
    width = max(lengths[:fitting] if fitting >= 0.9 * len(lengths) else lengths, default=0)
    ends = accumulate(len(line) + 1 for line in lines)
    breaks = [(end, *pair) for end, pair in zip(ends, pairwise(lines), strict=False) if all(pair)]

    def is_full(line: str, following: str) -> bool:
        # Removing entities and spaces may have shortened a line, which matters only within a sentence.
        room = width if line.endswith(_SENTENCE_ENDS) else 0.8 * width
        return len(line) <= max(width, _WIDEST) and len(line) + 1 + len(following.partition(" ")[0]) > room

    is_wrapped = _NARROWEST <= width <= _WIDEST and any(
        is_full(line, following) and not line.endswith(_SENTENCE_ENDS) for _, line, following in breaks
    )

    def mended(line: str, following: str) -> str:
        if not (following[0].islower() or (is_wrapped and is_full(line, following))):
            return "\n\n"
        return "" if line[-1] == "-" and line[-2:-1].isalnum() else " "

    return [(end - 1, end, mended(line, following)) for end, line, following in breaks]
