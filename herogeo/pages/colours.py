"""The colours of classes, for both pages, their plots and the terminal."""

from collections.abc import Iterable
from itertools import cycle

#: These follow Okabe and Ito, whose colours stay apart in the common kinds of colour blindness.
_SAFE = ("#e8820c", "#2a86d1", "#009e73", "#cc79a7", "#d5431e", "#56b4e9", "#b5a410")
_PALETTE = (*_SAFE, "#8868d8", "#9a6a45", "#6cbf3f", "#c2298a", "#3b7c8a")
#: For what belongs to no one class.
NEUTRAL = "#868e99"


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Each class's colour, in the order of their names. Colours repeat after twelve classes."""
    return dict(zip(sorted(set(classes)), cycle(_PALETTE)))
