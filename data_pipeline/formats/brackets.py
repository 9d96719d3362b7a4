"""Bracketed trees: ours, `(NS-elaboration (EDU (S ...)) (EDU ...))`, and the Penn Treebank's."""

import re
from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from data_pipeline.arrays import strings
from data_pipeline.errors import InputError
from data_pipeline.formats.checks import check_labels
from data_pipeline.formats.escapes import UNSAFE, escape, unescape
from data_pipeline.parser.draft import Draft, Gap, Source, Tokens
from data_pipeline.tree import EDU_LABEL, NodeType, Spans, Tree, levels_and_positions

#: Each EDU gets a share of every phrase above it, so a treebank sentence costs its depth times its length.
DEEPEST_SENTENCE = 500
# A tag with its word, or an opening bracket with its label, or a closing bracket, or stray text.
_TOKEN = re.compile(r"\(\s*([^\s()]+)\s+([^\s()]+)\s*\)|(\()\s*([^\s()]*)|(\))|([^\s()]+)", re.ASCII)
_UNSAFE = re.compile(rf"{UNSAFE}|[()\\]")
_PENN_WORDS = {"-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
# A copyright banner, and a trace that lacks its -NONE-.
_PENN_CLUTTER = re.compile(r"^\*x\*.*|\([A-Z]+-[\w-]+ \*[^\s()]*\)", re.MULTILINE)
_TOPS = ("", "ROOT", "TOP")
_NOT_WORDS = ("-NONE-", "CODE", "SU")
_WORD, _TAG, _PHRASE, _EDU, _RELATION = map(int, NodeType)


def write_brackets(tree: Tree) -> str:
    """The tree on one line. Brackets in a word become -LRB- and -RRB-; other unsafe characters, -U+XXXX-."""
    return " ".join(
        "".join(f"({label} " for label in opened) + tagged(tag, word) + ")" * closed
        for (opened, closed), tag, word in zip(brackets_at_words(tree), tree.tags(), tree.words, strict=True)
    )


def tagged(tag: str, word: str) -> str:
    """A word under its tag, as in `(NN dam)`."""
    return f"({tag} {escape(word, _UNSAFE)})"


def brackets_at_words(tree: Tree) -> Iterator[tuple[list[str], int]]:
    """For each word, the nodes above its tag that open before it, and how many close after it."""
    opened: list[list[str]] = [[] for _ in tree.words]
    closed = [0] * len(tree.words)
    above = tree.node_type > _TAG
    starts, ends = tree.word_spans()[above].T.tolist()
    for label, first, end in zip(tree.node_label[above], starts, ends, strict=True):
        opened[first].append(label)
        closed[end - 1] += 1
    return zip((labels[::-1] for labels in opened), closed, strict=True)


def read_bracket_file(text: str) -> list[Source]:
    """A file's documents: one for each tree that has EDUs, or else one for a whole treebank file."""
    if not re.search(rf"\(\s*{EDU_LABEL}\s*\(", text):
        return [read_treebank(text) or ""]
    trees = enumerate(read_brackets(text), 1)
    return [_as_draft(tree, f"tree {number}") if tree else "" for number, tree in trees]


def _as_draft(tree: Tree, name: str) -> Draft:
    """Brackets hold no sentences and no dependencies, so the parser adds those."""
    check_labels(tree.check(name).node_label, name)
    phrases, units, relations = map(tree.spans, (NodeType.PHRASE, NodeType.EDU, NodeType.RELATION))
    tokens = _spaced(list(tree.words))
    return Draft(tokens, unit_starts=units.start, tags=tree.tags(), phrases=phrases, relations=relations)


def read_treebank(text: str) -> Draft | None:
    """A treebank file's sentences, without their traces, function tags, indices and top nodes."""
    text = _PENN_CLUTTER.sub("", text).replace("\xa0", " ")
    drafts = []
    for number, tree in enumerate(read_brackets(text, _NOT_WORDS), 1):
        if tree is None:
            continue
        check_labels(tree.node_label, f"tree {number}")
        if levels_and_positions(tree.parent)[0][-1] > DEEPEST_SENTENCE:
            raise InputError(
                f"tree {number} is over {DEEPEST_SENTENCE} deep. Give each sentence its own tree."
            )
        words = [
            str(_PENN_WORDS.get(word, word)).replace("\\/", "/").replace("\\*", "*") for word in tree.words
        ]
        start, end, label = tree.spans(NodeType.PHRASE)
        bare = (re.split(r"[-=|]", name)[0] for name in label)
        phrases = Spans.of(span for span in zip(start, end, bare, strict=True) if span[2] not in _TOPS)
        drafts.append(Draft(_spaced(words), np.zeros(1, np.int64), tags=tree.tags(), phrases=phrases))
    if not drafts:
        return None
    joined = Draft.join(drafts)
    return replace(joined, tokens=_spaced(joined.tokens.words))


def read_brackets(text: str, ignored_tags: Container[str] = ()) -> Iterator[Tree | None]:
    """Every tree in `text`, without words of the ignored tags and without nodes left empty.

    Nodes above an `EDU` are relations. Each EDU counts as a sentence, and the tree as one paragraph.
    """
    nodes: list[tuple[int, str]] = []
    parent: list[int] = []
    words: list[str] = []
    stack: list[tuple[str, list[int]]] = []
    finished = 0
    for tag, word, opening, label, closing, stray in _TOKEN.findall(text):
        if stray or (closing and not stack):
            raise InputError(
                f"tree {finished + 1}: {stray or closing!r:.40} is out of place. "
                "Each word needs a tag of its own, as in (NN word)."
            )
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
            words.append(unescape(word) if "-" in word else word)
            nodes += [(_WORD, ""), (_TAG, tag)]
            parent += [size + 1, -1]
        if not stack:
            yield _imported(nodes, parent, words) if nodes else None
            nodes, parent, words = [], [], []
            finished += 1
        elif len(nodes) > size:
            stack[-1][1].append(len(nodes) - 1)
    if stack:
        raise InputError(f"tree {finished + 1}: {len(stack)} brackets are never closed.")


def _imported(nodes: list[tuple[int, str]], parent: list[int], words: list[str]) -> Tree:
    """A tree whose text is its words joined by spaces."""
    kinds, labels = zip(*nodes, strict=True)
    node_type = np.array(kinds, np.int8)
    unit_ends = np.cumsum(node_type == _WORD)[node_type == _EDU]
    return Tree(
        parent=np.array(parent, np.int32),
        node_type=node_type,
        node_label=strings(labels),
        words=strings(words),
        offsets=_spaced(words).offsets,
        sentence_starts=np.append(0, unit_ends[:-1]).astype(np.int32),
        paragraph_starts=np.zeros(1, np.int32),
        heads=np.zeros(0, np.int32),
        dependencies=strings([]),
    )


def _spaced(words: list[str]) -> Tokens:
    return Tokens.spaced(words, np.full(len(words), Gap.SPACE))
