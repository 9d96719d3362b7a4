"""The result of `analyze`, for the terminal, a paper, a browser and a notebook."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from rich.console import Group
from rich.table import Table
from rich.text import Text

from data_pipeline.documents import some
from data_pipeline.parsing import ParserInfo
from data_pipeline.storage.files import visible
from data_pipeline.storage.outputs import writing
from data_pipeline.storage.table_files import checked_suffix
from herogeo import pages
from herogeo.analysis import plots
from herogeo.analysis.measures import FAMILIES, amount, family_of, in_english
from herogeo.analysis.statistics import LEVEL, by_size, is_found
from herogeo.output.result_tables import format_table
from herogeo.pages.colours import class_colours
from herogeo.pages.glossary import PASSAGE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: How many differences the figure and the short table hold, unless told otherwise.
TOP = 15


@dataclass(frozen=True, repr=False, eq=False)
class StyleReport:
    """How the classes of a corpus differ in their trees. docs/analyze.md describes the measures and tests."""

    name: str  #: of the corpus
    parser: ParserInfo | None
    rows: pd.DataFrame  #: `id`, `label` and any `group` of the documents that took part
    measures: pd.DataFrame  #: a row for each of those, and a column for each measure
    tests: pd.DataFrame  #: a row for each measure and comparison
    #: Excerpts for each difference: `measure`, the document's `id`, `label` and `value` of the measure, and
    #: the text as `before`, `marked` and `after`.
    examples: pd.DataFrame
    group_name: str  #: what a group is, such as `publisher`
    left_out: int  #: documents without a tree or a label, or alone in their class
    embeddings: np.ndarray | None = None  #: (rows, dim), if a model was given

    @property
    def grouped(self) -> bool:
        """Whether documents share groups, so that each difference was tested over groups too."""
        return "group_q" in self.tests

    def found(self) -> pd.Series:
        """Which rows of `tests` show a difference: between documents and between any groups."""
        return is_found(self.tests)

    def all_tests(self) -> pd.DataFrame:
        """The rows of the CSV file: `tests`, with the column `found`."""
        return self.tests.assign(found=self.found())

    def summary(self) -> list[str]:
        """A few sentences on how many differences were found, and on what the tests assume."""
        found = f"{self.found().sum()} of {self.tests['q'].count()} tests find a difference"
        sentences = [f"{found}, at a false discovery rate (q) of {LEVEL:.0%}."]
        if not self.grouped:
            advice = "If several share a source or an author, name that column with --group-column."
            return [*sentences, f"The tests take documents as independent. {advice}"]
        named = self.rows[self.rows["group"] != ""]
        sizes = named["group"].value_counts()
        counts = named.groupby("label")["group"].nunique()
        by_class = some((f"{label} {count:,}" for label, count in counts.items()), 5)
        grouping = "" if self.group_name == "group" else f", one for each {self.group_name}"
        sentences += [
            f"The documents fall into {len(sizes):,} group{'s' * (len(sizes) > 1)}{grouping} ({by_class}), "
            f"such as {', '.join(sizes.index[:3])}.",
            f"Documents of one {self.group_name} are not independent, so a difference must also hold over "
            f"groups. Taking them as independent would find {(self.tests['q'] <= LEVEL).sum()}.",
        ]
        groups = self.rows["group"].groupby(self.rows["label"])
        if lone := [str(label) for label, own in groups if own.nunique() == 1 and own.iloc[0]]:
            sentences.append(f"A class from one group cannot be tested over groups: {some(lone, 5)}.")
        return sentences

    def largest(self, top: int = TOP) -> pd.DataFrame:
        """The `top` largest differences, those found first, in English and rounded for a paper's table."""
        tests = by_size(self.tests).head(top)
        columns = [("measure", [str(in_english(name)) for name in tests["measure"]])]
        if self.rows["label"].nunique() == 2:
            headings = self.tests.loc[0, ["class", "other"]].tolist()
        else:
            columns.append(("class", tests["class"].tolist()))
            headings = ["its mean", "the others'"]
        for heading, mean in zip(headings, ("mean", "other_mean"), strict=True):
            columns.append((heading, list(map(amount, tests[mean], tests["measure"]))))
        columns.append(("d", tests["d"].tolist()))
        columns += [
            (q.replace("_", " "), list(map(_rounded_q, tests[q]))) for q in tests.filter(["q", "group_q"])
        ]
        columns.append(("found", ["yes" if found else "no" for found in tests["found"]]))
        # A class may have the name of another column, so the columns cannot be a dict.
        names, cells = zip(*columns, strict=True)
        return pd.DataFrame(zip(*cells, strict=True), columns=list(names))

    def table(self, top: int = TOP) -> Group:
        """The largest differences and the summary, for `rich` to print."""
        largest = self.largest(top)
        table = Table(box=None, pad_edge=False)
        for place, heading in enumerate(largest.columns):
            table.add_column(Text(visible(heading)), justify="right" if place else "left", overflow="fold")
        for cells in largest.to_numpy():
            table.add_row(
                *(Text(visible(cell) if isinstance(cell, str) else f"{cell:+.2f}") for cell in cells)
            )
        notes = self.summary() + [PASSAGE] * any("passage" in name for name in largest.iloc[:, 0])
        return Group(table, "", Text(visible(" ".join(notes))))

    def figure(self, top: int = TOP) -> "Figure":
        """The main figure: a bar for each of the `top` largest differences."""
        return plots.differences(by_size(self.tests).head(top), self.rows["label"])

    def save_figure(self, path: str | Path, top: int = TOP, force: bool = False) -> None:
        """Write the main figure to an `.svg` or `.pdf` file. `force` replaces any file of that name."""
        suffix = checked_suffix(Path(path), plots.FIGURE_SUFFIXES)
        with writing(Path(path), force) as staged:
            plots.save(self.figure(top), staged, suffix)

    def html(self, top: int = TOP) -> str:
        """A self-contained page with every test and plot. Its main figure holds `top` differences."""
        colours = class_colours(self.rows["label"])
        ranked = by_size(self.tests)
        cards = self._cards(ranked)
        quoted = set(self.examples["measure"])
        scatter, ids = (None, []) if self.embeddings is None else plots.scatter(self.embeddings, self.rows)
        files = {".csv": self.all_tests(), ".md": self.largest(top), ".tex": self.largest(top)}
        return pages.render(
            "analysis",
            report=self,
            colours=colours,
            sizes=self.rows["label"].value_counts().to_dict(),
            figure=plots.inline_svg(self.figure(top), "differences"),
            tests=ranked.to_dict("records"),
            files={suffix: quote(format_table(frame, suffix)) for suffix, frame in files.items()},
            cards=cards,
            findings=[cards[name] for name in ranked["measure"].unique() if name in quoted],
            others=[card for name, card in cards.items() if name not in quoted],
            families=FAMILIES,
            scatter=scatter and plots.inline_svg(scatter, "embeddings"),
            ids=ids,
            amount=amount,
            rounded_q=_rounded_q,
        )

    def _cards(self, ranked: pd.DataFrame) -> dict[str, dict[str, Any]]:
        """What the page shows of each measure."""
        cards = {}
        for name, figure in plots.box_plots(self.measures, self.rows["label"]):
            tests = ranked[ranked["measure"] == name]
            term = in_english(name)
            cards[name] = {
                "measure": name,
                "term": term,
                "family": family_of(name),
                "sought": f"{term.name} {name} {FAMILIES[family_of(name)][0]}".lower(),
                "found": tests["found"].any(),
                "tests": tests.to_dict("records"),
                "plot": plots.inline_svg(figure, name),
                "examples": self.examples[self.examples["measure"] == name].to_dict("records"),
            }
        return cards

    def _repr_html_(self) -> str:
        return pages.in_notebook(self.html())


def _rounded_q(q: float) -> str:
    return "n/a" if np.isnan(q) else "<0.001" if q < 0.001 else f"{q:.3f}"
