"""Where things stand in the report's plots. The template draws them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from herogeo.analysis.measures import SHARES, family_of

_QUANTILES = {"low": 0.05, "lower": 0.25, "median": 0.5, "upper": 0.75, "high": 0.95}
_MOST_POINTS, _WIDTH, _HEIGHT = 5000, 900, 520
#: A circle, a triangle, a square and a diamond, as SVG paths from their centres.
MARKS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0 -7 0",
    "m0 -4.5l4.2 7.5h-8.4z",
    "m-3 -3h6v6h-6z",
    "m0 -4.5l4.5 4.5l-4.5 4.5l-4.5 -4.5z",
)


class Scatter(NamedTuple):
    points: list[tuple[str, int, float, float]]  #: id, class number, x, y
    shares: np.ndarray  #: of the variance, along each axis
    width: int = _WIDTH
    height: int = _HEIGHT


def amount(value: float, measure: str) -> str:
    """A measure's value as people read it; a share in percent."""
    if family_of(measure) in SHARES:
        return np.format_float_positional(value * 100, 3, fractional=False, trim="-") + "%"
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def box_plots(measures: pd.DataFrame, labels: pd.Series, tests: pd.DataFrame) -> dict[str, list[Any]]:
    """For each family, a plot a measure. Places are in percent of the plot's axis."""
    by_class = measures.groupby(labels.to_numpy())
    marks = {key: by_class.quantile(share) for key, share in _QUANTILES.items()} | {"mean": by_class.mean()}
    classes, values = marks["mean"].index, np.stack(list(marks.values()), axis=-1)
    test_of = {(test["measure"], test["class"]): test for test in tests.to_dict("records")}
    families: dict[str, list[Any]] = {}
    for number, measure in enumerate(measures.columns):
        own = values[:, number]
        ticks = _ticks(own.min(), own.max())
        places = np.interp(own, ticks[[0, -1]], [0, 100]).round(1)
        boxes = [
            {
                "name": name,
                "places": dict(zip(marks, at, strict=True)),
                "said": f"median {amount(row[2], measure)}, mean {amount(row[-1], measure)}",
                "test": test_of.get((measure, name)),
            }
            for name, row, at in zip(classes, own, places, strict=True)
        ]
        family, _, name = measure.partition(": ")
        axis = zip((amount(tick, measure) for tick in ticks), np.linspace(0, 100, len(ticks)), strict=True)
        found = any(box["test"] and box["test"]["found"] for box in boxes)
        plot = {"number": number, "measure": measure, "name": name, "found": found}
        families.setdefault(family, []).append(plot | {"boxes": boxes, "ticks": list(axis)})
    return families


def principal_components(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(documents, 2), and the share of the variance that each of the two holds."""
    centred = embeddings - embeddings.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, [-1, -2]], variances[[-1, -2]].clip(0) / (variances.sum() or 1)


def scatter(embeddings: np.ndarray, rows: pd.DataFrame) -> Scatter:
    places, shares = principal_components(embeddings)
    # Shuffled, so that no class is drawn on top of the others.
    shown = np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS]
    places = places[shown] - places[shown].min(axis=0)
    x, y = (places / np.maximum(places.max(axis=0), 1e-6) * [_WIDTH, _HEIGHT]).T
    numbers = pd.factorize(rows["label"], sort=True)[0][shown]
    points = zip(rows["id"].iloc[shown], numbers, x.round(1), (_HEIGHT - y).round(1), strict=True)
    return Scatter(list(points), shares)


def _ticks(low: float, high: float) -> np.ndarray:
    """A few round numbers, evenly spaced, that enclose the range."""
    if np.isclose(low, high, atol=0):
        low, high = 0, 2 * high or 1
    rough = (high - low) / 4
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    step = steps[np.searchsorted(steps[:-1], rough)]
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step
