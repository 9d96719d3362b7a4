"""From a word to the rows of a vector table whose weighted sum stands for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, ranges
from data_pipeline.parser.pieces import Pieces, composed, shape

#: A cased word or a shape gets a vector of its own if it stands in this many training documents,
#: and is among this many commonest.
_LEAST_DOCUMENTS, _MOST_FORMS = 2, 100_000


class Bags(NamedTuple):
    """Some words' rows, end to end, as `torch.nn.functional.embedding_bag` takes them."""

    rows: np.ndarray
    weights: np.ndarray
    edges: np.ndarray

    def take(self, words: np.ndarray) -> "Bags":
        lengths = self.edges[words + 1] - self.edges[words]
        kept = ranges(self.edges[words], lengths)
        return Bags(self.rows[kept], self.weights[kept], bounds(lengths))


class Lexicon:
    """The table holds pretrained vectors, then one row for each of `forms` and of `shapes`.

    The pretrained ones are of pieces, which are averaged, or else of whole words, looked up as written
    and then in lower case. A word with no row at all is the zero vector.
    """

    def __init__(
        self, pretrained: Sequence[str], pieces: bool, forms: Sequence[str] = (), shapes: Sequence[str] = ()
    ) -> None:
        self.settings: dict[str, Any] = {
            "pretrained": pretrained,
            "pieces": pieces,
            "forms": forms,
            "shapes": shapes,
        }
        self._pieces = Pieces(pretrained) if pieces else None
        self._words = {} if pieces else {word: row for row, word in enumerate(pretrained)}
        self._forms = {form: row for row, form in enumerate(forms, len(pretrained))}
        self._shapes = {name: row for row, name in enumerate(shapes, len(pretrained) + len(forms))}
        self.size = len(pretrained) + len(forms) + len(shapes)

    def extended(self, documents: Iterable[Iterable[str]]) -> "Lexicon":
        """With rows for the case and shape of words, which carry style and which pretrained vectors lack."""
        counts = Counter(word for document in documents for word in set(map(composed, set(document))))
        shapes = Counter[str]()
        for word, count in counts.items():
            shapes[shape(word)] += count
        forms, names = (
            [*known, *sorted(_common(found) - known.keys())]
            for found, known in ((counts, self._forms), (shapes, self._shapes))
        )
        return Lexicon(self.settings["pretrained"], self.settings["pieces"], forms, names)

    def rows_of(self, earlier: "Lexicon") -> np.ndarray:
        """Where each row of a lexicon that this one extends is now."""
        rows = np.arange(earlier.size)
        rows[earlier.size - len(earlier._shapes) :] += len(self._forms) - len(earlier._forms)
        return rows

    def bags(self, words: Iterable[str]) -> Bags:
        rows: list[int] = []
        weights: list[float] = []
        edges = [0]
        for word in words:
            own_rows, own_weights = _bag(self, word)
            rows += own_rows
            weights += own_weights
            edges.append(len(rows))
        return Bags(np.array(rows, np.int64), np.array(weights, np.float32), np.array(edges))

    def bag(self, word: str) -> tuple[list[int], list[float]]:
        word = word if word in self._forms or word in self._words else composed(word)
        found = self._pretrained(word)
        own = [row for row in (self._forms.get(word), self._shapes.get(shape(word))) if row is not None]
        return found + own, [1 / len(found) for _ in found] + [1.0] * len(own)

    def _pretrained(self, word: str) -> list[int]:
        if self._pieces:
            return self._pieces.split(word)
        row = self._words.get(word, self._words.get(word.lower()))
        return [] if row is None else [row]


#: Each part of a job meets mostly the same words. Kept outside, the cache is no part of a pickle.
_bag = lru_cache(2**15)(Lexicon.bag)


def _common(counts: Counter[str]) -> set[str]:
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    return {name for name in ranked[:_MOST_FORMS] if counts[name] >= _LEAST_DOCUMENTS}
