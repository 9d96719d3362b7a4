"""Explanations in the terminal and as a page."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.text import Text

from data_pipeline.files import visible
from herogeo import pages

if TYPE_CHECKING:
    from herogeo.explanation.effects import Explanation

NOTICE = "The model judges style, by what it was trained on. It checks no facts."
LISTS = {"edu": "EDUs", "phrase": "Phrases", "word": "Words"}


def in_terminal(explanation: "Explanation", top: int = 5) -> Text:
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


def page(explanations: Iterable["Explanation"], top: int = 5) -> str:
    """One page, with a menu if there are several documents."""
    documents = [_for_script(explanation, top) for explanation in explanations]
    return pages.render("explanation", documents=documents, lists=LISTS, notice=NOTICE)


def _verdict(explanation: "Explanation") -> str:
    p = max(explanation.probabilities.values())
    return f"{explanation.label} ({'over 99.9%' if p > 0.999 else format(p, '.1%')})"


def _account(explanation: "Explanation") -> str:
    return (
        f"Log-odds of {explanation.toward}: {explanation.log_odds:+.2f}, of which the words give "
        f"{explanation.word_effects.sum():+.2f} and all else {explanation.rest:+.2f}."
    )


def _for_script(explanation: "Explanation", top: int) -> dict[str, Any]:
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
