"""A tree as a picture: the words run down the page, and the root stands on the left."""

from html import escape
from typing import Protocol

import numpy as np

#: A notebook shows this many words of a longer tree.
MOST_WORDS = 400
_LONGEST_NAME = 40
# In pixels, for a fixed-width font of 12.
_LINE_HEIGHT = 17
_CHARACTER_WIDTH = 7.3
_GAP = 14
_MARGIN = 10
_COLOURS = ("#111", "#777", "#1f5fa8", "#1b7a4a", "#b3401e")  # by NodeType
_GREY = 1


class Drawable(Protocol):
    """The parts of a `Tree` that are drawn."""

    @property
    def words(self) -> np.ndarray: ...
    @property
    def parent(self) -> np.ndarray: ...
    @property
    def node_type(self) -> np.ndarray: ...
    @property
    def node_label(self) -> np.ndarray: ...
    def word_spans(self) -> np.ndarray: ...
    def check(self, name: str) -> object: ...


def svg(tree: Drawable, most_words: int = MOST_WORDS) -> str:
    """The SVG source of a picture of the tree's first `most_words` words, with every node above them.

    Raises an `InputError` if the tree's arrays do not form a tree.
    """
    tree.check("the tree to draw")
    nodes = np.flatnonzero(tree.word_spans()[:, 0] < max(most_words, 1)).tolist()
    left: dict[int, float] = {}  # where each label starts; the words start at zero
    middle: dict[int, float] = {}
    children: dict[int, list[int]] = {}
    labels: list[str] = []
    lines: list[str] = []
    rows = 0  # one for each word drawn so far
    right = 0.0
    for node in nodes:
        below = children.pop(node, [])
        name = _printable(tree.node_label[node] if below else tree.words[rows])
        width = len(name) * _CHARACTER_WIDTH
        if below:
            fork = min(left[child] for child in below) - _GAP / 2
            top, bottom = middle[below[0]], middle[below[-1]]
            left[node] = fork - _GAP / 2 - width
            middle[node] = (top + bottom) / 2
            lines.append(f"M{fork - _GAP / 2 + 2:.0f} {middle[node]:.0f}H{fork:.0f}M{fork:.0f} {top:.0f}")
            lines.append(f"V{bottom:.0f}")
            lines += [f"M{fork:.0f} {middle[child]:.0f}H{left[child] - 2:.0f}" for child in below]
        else:
            left[node] = 0
            middle[node] = rows * _LINE_HEIGHT
            rows += 1
            right = max(right, width)
        children.setdefault(int(tree.parent[node]), []).append(node)
        labels.append(_text(left[node], middle[node], name, int(tree.node_type[node])))
    if hidden := len(tree.words) - rows:
        note = f"… and {hidden} more words"
        labels.append(_text(0, rows * _LINE_HEIGHT, note, _GREY))
        rows += 1
        right = max(right, len(note) * _CHARACTER_WIDTH)
    x, y = round(left[nodes[-1]]) - _MARGIN, -_LINE_HEIGHT
    width, height = round(right) + _MARGIN - x, (rows + 1) * _LINE_HEIGHT
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{x} {y} {width} {height}" font-family="monospace" font-size="12">'
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="#fff"/>'
        f'<path d="{"".join(lines)}" fill="none" stroke="#aaa"/>{"".join(labels)}</svg>'
    )


def _printable(name: str) -> str:
    """A name cut to length, with control characters spelt out: XML cannot hold them, even escaped."""
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _text(x: float, y: float, name: str, kind: int) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" fill="{_COLOURS[kind]}">{escape(name)}</text>'
