"""One document's explanation: its words' effects, summed up its tree."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from data_pipeline.errors import InputError
from data_pipeline.tree import Tree
from herogeo.output.tables import node_columns

#: A longer phrase says little that its EDU does not.
_PHRASE_WORDS = 2, 6


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """Effects are in log-odds, and positive toward the class `toward`. Only `ok` has more than a status."""

    id: str
    text: str
    status: str
    probabilities: dict[str, float] = field(default_factory=dict)
    toward: str | None = None
    tree: Tree | None = None
    word_effects: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def label(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def log_odds(self) -> float:
        """Of `toward` against the other class, or against the geometric mean of several."""
        logs = {name: np.log(max(p, np.finfo(float).tiny)) for name, p in self.probabilities.items()}
        return float(logs.pop(self.toward) - np.mean(list(logs.values()))) if self.toward else np.nan

    @property
    def rest(self) -> float:
        """What the words leave of the log-odds: the score with blank words, and the integration's error."""
        return self.log_odds - float(self.word_effects.sum())

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """A row a node, in post-order. `start` and `end` count characters; a word's label is the word."""
        if (tree := self.tree) is None:
            raise InputError(f"{self.id} has no verdict to explain: {self.status}.")
        (first, after), sums = tree.word_spans().T, np.append(0, np.cumsum(self.word_effects))
        columns = node_columns(tree) | {"words": after - first, "effect": sums[after] - sums[first]}
        return pd.DataFrame(columns).rename_axis("node")

    def ranked(self, kind: str) -> pd.DataFrame:
        """Every `edu`, `phrase` or `word` with its text, the largest effect in either direction first."""
        nodes = self.nodes[self.nodes["type"] == kind]
        texts = [self.text[start:end] for start, end in zip(nodes["start"], nodes["end"], strict=True)]
        return nodes.assign(text=texts).sort_values("effect", key=abs, ascending=False, kind="stable")

    def strongest(self, kind: str, top: int = 5) -> pd.DataFrame:
        """The head of `ranked` without repeats: each text once, and short phrases that do not overlap."""
        ranked = self.ranked(kind).drop_duplicates("text")
        if kind == "phrase":
            whole_units = self.ranked("edu")["text"]
            ranked = ranked[ranked["words"].between(*_PHRASE_WORDS) & ~ranked["text"].isin(whole_units)]
        chosen, taken = list[int](), np.zeros(len(self.text), bool)
        for node, start, end in ranked[["start", "end"]].itertuples():
            if len(chosen) < top and not taken[start:end].any():
                chosen.append(node)
                taken[start:end] = True
        return ranked.loc[chosen]
