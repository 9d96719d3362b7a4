"""From a word to the rows of a vector table whose weighted sum stands for it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count
from struct import pack
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, ranges
from data_pipeline.memo import Memo
from data_pipeline.parser.pieces import Pieces, composed, shape

#: A cased word or a shape gets a vector of its own only if this many training documents have it.
_LEAST_DOCUMENTS = 2
#: Only this many of the commonest words, and of the commonest shapes, are considered.
_MOST_FORMS = 100_000
_NO_ROW = -1


class Bags(NamedTuple):
    """The table rows of some words, concatenated as `torch.nn.functional.embedding_bag` takes them."""

    rows: np.ndarray  #: (entries,) int64
    weights: np.ndarray  #: (entries,) float32
    edges: np.ndarray  #: (words + 1,) where each word's entries start, and where the last one's end

    def take(self, words: np.ndarray) -> "Bags":
        """The bags at these indices, in this order."""
        lengths = self.edges[words + 1] - self.edges[words]
        kept = ranges(self.edges[words], lengths)
        return Bags(self.rows[kept], self.weights[kept], bounds(lengths))


class Lexicon:
    """The rows of a vector table: the `pretrained` ones, then one for each of `forms` and of `shapes`.

    A word's vector is the sum of its pretrained vector, its form's and its shape's, of those that exist.

    Args:
        pretrained: the names of the pretrained rows.
        pieces: whether those are word pieces, whose vectors are averaged. If not, they are whole words,
            which are looked up as written and then in lower case.
        forms: words as they are written, case included.
        shapes: word shapes, such as `Xxx`.
    """

    def __init__(
        self, pretrained: Sequence[str], pieces: bool, forms: Sequence[str] = (), shapes: Sequence[str] = ()
    ) -> None:
        #: The arguments, which a saved network keeps.
        self.settings: dict[str, Any] = {
            "pretrained": pretrained,
            "pieces": pieces,
            "forms": forms,
            "shapes": shapes,
        }
        #: The number of rows.
        self.size = len(pretrained) + len(forms) + len(shapes)

    def extended(self, documents: Iterable[Iterable[str]]) -> "Lexicon":
        """A lexicon with added rows for the common forms and shapes among these documents' words.

        Case and shape carry style, and pretrained vectors lack them.
        """
        form_counts = Counter(chain.from_iterable(set(map(composed, set(words))) for words in documents))
        shape_counts = Counter[str]()
        for word, documents_with_word in form_counts.items():
            shape_counts[shape(word)] += documents_with_word
        forms = _with_common(self.settings["forms"], form_counts)
        shapes = _with_common(self.settings["shapes"], shape_counts)
        return Lexicon(self.settings["pretrained"], self.settings["pieces"], forms, shapes)

    def rows_of(self, earlier: "Lexicon") -> np.ndarray:
        """(earlier.size,): the row here of each row of a lexicon that this one extends."""
        added_forms = len(self.settings["forms"]) - len(earlier.settings["forms"])
        rows = np.arange(earlier.size)
        rows[earlier.size - len(earlier.settings["shapes"]) :] += added_forms
        return rows

    def bags(self, words: Iterable[str]) -> Bags:
        """Each word's bag: its pretrained rows, then its form's and its shape's. A bag may be empty."""
        packed = list(map(_cached_rows(self), words))
        rows = np.frombuffer(b"".join(packed), np.int64)
        sizes = np.fromiter(map(len, packed), np.int64, len(packed)) // rows.itemsize
        edges = bounds(sizes)
        # The last two rows of each word are its form's and its shape's. The others share a weight of one.
        weights = np.repeat(1 / (sizes - 2).clip(min=1), sizes).astype(np.float32)
        weights[edges[1:] - 2] = weights[edges[1:] - 1] = 1
        exists = rows != _NO_ROW
        return Bags(rows[exists], weights[exists], bounds(exists)[edges])

    def _rows(self, word: str) -> bytes:
        """As int64: a word's pretrained rows, its form's and its shape's. A missing one is `_NO_ROW`."""
        if word not in self._forms and word not in self._whole_words:
            word = composed(word)
        if self.settings["pieces"]:
            rows = self._pieces.split(word)
        else:
            rows = [self._whole_words.get(word, self._whole_words.get(word.lower(), _NO_ROW))]
        learned = self._forms.get(word, _NO_ROW), self._shapes.get(shape(word), _NO_ROW)
        return pack(f"{len(rows) + 2}q", *rows, *learned)

    # The indices are built lazily, since training makes lexicons in which it never looks a word up.
    @cached_property
    def _pieces(self) -> Pieces:
        return Pieces(self.settings["pretrained"])

    @cached_property
    def _whole_words(self) -> dict[str, int]:
        return {} if self.settings["pieces"] else _numbered(self.settings["pretrained"], 0)

    @cached_property
    def _forms(self) -> dict[str, int]:
        return _numbered(self.settings["forms"], len(self.settings["pretrained"]))

    @cached_property
    def _shapes(self) -> dict[str, int]:
        return _numbered(self.settings["shapes"], self.size - len(self.settings["shapes"]))


@lru_cache(4)
def _cached_rows(lexicon: Lexicon) -> Callable[[str], bytes]:
    """Successive batches have mostly the same words. The cache is outside the class, so it is not pickled."""
    return Memo(lexicon._rows).__getitem__


def _numbered(names: Sequence[str], start: int) -> dict[str, int]:
    return dict(zip(names, count(start)))


def _with_common(known: Sequence[str], counts: Counter[str]) -> list[str]:
    """The known names, followed by the common ones that are new, in alphabetical order."""
    common = sorted(name for name, documents in counts.items() if documents >= _LEAST_DOCUMENTS)
    if len(common) > _MOST_FORMS:
        common = sorted(sorted(common, key=counts.__getitem__, reverse=True)[:_MOST_FORMS])
    seen = set(known)
    return [*known, *(name for name in common if name not in seen)]
