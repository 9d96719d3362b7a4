"""Results as Markdown tables. Ours come first in a cell, and what the paper prints stands in brackets."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from data_pipeline.errors import InputError
from data_pipeline.storage.files import write_text
from herogeo.recipes import Recipe
from herogeo.reproduction.papers import ARTICLES, BEST, FINDINGS, SAMPLE, TABLES, printed

Results = list[dict[str, Any]]
_NOT_RUN = "not run"
_SCORES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "balanced_accuracy": 'balanced accuracy ("AUC")',
    "auc": "ROC AUC",
}
_FOLD_SCORES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "precision_fake": "precision, fake",
}
_SETTINGS = {"batch_size": "batch", "epochs": "epochs", "patience": "patience"}
_MARKED = re.compile(rf"(<!-- table: ({'|'.join(TABLES)}) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(name: str, results: Results, sample: bool = False) -> str:
    """One table, once for each of its data sets."""
    lines_of = {"style": _findings, "dependencies": _folds}.get(name, _scores)
    tables = []
    for data in [SAMPLE] if sample else TABLES[name].data:
        header, *rows = lines_of(name, data, [result for result in results if result["data"] == data])
        lines = [[f"on `{data}`", *header], ["---"] * (len(header) + 1), *rows]
        tables.append("".join(f"| {' | '.join(cells)} |\n" for cells in lines))
    return "\n".join(tables)


def filled(page: str, results: Results) -> str:
    """The page, with each table made anew between its `<!-- table: NAME -->` and `<!-- end -->`."""
    return _MARKED.sub(lambda match: f"{match[1]}\n{markdown(match[2], results)}\n{match[3]}", page)


def check_page(page: Path) -> None:
    if not (page.is_file() and _MARKED.search(page.read_text("utf-8", errors="replace"))):
        raise InputError(
            f"{page} has no lines like <!-- table: variants --> and <!-- end --> to fill between."
        )


def update(page: Path, results: Results) -> None:
    """Fill the page's tables, and keep the results beside it. Those of other runs in that file stay."""
    data = page.with_suffix(".results.jsonl")
    earlier = map(json.loads, data.read_text("utf-8").splitlines()) if data.is_file() else []
    by_run = {json.dumps([r["data"], r["row"], r["settings"]]): r for r in [*earlier, *results]}
    kept = [by_run[run] for run in sorted(by_run) if by_run[run]["data"] != SAMPLE]
    write_text([json.dumps(result) + "\n" for result in kept], data)
    write_text([filled(page.read_text("utf-8"), kept)], page)


def chosen(results: Results, row: str) -> Results:
    """A row's runs under one choice of settings: that with most seeds, and then the best on validation."""
    groups = defaultdict(list)
    for result in results:
        if result["row"] == row:
            choice = result["corpus"], result.get("vectors"), result["settings"] | {"seed": 0}
            groups[json.dumps(choice, sort_keys=True)].append(result)
    return max(
        groups.values(), key=lambda runs: (len(runs), mean(r.get("validation", 0) for r in runs)), default=[]
    )


def _scores(name: str, data: str, results: Results) -> Iterable[list[str]]:
    rows = TABLES[name].rows
    has_lead, hero = rows[0] == BEST, chosen(results, BEST)
    yield [*_SCORES.values(), *["HERO's lead"] * has_lead, "seeds", "settings", "best epoch", "CPU s"]
    for row in rows:
        runs, paper = chosen(results, row), printed(data, row)
        cells = [_beside(_spread([run["test"][key] for run in runs]), paper.get(key)) for key in _SCORES]
        if has_lead:
            lead = f"{_balanced(hero) - _balanced(runs):+.3f}" if hero and runs else _NOT_RUN
            cells.append("" if row == BEST else _beside(lead, paper.get("lead")))
        yield [f"`{row}`", *cells, *(_how(runs) if runs else ["0", "", "", ""])]


def _how(runs: Results) -> list[str]:
    """Seeds, settings, best epochs and the mean time."""
    first, settings = runs[0], runs[0]["settings"]
    words = [first["classifier"]] if "classifier" in first else []
    if "epochs" in first:
        words.append(f"lr {settings.get('lr', Recipe.lr):g}")
        words += [f"{name} {settings[key]}" for key, name in _SETTINGS.items() if key in settings]
    runs = sorted(runs, key=lambda run: run["settings"].get("seed", 0))
    epochs = ", ".join(f"{run['best_epoch']} of {run['epochs']}" for run in runs if "epochs" in run)
    bound = "over " if any(run["resumed"] for run in runs) else ""
    return [str(len(runs)), ", ".join(words), epochs, f"{bound}{mean(r['cpu_seconds'] for r in runs):.0f}"]


def _folds(name: str, data: str, results: Results) -> Iterable[list[str]]:
    yield [*_FOLD_SCORES.values(), "folds"]
    for row in TABLES[name].rows:
        runs, paper = chosen(results, row), printed(data, row)
        values = {key: [value for run in runs for value in run["folds"][key]] for key in _FOLD_SCORES}
        cells = [_beside(_spread(own), paper.get(key)) for key, own in values.items()]
        yield [f"`{row}`", *cells, str(len(values["accuracy"]))]


def _findings(name: str, data: str, results: Results) -> Iterable[list[str]]:
    runs = chosen(results, "style")
    grouped = any("group_p" in test for run in runs for test in run["tests"].values())
    header = ["the paper: in fake news", "fake", "real", "Cohen's d", "p", *["p by publisher"] * grouped]
    yield [*header, "outcome"]
    for finding in (own for own in FINDINGS if own.in_statements or data in (ARTICLES, SAMPLE)):
        claim = [finding.measure, f"{'larger' if finding.larger else 'smaller'}, p < {finding.p}"]
        test = runs[0]["tests"].get(finding.measure, {}) if runs else {}
        if "p" not in test:
            yield [*claim, *[""] * (len(header) - 1), "not measurable" if runs else _NOT_RUN]
            continue
        if (test["d"] > 0) == finding.larger:
            outcome = "holds" if test["p"] < finding.p else "weaker" if test["p"] < 0.05 else "no difference"
        else:
            outcome = "reversed" if test["p"] < 0.05 else "no difference"
        figures = [
            f"{test['mean']:.4g}",
            f"{test['other_mean']:.4g}",
            f"{test['d']:+.2f}",
            f"{test['p']:.2g}",
        ]
        yield [*claim, *figures, *[f"{test.get('group_p', 1):.2g}"] * grouped, outcome]


def _balanced(runs: Results) -> float:
    return mean(run["test"]["balanced_accuracy"] for run in runs)


def _spread(values: Sequence[float]) -> str:
    if not values:
        return _NOT_RUN
    return f"{mean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def _beside(ours: str, paper: str | None) -> str:
    return f"{ours} ({paper})" if paper else ours
