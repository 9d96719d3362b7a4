"""Hand-crafted features, as scikit-learn transformers of a list of trees."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, diags
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.pipeline import FeatureUnion

from data_pipeline.arrays import strings
from data_pipeline.tree import NodeType, Tree
from herogeo.baselines.vocabulary import Vocabulary, lower_words
from herogeo.recipes import check_choice

_LARGE_WORD = 7
_QUOTATION = re.compile(r'"[^"\n]*"|“[^“”\n]*”|``[^`\n]*?\'\'')
_LINK = re.compile(r"(?:https?://|www\.)\S+")


def production_rules(tree: Tree) -> list[str]:
    """The rule at each phrase and EDU, such as `VP → VBZ NP`."""
    rules = {
        node: f"{tree.node_label[node]} →"
        for node in np.flatnonzero(np.isin(tree.node_type, (NodeType.PHRASE, NodeType.EDU))).tolist()
    }
    children = np.isin(tree.node_type, (NodeType.TAG, NodeType.PHRASE))
    for parent, label in zip(tree.parent[children].tolist(), tree.node_label[children].tolist(), strict=True):
        rules[parent] += f" {label}"
    return list(rules.values())


def is_word(token: str) -> bool:
    """Whether the token has a letter or a digit, and so is no punctuation."""
    return token.isalnum() or any(map(str.isalnum, token))


_TERMS: dict[str, Callable[[Tree], list[str]]] = {
    "words": lower_words,
    "content words": lambda tree: [
        w for w in lower_words(tree) if w not in ENGLISH_STOP_WORDS and is_word(w)
    ],
    "function words": lambda tree: [word for word in lower_words(tree) if word in ENGLISH_STOP_WORDS],
    "punctuation": lambda tree: [word for word in tree.words if not is_word(word)],
    "word pairs": lambda tree: list(map(" ".join, pairwise(lower_words(tree)))),
    "tags": lambda tree: tree.tags().tolist(),
    "rules": production_rules,
    "relations": lambda tree: tree.node_label[tree.node_type == NodeType.RELATION].tolist(),
}


class Frequencies(TransformerMixin, BaseEstimator):
    """Sparse (documents, terms) relative frequencies: shares of a document's rules, relations or words.

    Args:
        kind: words, content words, function words, punctuation, word pairs, tags, rules or relations.
        least: A term must occur in this many documents.
        most: Only this many of the commonest terms are kept.
    """

    def __init__(self, kind: str = "words", least: int = 2, most: int | None = 10_000) -> None:
        self.kind = kind
        self.least = least
        self.most = most

    def fit(self, trees: Sequence[Tree], y: object = None) -> Self:
        check_choice("kind", self.kind, tuple(_TERMS))
        documents = (set(_TERMS[self.kind](tree)) for tree in trees)
        # scikit-learn takes no matrix without columns.
        self.vocabulary_ = Vocabulary.of(documents, self.least, self.most) or Vocabulary([""])
        return self

    def transform(self, trees: Sequence[Tree]) -> csr_matrix:
        known, totals = [], []
        for tree in trees:
            terms = _TERMS[self.kind](tree)
            known.append(self.vocabulary_.known(terms))
            totals.append(len(terms) if self.kind in ("rules", "relations") else len(tree.words))
        return diags(1 / np.maximum(totals, 1)) @ self.vocabulary_.counts(known)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return strings(self.vocabulary_.columns)


class _Measures(TransformerMixin, BaseEstimator, ABC):
    """Dense (documents, names) features that need no fitting."""

    names: ClassVar[tuple[str, ...]]

    @abstractmethod
    def measure(self, tree: Tree) -> tuple[Any, ...]:
        """The document's value for each of `names`."""

    def fit(self, trees: Sequence[Tree], y: object = None) -> Self:
        self.columns_ = len(self.names)
        return self

    def transform(self, trees: Sequence[Tree]) -> np.ndarray:
        return np.array([self.measure(tree) for tree in trees], float)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return strings(self.names)


class LexicalFeatures(_Measures):
    """Counts and lengths of words. Punctuation is left out, and a large word has over six letters."""

    names = ("words", "characters per word", "share of large words", "unique words")

    def measure(self, tree: Tree) -> tuple[Any, ...]:
        words = list(filter(is_word, lower_words(tree)))
        lengths = np.array(list(map(len, words)))
        total = max(len(words), 1)
        return len(words), lengths.sum() / total, (lengths >= _LARGE_WORD).sum() / total, len(set(words))


class NewsFeatures(_Measures):
    """Counts of quoted words, links and paragraphs. Without `canonical`, a run of spaces ends a quotation."""

    names = ("quoted words", "links", "paragraphs", "words per paragraph")
    canonical = False  #: This is the value in models saved by version 0.3, which have none of their own.

    def __init__(self, canonical: bool = True) -> None:
        self.canonical = canonical

    def measure(self, tree: Tree) -> tuple[Any, ...]:
        text = (tree.respaced() if self.canonical else tree).text()
        paragraphs = len(tree.paragraph_starts)
        quoted = sum(is_word(word) for quote in _QUOTATION.findall(text) for word in quote.split())
        return quoted, len(_LINK.findall(text)), paragraphs, sum(map(is_word, tree.words)) / paragraphs


def syntactic_features() -> FeatureUnion:
    """The frequencies that Shu and Liu (2019) call syntactic."""
    return _frequencies("function words", "content words", "word pairs", "punctuation", "tags")


def hclf_features() -> FeatureUnion:
    """HCLF's frequencies of words, tags, production rules and discourse relations."""
    return _frequencies("words", "tags", "rules", "relations")


def _frequencies(*kinds: str) -> FeatureUnion:
    return FeatureUnion([(kind, Frequencies(kind)) for kind in kinds])
