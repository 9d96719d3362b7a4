"""The report's plots, drawn with matplotlib. It is imported only when one is drawn, since that is slow."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from data_pipeline.storage.files import visible
from herogeo.analysis.measures import SHARES, family_of, in_english
from herogeo.pages.colours import NEUTRAL, class_colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".svg", ".pdf")
MOST_POINTS = 5000
_MOST_IN_LEGEND = 18
_LONGEST_CLASS_NAME = 24
#: In inches: one column of a two-column paper.
_COLUMN_WIDTH = 3.3
_INK = "#1d232b"
_STYLE = {
    "font.size": 8,
    "text.color": _INK,
    "text.parse_math": False,  # a class may have dollar signs in its name
    "axes.edgecolor": NEUTRAL,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "xtick.color": NEUTRAL,
    "xtick.labelcolor": _INK,
    "ytick.color": NEUTRAL,
    "ytick.labelcolor": _INK,
    "savefig.transparent": True,
    "svg.fonttype": "none",  # text stays text, which can be searched and edited
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


def differences(tests: pd.DataFrame, labels: pd.Series) -> "Figure":
    """The main figure: a bar for each row of `tests`, as long as |d|, and hollow unless `found`.

    Of two classes, a bar has the colour of the one with more. Of several, it has that of the tested class.
    """
    colours = class_colours(labels)
    is_pair = len(colours) == 2
    with _style():
        axes = _axes(_COLUMN_WIDTH, 0.36 * max(len(tests), 1), left=0.08, bottom=0.42, top=0.04)
        for row, test in enumerate(tests.to_dict("records")):
            has_more = test["d"] > 0
            name = test["other"] if is_pair and not has_more else test["class"]
            size = abs(test["d"])
            axes.barh(row, size, 0.32, edgecolor=colours[name], facecolor=colours[name], fill=test["found"])
            axes.text(0, row - 0.28, _short(str(in_english(test["measure"])), 66), size=7)
            said = f"{size:.2f}, {'more' if is_pair or has_more else 'less'} in {_short(name)}"
            axes.annotate(said, (size, row), (3, -0.5), textcoords="offset points", size=6.5, va="center")
        longest = tests["d"].abs().max() if len(tests) else 1
        # This share of the width stays free for the words beside the longest bar.
        free = 0.26 + 0.017 * max(len(_short(name)) for name in colours)
        axes.set(xlim=(0, longest / (1 - free) or 1), ylim=(max(len(tests), 1) - 0.55, -0.62), yticks=[])
        axes.set_xlabel("difference in standard deviations (|d|)")
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:g}")
    return _figure_of(axes)


def box_plots(measures: pd.DataFrame, labels: pd.Series) -> Iterator[tuple[str, "Figure"]]:
    """Yield each measure's name and its plot, which has a box for each class.

    One figure is redrawn each time, which is several times faster than a new one. Save it before the next.
    """
    from matplotlib.ticker import MaxNLocator

    colours = class_colours(labels)
    by_class = measures.groupby(labels.to_numpy())
    summaries = [by_class.quantile(share) for share in (0.05, 0.25, 0.5, 0.75, 0.95)] + [by_class.mean()]
    names = [_short(name) for name in colours]
    rows = np.arange(len(names))
    with _style():
        left = 0.14 + 0.068 * max(map(len, names))
        axes = _axes(max(_COLUMN_WIDTH, left + 2.4), 0.22 * len(names), left=left, bottom=0.42, top=0.04)
        axes.set(ylim=(len(names) - 0.4, -0.5))
        axes.set_yticks(rows, names)
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,g}")
        # A label at a fixed place saves matplotlib from measuring the ticks of every plot.
        axes.xaxis.set_label_coords(0.5, 0.02, _figure_of(axes).transFigure)
        axes.yaxis.set_label_coords(0, 0)
        axes.set_title("", y=1)
    for measure in measures:
        is_share = family_of(measure) in SHARES
        values = np.array([summary[measure] for summary in summaries]) * (100 if is_share else 1)
        low, lower, median, upper, high, mean = values
        with _style():
            drawn = [
                axes.hlines(rows, low, high, list(colours.values()), linewidth=1.2),
                axes.hlines(rows, lower, upper, list(colours.values()), linewidth=10),
                *axes.plot(median, rows, "|", color=_INK, markersize=10, markeredgewidth=1.2),
                *axes.plot(mean, rows, "D", color=_INK, markersize=3.5, markerfacecolor="w", mew=0.6),
            ]
            margin = 0.05 * (np.ptp(values) or values.max() or 1)
            axes.set_xlim(values.min() - margin, values.max() + margin)
            caption = _short(in_english(measure).name, 48) + ", % of nodes" * is_share
            axes.set_xlabel(caption, va="bottom", size=7)
        yield measure, _figure_of(axes)
        for artist in drawn:
            artist.remove()


def principal_components(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The embeddings' first two principal components, (documents, 2), and their shares of the variance."""
    centred = embeddings - embeddings.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, [-1, -2]], variances[[-1, -2]].clip(0) / (variances.sum() or 1)


