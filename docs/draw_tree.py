"""Draws the README's picture: the built-in parser's tree of a short text.

    python docs/draw_tree.py

Every label stands on a solid chip or is mid-grey, so the picture reads on a light page and on a dark one.
"""

from html import escape
from pathlib import Path

import numpy as np

from data_pipeline.parsing import Parsing
from data_pipeline.tree import NodeType
from herogeo.pages.glossary import term

TEXT = "Officials said the old dam broke because it rained."
GREY = "#768390"
#: For each kind of node, from the top down: the caption of its layer, and the colours of its chips and text.
LAYERS = {
    NodeType.RELATION: ("discourse", "#b8500f", "#fff"),
    NodeType.EDU: ("passages", "#1a7f55", "#fff"),
    NodeType.PHRASE: ("phrases", "#2569b8", "#fff"),
    NodeType.TAG: ("tags", "#5b6673", "#fff"),
    NodeType.WORD: ("words", "#f3e9d2", "#1d232b"),
}
# In pixels.
WIDTH = 860
CAPTION_WIDTH = 96
ROW_HEIGHT = 34
CHIP_HEIGHT = 20
LAYER_GAP = 8


def places(tree):
    """Each node's x and y. A node stands over the middle of its children, within the layer of its kind."""
    children = [np.flatnonzero(tree.parent == node) for node in range(len(tree))]
    word_width = (WIDTH - CAPTION_WIDTH) / len(tree.words)
    x = CAPTION_WIDTH + (tree.word_spans()[:, 0] + 0.5) * word_width
    level = np.zeros(len(tree), int)  # within the node's own layer, counted from below
    for node, below in enumerate(children):
        if len(below):
            x[node] = x[below[[0, -1]]].mean()
            level[node] = max(level[below[tree.node_type[below] == tree.node_type[node]]], default=-1) + 1
    y = np.zeros(len(tree))
    top = 0
    for kind in LAYERS:
        own = tree.node_type == kind
        y[own] = top + (level[own].max() - level[own] + 0.5) * ROW_HEIGHT
        top = y[own].max() + ROW_HEIGHT / 2 + LAYER_GAP
    return x, y


def band(caption, top, bottom):
    return (
        f'<rect y="{top:.0f}" width="{WIDTH}" height="{bottom - top:.0f}" rx="8" fill="{GREY}" opacity=".1"/>'
        f'<text x="14" y="{(top + bottom) / 2 + 4.5:.0f}" fill="{GREY}" font-size="13" text-anchor="start">'
        f"{caption}</text>"
    )


def edge(x, y, child_x, child_y):
    start, end = y + CHIP_HEIGHT / 2, child_y - CHIP_HEIGHT / 2
    bend = min(end, start + ROW_HEIGHT)
    curve = f"C{x:.0f} {bend:.0f} {child_x:.0f} {start:.0f} {child_x:.0f} {bend:.0f}"
    return f"M{x:.0f} {start:.0f}{curve}V{end:.0f}"


def chip(kind, label, x, y):
    _, fill, ink = LAYERS[kind]
    if kind == NodeType.RELATION:
        label = f"{term(kind, label).name.partition(',')[0]} · {label}"
    size = 15 if kind == NodeType.WORD else 12
    width = len(label) * size * (0.72 if label.isupper() else 0.53) + 16
    height = CHIP_HEIGHT + size - 12
    return (
        f'<rect x="{x - width / 2:.0f}" y="{y - height / 2:.0f}" width="{width:.0f}" height="{height}" '
        f'rx="6" fill="{fill}"/>'
        f'<text x="{x:.0f}" y="{y + size * 0.35:.0f}" fill="{ink}" font-size="{size}">{escape(label)}</text>'
    )


def picture(text):
    """The SVG source."""
    (tree,) = Parsing().parse([text])
    x, y = places(tree)
    labels = tree.node_label.copy()
    labels[tree.node_type == NodeType.WORD] = tree.words
    parts = [f"<title>The tree of “{escape(text)}”</title>"]
    for kind, (caption, *_) in LAYERS.items():
        own = y[tree.node_type == kind]
        parts.append(band(caption, own.min() - ROW_HEIGHT / 2, own.max() + ROW_HEIGHT / 2))
    edges = "".join(edge(x[above], y[above], x[node], y[node]) for node, above in enumerate(tree.parent[:-1]))
    parts.append(f'<path d="{edges}" fill="none" stroke="{GREY}" stroke-width="1.3"/>')
    parts += map(chip, tree.node_type, labels, x, y)
    height = round(y.max() + ROW_HEIGHT / 2)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" text-anchor="middle">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


if __name__ == "__main__":
    Path(__file__).with_name("tree.svg").write_text(picture(TEXT), "utf-8")
