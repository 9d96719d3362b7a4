"""Trees as text, in and out. See docs/tree-formats.md."""

import json
from typing import Literal

from data_pipeline.formats.brackets import read_bracket_file, write_brackets
from data_pipeline.formats.conllu import read_conllu, write_conllu
from data_pipeline.formats.dis import read_dis, write_dis
from data_pipeline.formats.records import write_record
from data_pipeline.formats.rs3 import read_rs3, write_rs3
from data_pipeline.parser.draft import Source
from data_pipeline.tree import Tree

Format = Literal["brackets", "json", "conllu", "rs3", "dis"]
TREE_SUFFIXES = (".brackets", ".mrg", ".ptb", ".tree", ".trees", ".conllu", ".dis", ".rs3", ".rs4")


def read_trees(text: str, suffix: str, at_spaces: bool = False) -> list[tuple[str | None, Source]]:
    """The documents in a file, each with its id if it has one."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if suffix == ".conllu":
        return read_conllu(text)
    if suffix in (".dis", ".rs3", ".rs4"):
        return [(None, (read_dis if suffix == ".dis" else read_rs3)(text, at_spaces))]
    return [(None, source) for source in read_bracket_file(text)]


def write_tree(tree: Tree | None, form: Format, name: str = "", text: str = "", status: str = "ok") -> str:
    """A document as `parse` prints it. Where a line is a document, one without a tree keeps its line."""
    if form == "json":
        record = {"id": name, "status": status, "text": text, "tree": tree and write_brackets(tree)}
        return json.dumps(record | write_record(tree)) + "\n"
    if form == "brackets":
        return (write_brackets(tree) if tree else "()") + "\n"
    if tree is None:
        return ""
    return write_conllu(tree, name) if form == "conllu" else {"rs3": write_rs3, "dis": write_dis}[form](tree)
