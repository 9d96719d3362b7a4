"""CoNLL-U: a word a line, with its tag and its head."""

import numpy as np

from data_pipeline.tree import NodeType, Tree


def write_conllu(tree: Tree, name: str) -> str:
    """One document. Penn tags stand in the XPOS column, and `Seg=B-seg` marks a unit's first word."""
    name = " ".join(name.split())
    spaced = np.append(tree.offsets[1:, 0] > tree.offsets[:-1, 1], True).tolist()
    unit_starts = set(tree.word_spans()[tree.node_type == NodeType.EDU, 0].tolist())
    paragraph_starts, tags, heads = set(tree.paragraph_starts.tolist()), tree.tags(), tree.heads.tolist()
    words = [" ".join(word.split()) or "_" for word in tree.words]
    lines = [f"# newdoc id = {name}"]
    for number, (start, end) in enumerate(tree.sentences(), 1):
        if start in paragraph_starts:
            lines.append("# newpar")
        text = "".join(words[word] + " " * spaced[word] for word in range(start, end))
        lines += [f"# sent_id = {name}-{number}", f"# text = {text.rstrip()}"]
        for word in range(start, end):
            head, relation = (max(heads[word] - start + 1, 0), tree.dependencies[word]) if heads else ("_", "_")
            notes = ["Seg=B-seg"] * (word in unit_starts) + ["SpaceAfter=No"] * (not spaced[word])
            columns = word - start + 1, words[word], "_", "_", tags[word], "_", head, relation, "_", "|".join(notes) or "_"
            lines.append("\t".join(map(str, columns)))
        lines.append("")
    return "\n".join(lines)
