"""The result of an analysis, for the terminal, a browser and a notebook."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Group
from rich.table import Table
from rich.text import Text

from data_pipeline.documents import some
from data_pipeline.parsing import ParserInfo
from data_pipeline.storage.files import visible
from herogeo import pages
from herogeo.analysis import plots
from herogeo.analysis.measures import FAMILIES

#: The false discovery rate up to which a difference counts as found.
LEVEL = 0.05
TOP = 15


@dataclass(frozen=True, repr=False, eq=False)
class Analysis:
    name: str
    parser: ParserInfo | None
    rows: pd.DataFrame  #: `id`, `label` and any `group` of the documents that took part
    measures: pd.DataFrame  #: a row for each of those, and a column a measure
    tests: pd.DataFrame  #: a row for each measure and comparison
    left_out: int  #: documents without a tree or a label, or alone in their class
    embeddings: np.ndarray | None = None  #: (rows, dim), if a model was given

    @property
    def grouped(self) -> bool:
        return "group_q" in self.tests

    def found(self) -> pd.Series:
        """Which tests show a difference: between documents and, where there are groups, between those."""
        return (self.tests.filter(["q", "group_q"]) <= LEVEL).all(axis=1)

    def largest(self, top: int = TOP) -> list[dict[str, Any]]:
        """The tests by falling effect size, with those that found a difference first."""
        tests = self.tests.assign(found=self.found()).dropna(subset="d")
        return tests.sort_values(["found", "d"], key=abs, ascending=False).head(top).to_dict("records")

    def summary(self) -> list[str]:
        found = f"{self.found().sum()} of {self.tests['q'].count()} tests find a difference"
        sentences = [f"{found}, at a false discovery rate (q) of {LEVEL:.0%}."]
        if not self.grouped:
            advice = "If several share a source or an author, name that column with --group-column."
            return [*sentences, f"The tests take documents as independent. {advice}"]
        sentences.append(
            "Documents of one group are not independent, so a difference must also hold over groups. "
            f"Taking them as independent would find {(self.tests['q'] <= LEVEL).sum()}."
        )
        groups = self.rows["group"].groupby(self.rows["label"])
        if lone := [str(label) for label, own in groups if own.nunique() == 1 and own.iloc[0]]:
            sentences.append(f"A class from one group cannot be tested over groups: {some(lone, 5)}.")
        return sentences

    def table(self, top: int = TOP) -> Group:
        """The largest differences and the summary, for `rich` to print."""
        largest, pair = self.largest(top), self.rows["label"].nunique() == 2
        table = Table(box=None, pad_edge=False)
        table.add_column("measure", overflow="fold")
        means = self.tests.loc[0, ["class", "other"]] if pair else ["class", "its mean", "the others'"]
        for heading in (*means, "d", "q", *["group q"] * self.grouped, "found"):
            table.add_column(Text(visible(heading)), justify="right", overflow="fold")
        for test in largest:
            cells = [test["measure"]] if pair else [test["measure"], test["class"]]
            cells += [plots.amount(test[mean], test["measure"]) for mean in ("mean", "other_mean")]
            cells += [f"{test['d']:+.2f}", *(_chance(test[q]) for q in ("q", "group_q") if q in test)]
            table.add_row(*(Text(visible(cell)) for cell in cells), "yes" if test["found"] else "no")
        return Group(table, "", Text(visible(" ".join(self.summary()))))

    def html(self) -> str:
        largest, tests = self.largest(), self.tests.assign(found=self.found())
        return pages.render(
            "analysis",
            analysis=self,
            sizes=self.rows["label"].value_counts().sort_index().to_dict(),
            summary=self.summary(),
            largest=largest,
            longest_bar=max([1, *(abs(test["d"]) for test in largest)]),
            scatter=None if self.embeddings is None else plots.scatter(self.embeddings, self.rows),
            families=plots.box_plots(self.measures, self.rows["label"], tests),
            titles=FAMILIES,
            marks=plots.MARKS,
            amount=plots.amount,
            chance=_chance,
        )

    def _repr_html_(self) -> str:
        return pages.in_notebook(self.html())


def _chance(q: float) -> str:
    return "n/a" if np.isnan(q) else "<0.001" if q < 0.001 else f"{q:.3f}"
