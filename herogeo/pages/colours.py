"""The colours of classes, for both pages, their plots and the terminal."""

from collections.abc import Iterable
from itertools import cycle

#: After Okabe and Ito: these stay apart in the common kinds of colour blindness, on light and on dark.
_PALETTE = ("#e8820c", "#2a86d1", "#009e73", "#cc79a7", "#d5431e", "#56b4e9", "#b5a410", "#8868d8")
#: For what belongs to no one class.
NEUTRAL = "#868e99"


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Each class's colour, in the order of their names. It depends on nothing but the set of classes."""
    return dict(zip(sorted(set(classes)), cycle(_PALETTE)))
