"""What the page and the terminal say about an explanation."""

from typing import NamedTuple

from herogeo.explanation.effects import Effects, Side
from herogeo.pages.colours import NEUTRAL, class_colours

NOTICE = "The model judges style, by what it was trained on. It checks no facts."
#: The heading of the list for each kind of node.
LISTS = {"edu": "Passages", "phrase": "Phrases", "word": "Words"}
_WHY_NO_VERDICT = {
    "blank text": "The text is empty.",
    "no words": "The text has no words to judge.",
    "not English": "The text does not seem to be in English, the only language that this model knows.",
}
#: A verdict is called close if its probability leads the next class's by less than this.
_CLOSE = 0.15


class Direction(NamedTuple):
    """How the parts on one side of a verdict are presented."""

    heading: str
    legend: str
    colour: str


def verdict(explanation: Effects) -> str:
    """For example `fake (72.0%)`, or `no verdict (blank text)`."""
    if explanation.label is None:
        return f"no verdict ({explanation.status})"
    probability = explanation.probabilities[explanation.label]
    return f"{explanation.label} ({'over 99.9%' if probability > 0.999 else format(probability, '.1%')})"


def directions(explanation: Effects) -> dict[Side, Direction]:
    """The two sides, `for` first. Each has its class's colour, or grey if it stands for several classes."""
    toward = str(explanation.toward)
    colours = class_colours(explanation.probabilities)
    others = [name for name in colours if name != toward]
    if len(others) == 1:
        against = Direction(f"Against it, for {others[0]}", f"toward {others[0]}", colours[others[0]])
    else:
        against = Direction("Against it", f"away from {toward}", NEUTRAL)
    return {
        "for": Direction(f"What speaks for {toward}", f"toward {toward}", colours[toward]),
        "against": against,
    }


def summary(explanation: Effects) -> str:
    """A sentence on how the passages weigh up, or on why there is no verdict."""
    if explanation.tree is None:
        return _WHY_NO_VERDICT.get(explanation.status, "The model did not judge this text.")
    effects = explanation.ranked("edu")["effect"]
    toward = explanation.toward
    if len(effects) == 1:
        sentence = (
            f"The text is one passage, which speaks {'for' if effects.sum() > 0 else 'against'} {toward}."
        )
    else:
        sentence = (
            f"Of {len(effects):,} passages, {(effects > 0).sum():,} lean toward {toward} "
            f"and {(effects < 0).sum():,} away from it."
        )
    if toward == explanation.label and effects.sum() < 0:
        sentence += f" The words do not add up to {toward}: the model leans that way before it reads any."
    second, first = sorted(explanation.probabilities.values())[-2:]
    if first - second < _CLOSE:
        sentence += " The verdict is close to a toss-up."
    return sentence


def details(explanation: Effects) -> str:
    """The arithmetic behind the verdict."""
    return (
        f"Log-odds of {explanation.toward}: {explanation.log_odds:+.2f}, of which the words give "
        f"{explanation.word_effects.sum():+.2f} and all else {explanation.rest:+.2f}."
    )
