"""Explanations as JSON, in the terminal and as a page."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from rich.text import Text

from data_pipeline.storage.files import visible
from data_pipeline.tree import NodeType, Tree
from herogeo import pages
from herogeo.explanation import wording
from herogeo.explanation.effects import Effects
from herogeo.explanation.wording import LISTS, NOTICE
from herogeo.pages.colours import class_colours
from herogeo.pages.glossary import PASSAGE, Term, term

#: What the terminal says once, after all documents.
FOOTNOTE = f"{PASSAGE}\n{NOTICE}"


class Explanation(Effects):
    """A document's effects, which can be shown as a record, a page or text."""

    def record(self) -> dict[str, Any]:
        """The object that `explain --json` prints, with every EDU, phrase and word."""
        judged = self.tree is not None
        record: dict[str, Any] = {"id": self.id, "status": self.status, "label": self.label}
        record |= {"probabilities": self.probabilities or None, "toward": self.toward}
        record |= {"log_odds": self.log_odds if judged else None, "rest": self.rest if judged else None}
        fields = ["node", "label", "start", "end", "text", "effect"]
        for kind in LISTS:
            record[f"{kind}s"] = self.ranked(kind).reset_index()[fields].to_dict("records") if judged else []
        return record | {"model": self.model, "notice": NOTICE}

    def html(self, top: int = 5) -> str:
        """A self-contained page, whose lists have up to `top` rows each."""
        return page([self], top)

    def __repr__(self) -> str:
        return in_terminal(self).plain

    def _repr_html_(self) -> str:
        return pages.in_notebook(self.html())


def in_terminal(explanation: Effects, top: int = 5) -> Text:
    """The verdict and the `top` strongest parts of each kind on each side, for `rich` to print."""
    # `Text` reads no markup, and `_one_line` lets no control character through.
    lines = [Text(_one_line(f"{explanation.id}: {wording.verdict(explanation)}"), "bold")]
    lines.append(Text(_one_line(wording.summary(explanation))))
    if (tree := explanation.tree) is not None:
        for side, direction in wording.directions(explanation).items():
            lines.append(Text(f"\n{_one_line(direction.heading)}", f"bold {direction.colour}"))
            listed = []
            for kind, heading in LISTS.items():
                parts = explanation.strongest(kind, top, side)
                listed += [Text(f"  {heading}")] if len(parts) else []
                for node, effect, text in parts[["effect", "text"]].itertuples():
                    name = "" if kind == "edu" else f"  · {_one_line(str(_term_of(tree, node)))}"
                    number = (f"{effect:+10.3f}  ", direction.colour)
                    listed.append(Text.assemble(number, _one_line(text), (name, "dim")))
            lines += listed or [Text("  Nothing.")]
        lines.append(Text(f"\nDetails. {_one_line(wording.details(explanation))}", "dim"))
    if explanation.model:
        lines.append(Text(f"Model: {_one_line(explanation.model)}.", "dim"))
    return Text("\n").join(lines).append("\n")


def page(explanations: Iterable[Effects], top: int = 5) -> str:
    """The HTML of one page, with a menu if there are several documents."""
    documents = []
    glossary: dict[Term, int] = {}
    times_seen: Counter[str] = Counter()
    for explanation in explanations:
        # Ids may repeat, so a link names the id and which of its documents it means.
        times_seen[explanation.id] += 1
        documents.append(_for_script(explanation, top, glossary) | {"copy": times_seen[explanation.id]})
    terms = [entry._asdict() for entry in glossary]
    return pages.render("explanation", documents=documents, glossary=terms, lists=LISTS, notice=NOTICE)


def _for_script(explanation: Effects, top: int, glossary: dict[Term, int]) -> dict[str, Any]:
    """What the page's script needs of a document. Terms that `glossary` lacks get the next numbers in it."""
    header = {
        "id": explanation.id,
        "model": explanation.model,
        "verdict": wording.verdict(explanation),
        "summary": wording.summary(explanation),
    }
    if (tree := explanation.tree) is None:
        return header | {"pieces": [explanation.text]}
    # The text is cut here, because JavaScript counts an emoji as two characters.
    cuts = np.maximum.accumulate(tree.offsets.ravel()).tolist()
    pieces = [explanation.text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    first, after = tree.word_spans().T.tolist()
    sides = {}
    for side, direction in wording.directions(explanation).items():
        strongest = {kind: explanation.strongest(kind, top, side).index.tolist() for kind in LISTS}
        sides[side] = direction._asdict() | {"strongest": strongest}
    return header | {
        "colour": class_colours(explanation.probabilities)[str(explanation.label)],
        "details": wording.details(explanation),
        "sides": sides,
        "pieces": pieces,  # a gap, a word, a gap, a word ... a gap
        "parent": tree.parent.tolist(),
        "type": tree.node_type.tolist(),
        "term": [glossary.setdefault(_term_of(tree, node), len(glossary)) for node in range(len(tree))],
        "first": first,
        "after": after,
        "effect": explanation.nodes["effect"].round(5).tolist(),
    }


def _term_of(tree: Tree, node: int) -> Term:
    """A node's entry in the glossary. A word has that of its part of speech."""
    if tree.node_type[node] == NodeType.WORD:
        node = tree.parent[node]
    return term(NodeType(tree.node_type[node]), tree.node_label[node])


def _one_line(text: str) -> str:
    return " ".join(visible(text).split())
