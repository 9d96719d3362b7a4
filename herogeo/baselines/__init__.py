"""The methods that HERO is compared with. This table imports none of them."""

from typing import Any, NamedTuple


class Baseline(NamedTuple):
    home: str  #: `module:class` of its `Method`
    summary: str
    paper: dict[str, Any]  #: the fields of `Recipe` that differ from the paper's for HERO
    default: dict[str, Any]  #: what the default recipe changes in those, besides the word vectors


BASELINES: dict[str, Baseline] = {
    "tfidf": Baseline(
        "herogeo.baselines.tfidf:Tfidf", "TF-IDF of words and word pairs, and a linear SVM", {}, {}
    ),
}
