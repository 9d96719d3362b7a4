"""From the command's options to a list of runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from data_pipeline.documents import some
from data_pipeline.errors import InputError
from herogeo.baseline_table import BASELINES
from herogeo.recipes import Recipe, check_choice, recipe
from herogeo.reproduction.papers import GRID, HERO_ROWS, SAMPLE, TABLES


class Run(NamedTuple):
    """One row of a table, on one data set, with one seed and learning rate."""

    data: str
    row: str
    recipe: Recipe


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What to run. No tables, rows or data means all of them, and None leaves a setting as the paper's."""

    tables: Sequence[str] = ()
    rows: Sequence[str] = ()
    data: Sequence[str] = ()
    sample: bool = False  #: A quick try: the bundled sample, built-in vectors, two epochs and one seed.
    seeds: int | None = None  #: By default, three for the variants and one elsewhere.
    grid: bool = False
    lr: float | None = None
    vectors: str | None = None
    epochs: int | None = None
    patience: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for name in self.tables:
            check_choice("table", name, tuple(TABLES))
        chosen = [TABLES[name] for name in self.tables or TABLES]
        for row in self.rows:
            check_choice("row", row, tuple(dict.fromkeys(known for table in chosen for known in table.rows)))
        for name in self.data:
            check_choice(
                "data set", name, tuple(dict.fromkeys(known for table in chosen for known in table.data))
            )
        if self.grid and self.lr is not None:
            raise InputError("--grid tries the paper's learning rates, so leave out --lr.")
        if not self.runs():
            raise InputError(f"no table has {some(self.rows)} on {some(self.data)}. Leave out --data.")

    def runs(self) -> list[Run]:
        """The runs, each once. Every row's first seed comes before any second one."""
        runs = dict.fromkeys(run for name in self.tables or TABLES for run in self._runs_of(name))
        return sorted(runs, key=lambda run: run.recipe.seed)

    def _runs_of(self, name: str) -> Iterator[Run]:
        table = TABLES[name]
        seeds = self.seeds or (3 if name == "variants" and not self.sample else 1)
        for data, row, seed in product(table.data, table.rows, range(1 if name == "style" else seeds)):
            if data in (self.data or table.data) and row in (self.rows or table.rows):
                for settings in self._recipes(row, seed):
                    yield Run(SAMPLE if self.sample else data, row, settings)

    def _recipes(self, row: str, seed: int) -> list[Recipe]:
        """A row gets only the settings that it reads, so that changing another does not rerun it."""
        if row == "style":
            return [Recipe()]
        if row in BASELINES and not BASELINES[row].is_network:
            return [recipe("paper", method=row, seed=seed)]
        epochs = 2 if self.sample and self.epochs is None else self.epochs
        settings: dict[str, Any] = {"epochs": epochs, "patience": self.patience, "seed": seed}
        if row != "text-gcn":
            vectors = self.vectors or ("builtin" if self.sample else None)
            settings |= {"vectors": vectors, "batch_size": self.batch_size}
        settings |= HERO_ROWS.get(row, {"method": row})
        return [recipe("paper", lr=lr, **settings) for lr in (GRID if self.grid else [self.lr])]