def scatter(embeddings: np.ndarray, rows: pd.DataFrame) -> tuple["Figure", list[list[str]]]:
    """A plot of up to `MOST_POINTS` documents' embeddings, and for each class the ids of its points in order.

    In SVG, the points of the first class are in the group `points-0`, and so on.
    """
    places, shares = principal_components(embeddings)
    shown = np.random.default_rng(0).permutation(len(rows)) < MOST_POINTS
    colours = class_colours(rows["label"])
    ids = []
    with _style():
        axes = _axes(7, 3.2, left=0.6, bottom=0.45, top=0.1, right=2.1)
        for number, (name, marker) in enumerate(zip(colours, cycle("o^sDv"))):
            own = shown & (rows["label"] == name).to_numpy()
            ids.append(rows["id"][own].tolist())
            looks: dict[str, Any] = {"color": colours[name], "markersize": 3.5, "mew": 0, "alpha": 0.65}
            # The smaller classes lie on top, where the larger ones cannot hide them.
            axes.plot(*places[own].T, marker, gid=f"points-{number}", zorder=3 - own.mean(), **looks)
        if len(colours) <= _MOST_IN_LEGEND:
            names = [_short(name) for name in colours]
            legend = axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1), markerscale=1.5)
            legend.get_frame().set(fill=False, edgecolor=NEUTRAL, linewidth=0.6)
        axes.spines["left"].set_visible(True)
        axes.set_xlabel(f"first principal component ({shares[0]:.1%} of the variance)")
        axes.set_ylabel(f"second ({shares[1]:.1%})")
    return _figure_of(axes), ids


def save(figure: "Figure", file: Path | io.StringIO, suffix: str, salt: str = "") -> None:
    """Write a figure as `.svg` or `.pdf`. It carries no date, so the same data give the same bytes."""
    metadata = (
        {"CreationDate": None} if suffix == ".pdf" else dict.fromkeys(["Date", "Creator", "Format", "Type"])
    )
    with _style({"svg.hashsalt": salt}), warnings.catch_warnings():
        if suffix == ".svg":  # whoever opens it draws the text, with fonts of their own
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=suffix[1:], metadata=metadata)


def inline_svg(figure: "Figure", name: str) -> str:
    """A figure as an `<svg>` element. Its ids differ from those of a figure with another `name`."""
    save(figure, file := io.StringIO(), ".svg", salt=name)
    source = file.getvalue()
    source = re.sub(r'<g id="(?!points-)[^"]*"', "<g", source[source.index("<svg") :])
    # Whoever lacks matplotlib's font, which is wider than most, gets their usual one.
    return re.sub(r"'DejaVu Sans', [^\"<>;]*sans-serif", "'DejaVu Sans', sans-serif", source)


def _style(more: dict[str, Any] | None = None) -> AbstractContextManager[None]:
    """Our settings over matplotlib's defaults, so that a user's own, such as `usetex`, change nothing."""
    from matplotlib import style

    return style.context(["default", _STYLE | (more or {})])


def _axes(width: float, height: float, left: float, bottom: float, top: float, right: float = 0.14) -> "Axes":
    """Axes `height` inches high, in a new figure `width` inches wide. The margins are in inches too."""
    from matplotlib.figure import Figure

    whole = bottom + height + top
    box = left / width, bottom / whole, 1 - (left + right) / width, height / whole
    return Figure(figsize=(width, whole)).add_axes(box)


def _figure_of(axes: "Axes") -> Any:
    return axes.figure


def _short(name: str, most: int = _LONGEST_CLASS_NAME) -> str:
    """A name on one line and cut to length, without the control characters that XML cannot hold."""
    name = " ".join(visible(name).split())
    return name if len(name) <= most else name[: most - 1] + "…"
