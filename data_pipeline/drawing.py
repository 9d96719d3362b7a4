"""A tree as a picture: the words run down the page, and the root stands on the left."""

from html import escape
from typing import Protocol

import numpy as np

#: A notebook shows this many words of a longer tree.
MOST_WORDS = 400
_LONGEST_NAME = 40
# In pixels, for a fixed-width font of 12.
_LINE, _CHARACTER, _GAP, _MARGIN = 17, 7.3, 14, 10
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


def svg(tree: Drawable, most_words: int = MOST_WORDS) -> str:
    """The first `most_words` words, with every node above them."""
    nodes = np.flatnonzero(tree.word_spans()[:, 0] < max(most_words, 1)).tolist()
    words = iter(tree.words)
    left: dict[int, float] = {}  # of each label; the words start at zero
    middle: dict[int, float] = {}
    children: dict[int, list[int]] = {}
    labels, lines, rows, right = [], [], 0, 0.0
    for node in nodes:
        kind, below = int(tree.node_type[node]), children.pop(node, [])
        name = _printable(tree.node_label[node] if below else next(words))
        width = len(name) * _CHARACTER
        if below:
            fork = min(left[child] for child in below) - _GAP / 2
            top, bottom = middle[below[0]], middle[below[-1]]
            left[node], middle[node] = fork - _GAP / 2 - width, (top + bottom) / 2
            lines.append(f"M{fork - _GAP / 2 + 2:.0f} {middle[node]:.0f}H{fork:.0f}M{fork:.0f} {top:.0f}")
            lines.append(f"V{bottom:.0f}")
            lines += [f"M{fork:.0f} {middle[child]:.0f}H{left[child] - 2:.0f}" for child in below]
        else:
            left[node], middle[node], rows, right = 0, rows * _LINE, rows + 1, max(right, width)
        children.setdefault(int(tree.parent[node]), []).append(node)
        labels.append(_text(left[node], middle[node], name, kind))
    if hidden := len(tree.words) - rows:
        note = f"… and {hidden} more words"
        labels.append(_text(0, rows * _LINE, note, _GREY))
        rows, right = rows + 1, max(right, len(note) * _CHARACTER)
    x, y = round(left[nodes[-1]]) - _MARGIN, -_LINE
    width, height = round(right) + _MARGIN - x, (rows + 1) * _LINE
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{x} {y} {width} {height}" font-family="monospace" font-size="12">'
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="#fff"/>'
        f'<path d="{"".join(lines)}" fill="none" stroke="#aaa"/>{"".join(labels)}</svg>'
    )


def _printable(name: str) -> str:
    """XML cannot hold control characters, even escaped."""
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _text(x: float, y: float, name: str, kind: int) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" fill="{_COLOURS[kind]}">{escape(name)}</text>'
