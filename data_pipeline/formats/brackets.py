"""Bracketed trees: `(NS-elaboration (EDU (S (NP (NNS Cases)) (VP (VBD rose)))) (EDU ...))`."""

import re
from collections.abc import Container, Iterator

import numpy as np

from data_pipeline.arrays import bounds, strings
from data_pipeline.errors import InputError
from data_pipeline.tree import EDU_LABEL, NodeType, Tree

# A tag with its word, or an opening bracket with its label, or a closing bracket, or stray text.
_TOKEN = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|(\()\s*([^\s()]*)|(\))|([^\s()]+)", re.ASCII)
_UNSAFE = re.compile(r"[()\\\s]|-(?=LRB|RRB|U\+)")
_ESCAPED = re.compile(r"-(?:LRB|RRB|U\+([0-9A-F]{4}))-")
_ESCAPES = {"(": "-LRB-", ")": "-RRB-"}
_UNESCAPES = {escape: bracket for bracket, escape in _ESCAPES.items()}
_WORD, _TAG, _PHRASE, _EDU, _RELATION = map(int, NodeType)


def write_brackets(tree: Tree) -> str:
    """One line. Brackets in a word become -LRB- and -RRB-; other unsafe characters, -U+XXXX-."""
    openings: list[list[str]] = [[] for _ in tree.words]
    closings = [0] * len(tree.words)
    for label, kind, (first, end) in zip(
        tree.node_label, tree.node_type.tolist(), tree.word_spans().tolist(), strict=True
    ):
        if kind != _WORD:
            openings[first].append(f"({label} ")
            closings[end - 1] += 1
    return " ".join(
        "".join(reversed(opening)) + _UNSAFE.sub(_escape, word) + ")" * closing
        for opening, word, closing in zip(openings, tree.words, closings, strict=True)
    )


def read_brackets(text: str, ignored_tags: Container[str] = ("-NONE-",)) -> Iterator[Tree]:
    """Every tree in `text`, without words of the ignored tags and without nodes left empty.

    Nodes above an `EDU` are relations. Each EDU counts as a sentence, and the tree as one paragraph.
    """
    nodes: list[tuple[int, str]] = []
    parent: list[int] = []
    words: list[str] = []
    stack: list[tuple[str, list[int]]] = []
    for tag, word, opening, label, closing, stray in _TOKEN.findall(text):
        if stray or (closing and not stack):
            raise InputError(f"the brackets are malformed near {stray or ' '.join(words[-5:])!r}")
        if opening:
            stack.append((label, []))
            continue
        size = len(nodes)
        if closing:
            label, children = stack.pop()
            for child in children:
                parent[child] = size
            if children:
                above_units = nodes[children[0]][0] >= _EDU
                nodes.append((_RELATION if above_units else _EDU if label == EDU_LABEL else _PHRASE, label))
                parent.append(-1)
        elif tag not in ignored_tags:
            words.append(_ESCAPED.sub(_unescape, word) if "-" in word else word)
            nodes += [(_WORD, ""), (_TAG, tag)]
            parent += [size + 1, -1]
        if stack and len(nodes) > size:
            stack[-1][1].append(len(nodes) - 1)
        elif nodes and not stack:
            yield _imported(nodes, parent, words)
            nodes, parent, words = [], [], []
    if stack:
        raise InputError(f"{len(stack)} brackets are still open at the end of the text")


def _imported(nodes: list[tuple[int, str]], parent: list[int], words: list[str]) -> Tree:
    """A tree whose text is its words joined by spaces."""
    kinds, labels = zip(*nodes, strict=True)
    node_type = np.array(kinds, np.int8)
    starts = bounds(np.array([len(word) + 1 for word in words]))
    unit_ends = np.cumsum(node_type == _WORD)[node_type == _EDU]
    return Tree(
        parent=np.array(parent, np.int32),
        node_type=node_type,
        node_label=strings(labels),
        words=strings(words),
        offsets=np.stack([starts[:-1], starts[1:] - 1], axis=1).astype(np.int32),
        sentence_starts=np.append(0, unit_ends[:-1]).astype(np.int32),
        paragraph_starts=np.zeros(1, np.int32),
        heads=np.zeros(0, np.int32),
        dependencies=strings([]),
    )


def _escape(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[0], f"-U+{ord(match[0]):04X}-")


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else _UNESCAPES[match[0]]
