"""Characters that a format cannot hold are written as -U+XXXX-, and read back as they were."""

import re

_ESCAPED = re.compile(r"-U\+([0-9A-F]{4,5}|10[0-9A-F]{4})-")
#: No format takes spaces or control characters in a word. A hyphen must not seem to start an escape.
UNSAFE = r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]|-(?=U\+)"
_UNSAFE = re.compile(UNSAFE)


def code(character: str) -> str:
    return f"-U+{ord(character):04X}-"


def escape(word: str, unsafe: re.Pattern[str] = _UNSAFE) -> str:
    return unsafe.sub(lambda match: code(match[0]), word)


def unescape(word: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), word)


def safe_label(label: str) -> str:
    """A tag or relation from someone else's file, in a form that every format can hold."""
    return re.sub(r"[\s|=*\\]+", "_", label.strip()).replace("(", "-LRB-").replace(")", "-RRB-") or "_"
