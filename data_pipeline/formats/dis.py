"""RST trees in the `.dis` format of the RST Discourse Treebank."""

import re

from data_pipeline.errors import InputError
from data_pipeline.formats.rst import Part, Unit, binarised, drafted, outline
from data_pipeline.parser.draft import Draft
from data_pipeline.tree import Tree

_TOKEN = re.compile(
    r"\(\s*(Root|Nucleus|Satellite)\b|\(rel2par\s++([^()]+)\)|\(text\s+_!(.*?)_!\s*\)|\((?:span|leaf|prom)[\s\d]*\)|(\))|(\()",
    re.DOTALL,
)
_MARK = re.compile("<[sP]>")
_DEEPEST_INDENT = 40


def write_dis(tree: Tree) -> str:
    """The discourse tree and its words. `<s>` ends a sentence, and `<P>` a paragraph."""
    units, nodes = outline(tree)
    lines: list[str] = []
    pending: list[tuple[int | None, int]] = [(len(nodes) - 1, 0)]
    while pending:
        place, depth = pending.pop()
        line = ")"
        if place is not None:
            part, children = nodes[place]
            extent = f"span {part.start + 1} {part.end}" if children else f"leaf {part.end}"
            role = "Root" if not depth else "Nucleus" if part.nucleus else "Satellite"
            line = f"( {role} ({extent})" + f" (rel2par {part.relation})" * bool(depth)
            if children:
                pending += [(None, depth), *((child, depth + 1) for child in reversed(children))]
            else:
                unit = units[part.start]
                marks = " <s>" * unit.ends_sentence + " <P>" * unit.ends_paragraph
                line += f" (text _!{unit.text}{marks}_!) )"
        lines.append("  " * min(depth, _DEEPEST_INDENT) + line)
    return "\n".join(lines) + "\n"


def read_dis(text: str, at_spaces: bool = False) -> Draft:
    """A file's words, EDUs and discourse tree. With `at_spaces`, only spaces separate the tokens."""
    units: list[Unit] = []
    relations: list[tuple[int, int, str]] = []
    stack: list[tuple[Part, list[Part]]] = [(Part(0, 0), [])]
    for match in _TOKEN.finditer(text):
        role, relation, words, closing, stray = match.groups()
        part, children = stack[-1]
        if role:
            stack.append((Part(len(units), 0, role != "Satellite"), []))
        elif stray or len(stack) == 1 or (closing and not children and len(units) != part.start + 1):
            raise InputError(
                f"line {text.count(chr(10), 0, match.start()) + 1}: this is no part of a .dis tree."
            )
        elif relation:
            stack[-1] = part._replace(relation=relation), children
        elif words is not None:
            marks = _MARK.findall(words)
            units.append(Unit(_MARK.sub(" ", words), "<s>" in marks, "<P>" in marks))
        elif closing:
            stack.pop()
            relations += binarised(children) if children else []
            stack[-1][1].append(part._replace(end=len(units)))
    if len(stack) > 1 or len(stack[0][1]) > 1 or len(relations) < len(units) - 1:
        raise InputError("it must hold one tree, with all its brackets closed.")
    return drafted(units, relations, at_spaces)
