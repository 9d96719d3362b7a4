"""Trees as text."""

import json
from dataclasses import fields

from data_pipeline.formats.brackets import write_brackets
from data_pipeline.formats.conllu import write_conllu
from data_pipeline.tree import Tree


def write_tree(tree: Tree | None, name: str, status: str, form: str) -> str:
    """A document as `parse` prints it. One without a tree keeps its line, except in CoNLL-U."""
    if form == "json":
        arrays = {field.name: getattr(tree, field.name).tolist() if tree else [] for field in fields(Tree)}
        return json.dumps({"id": name, "status": status, "tree": tree and write_brackets(tree), **arrays}) + "\n"
    if form == "conllu":
        return write_conllu(tree, name) + "\n" if tree else ""
    return (write_brackets(tree) if tree else "()") + "\n"
