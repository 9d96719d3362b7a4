"""Characters that a format cannot hold are written as -LRB-, -RRB- or -U+XXXX-."""

import re

# Half a surrogate pair is no character, and so is not an escape.
_ESCAPED = re.compile(r"-(?:LRB|RRB|U\+(?!0?D[89A-F]..-)([0-9A-F]{4,5}|10[0-9A-F]{4}))-")
_BRACKETS = {"(": "-LRB-", ")": "-RRB-", "-LRB-": "(", "-RRB-": ")"}
_UNPRINTABLE = r"\s\x00-\x1f\x7f-\x9f\ufffe\uffff"
#: No format takes spaces or control characters in a word. A hyphen must not seem to start an escape.
UNSAFE = rf"[{_UNPRINTABLE}]|-(?=LRB|RRB|U\+)"
_UNSAFE = re.compile(UNSAFE)
UNSAFE_IN_LABEL = re.compile(rf"[{_UNPRINTABLE}()\ud800-\udfff]")


def code(character: str) -> str:
    """The escape for one character."""
    return _BRACKETS.get(character) or f"-U+{ord(character):04X}-"


def escape(word: str, unsafe: re.Pattern[str] = _UNSAFE) -> str:
    """The word with an escape for each character that `unsafe` matches."""
    return unsafe.sub(lambda match: code(match[0]), word)


def unescape(word: str) -> str:
    """The word with each escape turned back into its character."""
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)) if match[1] else _BRACKETS[match[0]], word)


def safe_label(label: str) -> str:
    """A tag or relation from someone else's file, in a form that every format can hold."""
    label = re.sub(rf"[{_UNPRINTABLE}|=*\\]+", "_", label.strip())
    return label.replace("(", "-LRB-").replace(")", "-RRB-") or "_"
