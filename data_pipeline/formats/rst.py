"""What the two RST formats share. They hold the discourse tree and the words, but no syntax."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.errors import InputError
from data_pipeline.formats.escapes import UNSAFE, code, escape, safe_label, unescape
from data_pipeline.parser.draft import Draft, Gap, Tokens
from data_pipeline.parser.tokens import tokenize
from data_pipeline.tree import NodeType, Spans, Tree

_UNSAFE = re.compile(rf"{UNSAFE}|_(?=!)|<(?=[sP]>)")


class Unit(NamedTuple):
    """An elementary discourse unit (EDU), as a file holds it."""

    text: str
    ends_sentence: bool
    ends_paragraph: bool


class Part(NamedTuple):
    """A run of units, and the part that it plays under its parent."""

    start: int
    end: int
    nucleus: bool = True
    relation: str = "span"


class Node(NamedTuple):
    """A unit or a relation in a discourse tree."""

    part: Part
    children: list[int]  #: places in the list of nodes; none at a unit


def outline(tree: Tree) -> tuple[list[Unit], list[Node]]:
    """A tree's units, and its discourse nodes in post-order. A relation with one child is passed over."""
    sentence_ends = {*tree.sentence_starts.tolist(), len(tree.words)}
    paragraph_ends = set(tree.paragraph_starts.tolist())
    spans = tree.word_spans()
    units: list[Unit] = []
    nodes: list[Node] = []
    waiting: dict[int, list[int]] = {}
    for node in np.flatnonzero(tree.node_type >= NodeType.EDU).tolist():
        children = waiting.pop(node, [])
        if not children:
            start, end = spans[node].tolist()
            text = " ".join(map(_written, tree.words[start:end]))
            units.append(Unit(text, end in sentence_ends, end in paragraph_ends))
            nodes.append(Node(Part(len(units) - 1, len(units)), []))
        elif len(children) > 1:
            roles = "N" * len(children)
            relation = tree.node_label[node]
            if len(children) == 2 and re.match("(NS|SN|NN)-.", relation):
                roles, relation = relation.split("-", 1)
            for child, role in zip(children, roles, strict=True):
                (start, end, *_), below = nodes[child]
                name = "span" if role == "N" and "S" in roles else relation
                nodes[child] = Node(Part(start, end, role == "N", name), below)
            nodes.append(Node(Part(nodes[children[0]].part.start, len(units)), children))
        waiting.setdefault(int(tree.parent[node]), []).append(len(nodes) - 1)
    return units, nodes


def binarised(parts: Sequence[Part]) -> Iterator[tuple[int, int, str]]:
    """Binary nodes over siblings. Following satellites attach first, then nuclei, then leading satellites."""
    nuclei = [place for place, part in enumerate(parts) if part.nucleus]
    if not nuclei or any(left.end != right.start for left, right in pairwise(parts)):
        raise InputError(
            f"units {parts[0].start + 1} to {parts[-1].end} must adjoin one another and have a nucleus."
        )
    start = parts[nuclei[0]].start
    for part in parts[nuclei[0] :]:
        if part.nucleus:
            start = part.start
        else:
            yield start, part.end, f"NS-{safe_label(part.relation)}"
    for place in reversed(nuclei[:-1]):
        yield parts[place].start, parts[-1].end, f"NN-{safe_label(parts[place].relation)}"
    for part in reversed(parts[: nuclei[0]]):
        yield part.start, parts[-1].end, f"SN-{safe_label(part.relation)}"


def drafted(units: Sequence[Unit], relations: Sequence[tuple[int, int, str]], at_spaces: bool) -> Draft:
    """A draft of the units and of the (first unit, end, label) relations over them.

    The units' text is tokenised, or with `at_spaces` only split at its spaces.
    """
    words: list[str] = []
    gaps: list[int] = []
    lengths = []
    gap = Gap.BLANK_LINE
    for number, unit in enumerate(units, 1):
        before = len(words)
        for chunk in unit.text.split():
            own = [unescape(chunk)] if at_spaces or unescape(chunk) != chunk else tokenize(chunk).words
            words += own
            gaps += [gap] + [Gap.NONE] * (len(own) - 1)
            gap = Gap.SPACE
        if len(words) == before:
            raise InputError(f"unit {number} has no text.")
        lengths.append(len(words) - before)
        gap = Gap.BLANK_LINE if unit.ends_paragraph else Gap.SPACE
    if not units:
        raise InputError("there are no discourse units in it.")
    edges = bounds(np.array(lengths))
    starts = edges[:-1][[True, *(unit.ends_sentence or unit.ends_paragraph for unit in units[:-1])]]
    start, end, label = Spans.of(relations)
    return Draft(
        Tokens.spaced(words, gaps),
        sentence_starts=starts if any(unit.ends_sentence for unit in units) else None,
        unit_starts=edges[:-1],
        relations=Spans(edges[start], edges[end], label),
    )


def _written(word: str) -> str:
    """A word that reading would cut up gets an escape, which marks it as whole."""
    escaped = escape(word, _UNSAFE)
    return escaped if escaped != word or len(tokenize(word).words) == 1 else word[:-1] + code(word[-1])
