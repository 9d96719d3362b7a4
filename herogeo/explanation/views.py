"""Explanations in the terminal and as a page."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from rich.text import Text

from data_pipeline.storage.files import visible
from herogeo import pages
from herogeo.explanation.effects import Effects

NOTICE = "The model judges style, by what it was trained on. It checks no facts."
LISTS = {"edu": "EDUs", "phrase": "Phrases", "word": "Words"}


class Explanation(Effects):
    """A document's effects, which can be shown as a record, a page or text."""

    def record(self) -> dict[str, Any]:
        """As JSON values."""
        ok = self.tree is not None
        record: dict[str, Any] = {"id": self.id, "status": self.status, "label": self.label}
        record |= {"probabilities": self.probabilities or None, "toward": self.toward}
        record |= {"log_odds": self.log_odds if ok else None, "rest": self.rest if ok else None}
        fields = ["node", "label", "start", "end", "text", "effect"]
        for kind in LISTS:
            record[f"{kind}s"] = self.ranked(kind).reset_index()[fields].to_dict("records") if ok else []
        return record | {"notice": NOTICE}

    def html(self) -> str:
        return page([self])

    def __repr__(self) -> str:
        return in_terminal(self).plain

    def _repr_html_(self) -> str:
        return pages.in_notebook(self.html())


def in_terminal(explanation: Effects, top: int = 5) -> Text:
    """`Text` reads no markup, and `_line` lets no control character through."""
    shown = Text.assemble((_line(explanation.id), "bold"), ": ")
    if explanation.tree is None:
        return shown.append(f"no verdict ({explanation.status})\n")
    shown.append(_line(_verdict(explanation)), "bold").append(f"\n{_line(_account(explanation))}\n")
    for kind, heading in LISTS.items():
        strongest = explanation.strongest(kind, top)
        shown.append(f"{heading}\n" if len(strongest) else "", "bold")
        for effect, text in zip(strongest["effect"], strongest["text"], strict=True):
            shown.append(f"{effect:+9.3f}", "dark_orange" if effect > 0 else "dodger_blue1")
            shown.append(f"  {_line(text)}\n")
    return shown


def page(explanations: Iterable[Effects], top: int = 5) -> str:
    """One page, with a menu if there are several documents."""
    documents = [_for_script(explanation, top) for explanation in explanations]
    return pages.render("explanation", documents=documents, lists=LISTS, notice=NOTICE)


def _verdict(explanation: Effects) -> str:
    p = max(explanation.probabilities.values())
    return f"{explanation.label} ({'over 99.9%' if p > 0.999 else format(p, '.1%')})"


def _account(explanation: Effects) -> str:
    return (
        f"Log-odds of {explanation.toward}: {explanation.log_odds:+.2f}, of which the words give "
        f"{explanation.word_effects.sum():+.2f} and all else {explanation.rest:+.2f}."
    )


def _for_script(explanation: Effects, top: int) -> dict[str, Any]:
    known = {"id": explanation.id, "status": explanation.status}
    if (tree := explanation.tree) is None:
        return known | {"pieces": [explanation.text]}
    others = [name for name in explanation.probabilities if name != explanation.toward]
    # The text is cut here, because JavaScript counts an emoji as two characters.
    cuts = np.maximum.accumulate(tree.offsets.ravel()).tolist()
    pieces = [explanation.text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    first, after = tree.word_spans().T.tolist()
    return known | {
        "verdict": _verdict(explanation),
        "account": _account(explanation),
        "toward": f"toward {explanation.toward}",
        "against": f"toward {others[0]}" if len(others) == 1 else f"away from {explanation.toward}",
        "pieces": pieces,  # a gap, a word, a gap, a word ... a gap
        "parent": tree.parent.tolist(),
        "type": tree.node_type.tolist(),
        "label": tree.node_label.tolist(),
        "first": first,
        "after": after,
        "effect": explanation.nodes["effect"].round(5).tolist(),
        "strongest": {kind: explanation.strongest(kind, top).index.tolist() for kind in LISTS},
    }


def _line(text: str) -> str:
    return " ".join(visible(text).split())
