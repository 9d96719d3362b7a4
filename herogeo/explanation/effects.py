"""One document's explanation as numbers: its words' effects, summed up its tree."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from data_pipeline.errors import InputError
from data_pipeline.tree import Tree
from herogeo.output.tables import node_columns
from herogeo.recipes import check_choice

Side = Literal["for", "against"]
#: The fewest and most words of a listed phrase. A longer one says little that its EDU does not.
_PHRASE_WORDS = 2, 6


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """How far each part of one document moved a model. An effect is in log-odds, and positive for `toward`.

    A document whose status is not `ok` has no probabilities, tree or effects.
    """

    id: str
    text: str
    status: str
    probabilities: dict[str, float] = field(default_factory=dict)  #: by class
    toward: str | None = None  #: the class that is explained
    tree: Tree | None = None
    word_effects: np.ndarray = field(default_factory=lambda: np.zeros(0))  #: (words,)
    model: str = ""  #: which model judged, in words

    @property
    def label(self) -> str | None:
        """The predicted class, or None if there is no verdict."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def log_odds(self) -> float:
        """The log-odds of `toward` against the other class, or against the geometric mean of several."""
        logs = {name: np.log(max(p, np.finfo(float).tiny)) for name, p in self.probabilities.items()}
        return float(logs.pop(self.toward) - np.mean(list(logs.values()))) if self.toward else np.nan

    @property
    def rest(self) -> float:
        """The log-odds less the words' effects: the model's bias, plus the integration's error."""
        return self.log_odds - float(self.word_effects.sum())

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row a node, in post-order: `parent`, `type`, `label`, `start`, `end`, `words` and `effect`.

        `start` and `end` count characters of the text. A word's label is the word as the model read it.
        """
        if self.tree is None:
            raise InputError(f"{self.id} has no verdict to explain: {self.status}.")
        first, after = self.tree.word_spans().T
        running_sum = np.append(0, np.cumsum(self.word_effects))
        sums = {"words": after - first, "effect": running_sum[after] - running_sum[first]}
        return pd.DataFrame(node_columns(self.tree) | sums).rename_axis("node")

    def ranked(self, kind: str) -> pd.DataFrame:
        """The rows of `nodes` of one kind (`edu`, `phrase` or `word`), each with its original `text`.

        The largest effect in either direction comes first.
        """
        nodes = self.nodes[self.nodes["type"] == kind]
        texts = [self.text[start:end] for start, end in zip(nodes["start"], nodes["end"], strict=True)]
        return nodes.assign(text=texts).sort_values("effect", key=abs, ascending=False, kind="stable")

    def strongest(self, kind: str, top: int = 5, side: Side | None = None) -> pd.DataFrame:
        """The first `top` rows of `ranked`, with each text once, and only short phrases that do not overlap.

        `side` keeps only the parts that speak `for` the class `toward`, or only those `against` it.
        """
        ranked = self.ranked(kind)
        if side is not None:
            check_choice("side", side, ("for", "against"))
            ranked = ranked[ranked["effect"] > 0 if side == "for" else ranked["effect"] < 0]
        ranked = ranked[ranked["end"] > ranked["start"]].drop_duplicates("text")
        if kind == "phrase":
            whole_edus = self.ranked("edu")["text"]
            ranked = ranked[ranked["words"].between(*_PHRASE_WORDS) & ~ranked["text"].isin(whole_edus)]
        chosen: list[int] = []
        taken = np.zeros(len(self.text), bool)
        for node, start, end in ranked[["start", "end"]].itertuples():
            if len(chosen) < top and not taken[start:end].any():
                chosen.append(node)
                taken[start:end] = True
        return ranked.loc[chosen]
